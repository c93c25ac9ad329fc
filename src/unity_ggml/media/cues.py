"""Shares a text out over its time, in cues that fit a screen."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import regex

MAX_LINE_CHARACTERS = 42
MAX_CUE_MILLISECONDS = 7000
MAX_CUE_CHARACTERS = 2 * MAX_LINE_CHARACTERS + 1  # With the space at which it wraps.

# The cost of each kind of break: how many characters a break would move in order to avoid it.
AFTER_SENTENCE = 0
_AFTER_CLAUSE = 6
AT_SPACE = 30
_BETWEEN_SYLLABLES = 36
_MAYBE_INSIDE_SYLLABLE = 46
_ORPHAN = 40
_OVERTIME = 100
INSIDE_WORD = 1000

# These are the classes of Unicode's line-breaking data.
_CLOSERS = r"[\p{lb=CL}\p{lb=CP}\p{lb=QU}]*"
_SENTENCE_END = regex.compile(rf"\p{{Sentence_Terminal}}{_CLOSERS}$")
_CLAUSE_END = regex.compile(rf"\p{{Terminal_Punctuation}}{_CLOSERS}$")
_CANNOT_START_LINE = regex.compile(
    r"[\p{lb=CL}\p{lb=CP}\p{lb=EX}\p{lb=IS}\p{lb=NS}\p{lb=CJ}\p{Pf}]"
)
_CANNOT_END_LINE = regex.compile(r"[\p{lb=OP}\p{Pi}\p{Logical_Order_Exception}]")
_UNSPACED_SCRIPT = regex.compile(r"[\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{Tibetan}]")
# Two characters that belong together: a Tibetan letter and what follows, which ends in a dot or a
# stroke, or a consonant and its Thai or Lao vowel.
_INSIDE_SYLLABLE = regex.compile(r"(?![\u0f0b\u0f0d])\p{Tibetan}|.[\u0e30\u0e32\u0eb0\u0eb2]")
# Thai and its neighbours show where a syllable starts only by a vowel that is written first.
_UNMARKED_SYLLABLE = regex.compile(r"(?!\p{Logical_Order_Exception})\p{lb=SA}")


class Cue(NamedTuple):
    start_milliseconds: int
    end_milliseconds: int
    lines: list[str]


def fit_cues(text: str, start_seconds: float, end_seconds: float) -> Iterator[Cue]:
    """Yields cues that hold all of `text`. Each gets the time of its share of the characters."""
    text = " ".join(text.split())
    costs = break_costs(text)
    first, last = round(start_seconds * 1000), round(end_seconds * 1000)

    def time_at(position: int) -> int:
        return first + (last - first) * position // len(text)

    characters_in_time = MAX_CUE_MILLISECONDS * len(text) // max(1, last - first)
    start = 0
    while start < len(text):
        end = _cue_end(text, costs, start, max(1, characters_in_time))
        # A word that is alone for longer is taken off the screen early.
        end_time = min(time_at(end), time_at(start) + MAX_CUE_MILLISECONDS)
        yield Cue(time_at(start), end_time, wrapped(text, costs, start, end))
        start = end


def break_costs(text: str) -> list[int]:
    """Returns the cost of starting a line at each position. The last is for the end of the text."""
    costs = [2 * INSIDE_WORD] * len(text) + [0]
    for grapheme in regex.finditer(r"\X", text):
        if grapheme.start():
            costs[grapheme.start()] = _break_cost(text, grapheme.start())
    return costs


def _break_cost(text: str, position: int) -> int:
    before, after = text[max(0, position - 8) : position], text[position]
    if after == " ":
        return 2 * INSIDE_WORD  # The break comes after a space.
    has_space = before.endswith(" ")
    before = before.rstrip()
    if not before or _CANNOT_START_LINE.match(after) or _CANNOT_END_LINE.match(before[-1]):
        return INSIDE_WORD - 1 if has_space else INSIDE_WORD + MAX_LINE_CHARACTERS
    if not has_space:
        pair = before[-1] + after
        if not _UNSPACED_SCRIPT.search(pair) or _INSIDE_SYLLABLE.match(pair):
            return INSIDE_WORD
    if _SENTENCE_END.search(before):
        return AFTER_SENTENCE
    if _CLAUSE_END.search(before):
        return _AFTER_CLAUSE
    if has_space:
        # Scripts such as Thai put spaces between clauses.
        is_clause = _UNSPACED_SCRIPT.match(before[-1]) and _UNSPACED_SCRIPT.match(after)
        return _AFTER_CLAUSE if is_clause else AT_SPACE
    return _MAYBE_INSIDE_SYLLABLE if _UNMARKED_SYLLABLE.match(after) else _BETWEEN_SYLLABLES


def _cue_end(text: str, costs: list[int], start: int, characters_in_time: int) -> int:
    """Returns where the cue that begins at `start` should end, so that cues come out even."""
    capacity = min(MAX_CUE_CHARACTERS, characters_in_time)
    remaining = len(text) - start
    if remaining <= capacity and wrap_cost(text, costs, start, len(text)) < INSIDE_WORD:
        return len(text)
    num_cues = max(2, math.ceil(remaining / capacity))
    target = start + remaining / num_cues

    def cost(end: int) -> float:
        overtime = _OVERTIME if end - start > characters_in_time else 0
        wrapping = wrap_cost(text, costs, start, end)
        wrap_penalty = wrapping if wrapping >= INSIDE_WORD else 0
        return abs(end - target) + costs[end] + overtime + wrap_penalty

    return min(range(start + 1, min(len(text), start + MAX_CUE_CHARACTERS) + 1), key=cost)


def wrap_cost(text: str, costs: list[int], start: int, end: int) -> float:
    """Returns the cost of the best break into two lines. It is infinite if there is none."""
    if _fits_line(text, start, end):
        return 0
    return min((costs[each] for each in _wrap_points(text, start, end)), default=math.inf)


def can_wrap(text: str, start: int, end: int) -> bool:
    return _fits_line(text, start, end) or bool(_wrap_points(text, start, end))


def wrapped(text: str, costs: list[int], start: int, end: int) -> list[str]:
    """Returns one line, or two of about the same length."""
    if _fits_line(text, start, end):
        return [text[start:end].strip()]
    middle = (start + end) / 2

    def cost(point: int) -> float:
        return costs[point] + abs(point - middle) + orphan_cost(text, start, point, end)

    point = min(_wrap_points(text, start, end), key=cost)
    return [text[start:point].strip(), text[point:end].strip()]


def orphan_cost(text: str, start: int, point: int, end: int) -> int:
    """Returns the cost of each word that a break leaves alone, unless it is a whole sentence."""
    before, after = text[start:point].strip(), text[point:end].strip()
    if _SENTENCE_END.search(before[-8:]):
        return 0
    return _ORPHAN * sum(
        " " not in it and not _UNSPACED_SCRIPT.search(it) for it in (before, after)
    )


def _wrap_points(text: str, start: int, end: int) -> list[int]:
    """Returns the positions that divide the text into two lines that both fit."""
    return [
        point
        for point in range(start + 1, end)
        if _fits_line(text, start, point) and _fits_line(text, point, end)
    ]


def _fits_line(text: str, start: int, end: int) -> bool:
    return len(text[start:end].strip()) <= MAX_LINE_CHARACTERS
