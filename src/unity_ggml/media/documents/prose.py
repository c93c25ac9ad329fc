"""Running text with markup, as Markdown, HTML and PO have it."""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import groupby

from unity_ggml.media.documents.passages import Passage
from unity_ggml.media.documents.pieces import Kind, Piece, balanced, has_language, partners, peel
from unity_ggml.media.documents.sharing import rewrap

_MENU_TAGS = ("a", ".a", "label")


class Lines:
    """Where the lines of a text start."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def number_at(self, offset: int) -> int:
        """Returns the number, from 1, of the line that holds `offset`."""
        return bisect_right(self.starts, offset)


class Prose:
    """A paragraph, as the passages to translate and the markup between them."""

    def __init__(self, pieces: list[Piece], line: int) -> None:
        self.pieces = pieces
        self.line = line
        self._parts: list[list[Piece] | Passage] = []
        for _, run in groupby(pieces, lambda piece: piece.kind is Kind.STOP):
            for item in _menu_items(balanced(list(run))):
                head, words, tail = peel(item)
                self._parts += [head, Passage(words, line) if has_language(words) else words, tail]
        self.passages = [part for part in self._parts if isinstance(part, Passage)]

    @property
    def is_changed(self) -> bool:
        return any(passage.translation for passage in self.passages)

    def translation(self) -> list[Piece]:
        """Returns the paragraph's pieces, with each passage translated if it has a translation."""
        pieces = []
        for part in self._parts:
            if not isinstance(part, Passage):
                pieces += part
            elif part.translation:
                pieces += rewrap(part.translation, part.pieces, _can_start_line)
            else:
                pieces += part.pieces
        return pieces


def _menu_items(pieces: list[Piece]) -> list[list[Piece]]:
    """Returns each link apart if no words stand between them, and else the pieces as they are."""
    head, words, tail = peel(pieces)
    closings = partners(words)
    items, start, index = [head], 0, 0
    while index < len(words):
        if words[index].name in _MENU_TAGS and index in closings:
            items += [words[start:index], words[index : closings[index] + 1]]
            start = index = closings[index] + 1
        elif words[index].kind is Kind.OPEN or has_language([words[index]]):
            return [head, words, tail]
        else:
            index += 1
    return [*items, words[start:], tail]


def _can_start_line(piece: Piece) -> bool:
    """Returns whether a piece starts with a letter. Anything else may start a Markdown block."""
    return piece.kind is Kind.TEXT and piece.text[0].isalpha()
