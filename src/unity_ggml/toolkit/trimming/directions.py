"""Chooses the pairs of languages between which a trimmed model is tried."""

from __future__ import annotations

import itertools
import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from unity_ggml.formats.protocol import Protocol
from unity_ggml.native_loader.languages import code_among
from unity_ggml.toolkit.example_language import find_french
from unity_ggml.toolkit.trimming.languages import guess_languages

# Each direction is a batch of its own, and a batch costs nearly the same whatever its size.
_MAX_DIRECTIONS = 6
# A language that fewer of a text's lines seem to be in is taken for a wrong guess.
_MIN_SHARE_OF_LINES = 0.15


class Pair(NamedTuple):
    """Both languages are None for a model that is given only prompts."""

    source: str | None
    target: str | None

    def __str__(self) -> str:
        return f"{self.source} to {self.target}" if self.target else "as prompts"


def english_of(protocol: Protocol) -> str | None:
    """Returns the model's own code for English, if it has one."""
    return code_among("eng", list(protocol.languages)) if protocol.languages else None


def choose_directions(protocol: Protocol, own_lines: Sequence[str]) -> list[Pair]:
    """Returns a few of a model's directions: between the languages of `own_lines`, if any."""
    codes = list(protocol.languages)
    if own_lines:
        codes = _languages_of_text(protocol, own_lines)
    random.Random(0).shuffle(codes)
    # Neighbours in a ring come first, so that as many languages as possible are read and written.
    pairs = (
        Pair(source, codes[(index + step) % len(codes)])
        for step in range(1, max(2, len(codes)))
        for index, source in enumerate(codes)
    )
    known = (pair for pair in pairs if protocol.translates(*pair))
    tasks = [Pair(task.source or None, task.target) for task in protocol.directions]
    chosen = sorted(itertools.islice(known, _MAX_DIRECTIONS)) or tasks[:_MAX_DIRECTIONS]
    return chosen or [Pair(None, None)]


def _languages_of_text(protocol: Protocol, lines: Sequence[str]) -> list[str]:
    """Returns the languages of the lines, with English or French if they have fewer than two."""
    codes = list(protocol.languages)
    counts = Counter(filter(None, guess_languages(lines, codes, protocol)))
    found = [code for code in codes if counts[code] >= _MIN_SHARE_OF_LINES * len(lines)]
    others = filter(None, [english_of(protocol), find_french(codes), *codes])
    return list(dict.fromkeys([*found, *others]))[: max(2, len(found))]


def group_lines(
    protocol: Protocol, kept_codes: Sequence[str], lines: Sequence[str], directions: Sequence[Pair]
) -> dict[Pair, list[str]]:
    """Gives each line a direction that starts from its language, and drops it if none does."""
    sources = [each.source for each in directions if each.source]
    codes = kept_codes or [*sources, *(e.target for e in directions if e.target)]
    english = english_of(protocol)
    usual = english if english in sources else directions[0].source
    groups: dict[Pair, list[str]] = {}
    guesses = guess_languages(lines, list(dict.fromkeys(codes)), protocol)
    for index, (line, guess) in enumerate(zip(lines, guesses, strict=True)):
        if fitting := [each for each in directions if each.source in (None, guess or usual)]:
            groups.setdefault(fitting[index % len(fitting)], []).append(line)
    return groups
