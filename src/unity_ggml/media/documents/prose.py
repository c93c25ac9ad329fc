"""Running text with markup, as Markdown, HTML and PO have it."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from unity_ggml.media.documents.passages import Passage
from unity_ggml.media.documents.pieces import Kind, Piece, balanced, has_language, peel
from unity_ggml.media.documents.seams import with_seams
from unity_ggml.media.documents.sharing import rewrap


class Lines:
    """The lines of a text, and where they start."""

    def __init__(self, text: str) -> None:
        self.starts = array("i", [0])
        self.starts.extend(match.end() for match in re.finditer("\n", text))
        self._text = text

    def __getitem__(self, index: int) -> str:
        """Returns a line, counted from 0, without its ending."""
        if index + 1 < len(self.starts):
            return self._text[self.starts[index] : self.starts[index + 1] - 1]
        return self._text[self.starts[index] :]

    def number_at(self, offset: int) -> int:
        """Returns the number, from 1, of the line that holds `offset`."""
        return bisect_right(self.starts, offset)


class Prose:
    """A paragraph, as the passages to translate and the markup between them."""

    def __init__(self, pieces: list[Piece], line: int) -> None:
        self.pieces = pieces
        self.line = line
        self._parts: list[list[Piece] | Passage] = []
        for run in _runs(pieces):
            for item in _runs(with_seams(run)):
                head, words, tail = peel(item)
                line += sum(piece.text.count("\n") for piece in head)
                self._parts += [head, Passage(words, line) if has_language(words) else words, tail]
                line += sum(piece.text.count("\n") for piece in words + tail)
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


def _runs(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Yields the balanced pieces between STOPs, and the STOPs."""
    for _, run in groupby(pieces, lambda piece: piece.kind is Kind.STOP):
        yield balanced(list(run))


def _can_start_line(piece: Piece) -> bool:
    """Returns whether a piece starts with a letter. Anything else may start a Markdown block."""
    return piece.kind is Kind.TEXT and piece.text[0].isalpha()
