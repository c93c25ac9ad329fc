"""Cuts a paragraph of many thousand words into parts, as each word takes a kilobyte of memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import regex

from unity_ggml.media.documents.pieces import ADDRESS, TEMPLATE

# An atom is a word, a gap, a rule or a sign. Base64 counts as a word, so that an image stays whole.
_ATOM = regex.compile(r"[\p{L}\p{M}\p{N}+/]+|[ \t]+|[-=]+|.", regex.DOTALL)
_ATOMS_IN_A_THIRD = 5000
MAX_ATOMS = 3 * _ATOMS_IN_A_THIRD

_WHOLE = regex.compile(rf"{ADDRESS}|{TEMPLATE}|&#?\w+;")
# Best first. At the start of a text, Markdown's extensions give some signs a meaning.
_CUTS = [
    regex.compile(r"\p{Sentence_Terminal}[ \t\n]+(?=\p{Lu})|[。！？]"),
    regex.compile(r"[ \t\n]++(?=[^-:~!?=])"),
    regex.compile(r"[\p{P}>](?<![*_])"),
    regex.compile(r".", regex.DOTALL),
]

Spans = Iterable[tuple[int, int]]


def parts(text: str, find_markup: Callable[[str], Spans] = lambda _: ()) -> Spans:
    """Yields spans that cover the text, cut after sentences if possible, and outside markup."""
    start = 0
    while len(text) - start > MAX_ATOMS:
        atoms = islice(_ATOM.finditer(text, start), 0, MAX_ATOMS + 1, _ATOMS_IN_A_THIRD)
        _, *thirds = (atom.start() - start for atom in atoms)
        if len(thirds) < 3:
            break
        # The last third only shows where markup ends.
        window = text[start : start + thirds[2]]
        is_inside = bytearray(len(window) + 1)
        for first, end in chain(find_markup(window), (m.span() for m in _WHOLE.finditer(window))):
            is_inside[first + 1 : end] = b"\1" * (end - first - 1)
        cuts = (cut for cut in _cuts(window, thirds[0], thirds[1]) if not is_inside[cut])
        size = next(cuts, is_inside.index(0, thirds[1]))
        yield start, start + size
        start += size
    yield start, len(text)


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    for pattern in _CUTS:
        yield from reversed([match.end() for match in pattern.finditer(text, start, end)])
