"""Divides a segment whose words have times into sentences, and those into cues."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import regex

from unity_ggml.media import cues
from unity_ggml.media.cues import INSIDE_WORD, MAX_CUE_MILLISECONDS, Cue
from unity_ggml.native_loader.languages import full_code_of
from unity_ggml.native_loader.results import Segment
from unity_ggml.native_loader.sentences import split_sentences

# A cue that is gone sooner cannot be read.
MIN_CUE_MILLISECONDS = 800
LONG_PAUSE_MILLISECONDS = 1000
# Whisper sometimes writes a whole window with no full stop.
_MAX_SENTENCE_MILLISECONDS = 15_000

# These add to the costs of `cues.break_costs`, which are in characters.
_PAUSE_MILLISECONDS_A_CHARACTER = 20
_AFTER_LITTLE_WORD = 24
_BEFORE_LITTLE_WORD = -6
_AFTER_ABBREVIATION = 60
_TOO_BRIEF = 60
_WITHOUT_OWN_TIME = 100

# In most languages with capitals, such a word is an article, a preposition or a conjunction, which
# belongs with what follows.
_LITTLE_WORD = regex.compile(r"(?<=^| )\p{Ll}{1,3} ")

# The model gives a pause inside a clause to the word after it, which then lasts longer than this.
_SLOWEST_MILLISECONDS_A_LETTER = 120
_LONGEST_HIDDEN_PAUSE_MILLISECONDS = 160  # It is a guess, and so counts for less than a comma.

Span = tuple[int, int]
"""Positions in the text. The first is never that of a space."""


class TimedText:
    """A segment's text with its own spacing, and the time of each character."""

    def __init__(self, segment: Segment) -> None:
        self.text = " ".join(segment.text.split())
        self._costs = cues.break_costs(self.text)
        self._letters = [at for at, character in enumerate(self.text) if character != " "]
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._word_starts: set[int] = set()
        self._hidden_pauses: dict[int, int] = {}
        self._place_words(segment)
        sentences = split_sentences(self.text, full_code_of(segment.language or ""))
        sizes = [len(without_spaces(each)) for each in sentences]
        self._sentence_starts = {self._letters[count] for count in accumulate(sizes[:-1])}
        self._weigh_spaces()

    def sentences(self) -> list[Span]:
        """Returns stretches of about a sentence, which a long pause ends too."""
        return self._divided(lambda span: self._duration(span) <= _MAX_SENTENCE_MILLISECONDS)

    def cues(self, not_before_milliseconds: int) -> Iterator[Cue]:
        """Yields cues that hold all of the text, each from its first word to its last.

        One that is too brief stays on, and the next waits for it.
        """
        off = not_before_milliseconds
        for span in self._divided(self._fits_cue):
            first, last = self.milliseconds(span)
            on = max(first, off)
            off = min(max(last, on + MIN_CUE_MILLISECONDS), on + MAX_CUE_MILLISECONDS)
            yield Cue(on, off, cues.wrapped(self.text, self._costs, *span))

    def milliseconds(self, span: Span) -> tuple[int, int]:
        """Returns when a span's first character starts, and when its last ends."""
        start, end = span
        last = end - 2 if self.text[end - 1] == " " else end - 1
        return self._starts[start], self._ends[last]

    def _place_words(self, segment: Segment) -> None:
        """Shares each word's time among its characters, as a long one may have to be broken."""
        words = [(without_spaces(w.text), w.start, w.end) for w in segment.words]
        whole = without_spaces(self.text)
        if "".join(text for text, _, _ in words) != whole:  # Someone has edited the text.
            words = [(whole, segment.start, segment.end)]
        positions, last = iter(self._letters), 0
        for text, start, end in words:
            first = max(last, round(1000 * (start or 0)))
            last = max(first, round(1000 * (end or 0)))
            for index in range(len(text)):
                position = next(positions)
                self._starts[position] = first + (last - first) * index // len(text)
                self._ends[position] = first + (last - first) * (index + 1) // len(text)
                if index == 0:
                    self._word_starts.add(position)
                    self._hidden_pauses[position] = _hidden_pause(text, last - first)

    def _weigh_spaces(self) -> None:
        """Tells the better from the worse of the spaces that follow no punctuation."""
        plain = {at for at, cost in enumerate(self._costs) if cost == cues.AT_SPACE}
        little_words = [word.span() for word in _LITTLE_WORD.finditer(self.text)]
        after_little = {end for _, end in little_words}
        for position in plain & after_little:
            self._costs[position] += _AFTER_LITTLE_WORD
        for position in plain & {start for start, _ in little_words} - after_little:
            self._costs[position] += _BEFORE_LITTLE_WORD

    def _divided(self, fits: Callable[[Span], bool]) -> list[Span]:
        if not self.text:
            return []
        breaks = [0]
        for position in self._letters[1:]:
            # A very brief sentence goes with the next, which it would otherwise hold up.
            ends_sentence = position in self._sentence_starts and position in self._word_starts
            has_lasted = self._starts[position] - self._starts[breaks[-1]] >= MIN_CUE_MILLISECONDS
            if self._pause(position) >= LONG_PAUSE_MILLISECONDS or (ends_sentence and has_lasted):
                breaks.append(position)
        spans = pairwise([*breaks, len(self.text)])
        return [part for span in spans for part in self._halved(span, fits)]

    def _halved(self, span: Span, fits: Callable[[Span], bool]) -> list[Span]:
        """Divides a span at its best break, and then the halves, until they fit."""
        start, end = span
        positions = [at for at in range(start + 1, end) if self.text[at] != " "]
        if fits(span) or not positions:
            return [span]
        best = min(positions, key=lambda position: self._cost(span, position))
        # To keep a slow word whole, we let it leave the screen early.
        if self._costs[best] >= INSIDE_WORD and cues.can_wrap(self.text, start, end):
            return [span]
        return self._halved((start, best), fits) + self._halved((best, end), fits)

    def _cost(self, span: Span, position: int) -> float:
        start, end = span
        cost: float = self._costs[position]
        if position not in self._word_starts:
            cost += _WITHOUT_OWN_TIME
        if cost == cues.AFTER_SENTENCE and position not in self._sentence_starts:
            cost += _AFTER_ABBREVIATION
        briefest = min(self._duration((start, position)), self._duration((position, end)))
        if briefest < MIN_CUE_MILLISECONDS:
            cost += _TOO_BRIEF
        cost += cues.orphan_cost(self.text, start, position, end)
        pause = self._pause(position) + self._hidden_pauses.get(position, 0)
        # The longer the span, the more cues it makes, and the less its very middle matters.
        off_centre = abs(position - (start + end) / 2) / (end - start) * cues.MAX_CUE_CHARACTERS
        return cost + off_centre - pause / _PAUSE_MILLISECONDS_A_CHARACTER

    def _fits_cue(self, span: Span) -> bool:
        is_brief = self._duration(span) <= MAX_CUE_MILLISECONDS
        # Two cues read better than two lines that part a little word from the next.
        too_costly = cues.AT_SPACE + _AFTER_LITTLE_WORD
        return is_brief and cues.wrap_cost(self.text, self._costs, *span) < too_costly

    def _duration(self, span: Span) -> int:
        first, last = self.milliseconds(span)
        return last - first

    def _pause(self, position: int) -> int:
        """Returns the milliseconds of silence before a character."""
        return self._starts[position] - self.milliseconds((0, position))[1]


def _hidden_pause(word: str, milliseconds: int) -> int:
    """Returns how much of a word's time was probably silence before it."""
    if not word.isalpha():  # Digits take long to say, and punctuation takes the pause after it.
        return 0
    excess = milliseconds - _SLOWEST_MILLISECONDS_A_LETTER * (len(word) + 1)
    return min(max(excess, 0), _LONGEST_HIDDEN_PAUSE_MILLISECONDS)


def without_spaces(text: str) -> str:
    return "".join(text.split())
