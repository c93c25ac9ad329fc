"""Sends pieces to a translator as text with numbered tags, and reads its answer back."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.pieces import SPACE, Kind, Piece, is_unspaced, partners
from unity_ggml.media.documents.sharing import smallest_pieces

Translate = Callable[[list[str]], Sequence[str]]

_TAG = re.compile(r'(</?g\d+>|<[xm]\d+/>|<br id="\d+"/>)', re.IGNORECASE)
_SINGLE_TAGS = {Kind.WORD: "<x{}/>", Kind.MARK: "<m{}/>", Kind.BREAK: '<br id="{}"/>'}
# White space, except the kinds that forbid a break, and control characters.
_BLANKS = re.compile(r"((?:[^\S\xa0\u2007\u202f\u3000]|[\0-\x1f])+)")


class Passage:
    """Balanced pieces that are translated together."""

    def __init__(self, pieces: list[Piece], line: int) -> None:
        self.pieces = pieces
        self.line = line
        self.translation: list[Piece] | None = None
        """None if the source is to stay. It has no WRAP pieces."""
        self.is_doubtful = False
        """Whether the translation has a warning, or markup that was put back at a guess."""
        self._tags: dict[str, Piece] = {}
        self.text = self._with_tags()

    def _with_tags(self) -> str:
        # The text may speak of tags like ours.
        own_text = "".join(piece.text for piece in self.pieces if piece.kind is Kind.TEXT)
        taken = {re.sub(r"\D", "", tag) for tag in _TAG.findall(own_text)}
        numbers = (number for number in map(str, count(1)) if number not in taken)
        unclosed, parts = [], []
        for index, piece in enumerate(self.pieces):
            if piece.kind is Kind.TEXT:
                parts.append(piece.text)
            elif piece.is_blank:
                parts.append("" if self._is_inside_unspaced_text(index) else " ")
            else:
                if piece.kind is Kind.OPEN:
                    unclosed.append(next(numbers))
                    tag = f"<g{unclosed[-1]}>"
                elif piece.kind is Kind.CLOSE:
                    tag = f"</g{unclosed.pop()}>"
                else:
                    tag = _SINGLE_TAGS[piece.kind].format(next(numbers))
                self._tags[tag] = piece
                parts.append(tag)
        return _BLANKS.sub(" ", "".join(parts))

    def _is_inside_unspaced_text(self, index: int) -> bool:
        if self.pieces[index].kind is not Kind.WRAP or not 0 < index < len(self.pieces) - 1:
            return False
        before, after = self.pieces[index - 1].text, self.pieces[index + 1].text
        return is_unspaced(before[-1:]) and is_unspaced(after[:1])

    def accept(self, answer: str) -> list[str]:
        """Sets `translation` from a translator's answer, and returns warnings."""
        warnings = list(getattr(answer, "warnings", []))
        self.is_doubtful = bool(warnings or getattr(answer, "restored", []))
        if answer == self.text:
            return warnings
        parts = _TAG.split(_BLANKS.sub(" ", answer).strip(" "))
        tags = [part.lower() for part in parts if part.lower() in self._tags]
        if not self._are_intact(tags):
            self.is_doubtful = True
            warnings.append("the translation lost or misplaced markup, which now follows its words")
            words = "".join(part for part in parts if part.lower() not in self._tags)
            parts = [" ".join(words.split())]
            for tag, piece in self._tags.items():
                parts += [" ", tag] if piece.kind is Kind.WORD else [tag]
        pieces = self._read(parts)
        if any(piece.kind is Kind.TEXT for piece in pieces):
            self.translation = pieces
        else:
            self.is_doubtful = True
            warnings.append("the translation is empty, so the source was kept")
        return warnings

    def _are_intact(self, tags: list[str]) -> bool:
        if sorted(tags) != sorted(self._tags):
            return False
        named = [Piece(self._tags[tag].kind, "", tag.strip("</")) for tag in tags]
        return len(partners(named)) == sum(piece.kind is Kind.OPEN for piece in named)

    def _read(self, parts: list[str]) -> list[Piece]:
        # Marks keep their order, as one may undo another.
        marks = (piece for piece in self.pieces if piece.kind is Kind.MARK)
        pieces = []
        for part in parts:
            if piece := self._tags.get(part.lower()):
                pieces.append(next(marks) if piece.kind is Kind.MARK else piece)
            else:
                for word in _BLANKS.split(part):
                    pieces += [SPACE] if word == " " else smallest_pieces(word)
        return pieces


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    return spliced(text, sorted(edits, key=lambda edit: edit.start))


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """Returns the text with edits that come in order, and holds only one of them at a time."""
    result, position = bytearray(), 0
    for edit in edits:
        result += (text[position : edit.start] + edit.text).encode(errors="surrogatepass")
        position = edit.end
    return result.decode(errors="surrogatepass") + text[position:]


@dataclass
class Task:
    """What the translation of one document needs, and its warnings with their lines."""

    translator: Translate
    src_lang: str | None = None
    tgt_lang: str | None = None
    warnings: list[tuple[int, str]] = field(default_factory=list)
    existing: str | None = None
    """The text of the file that the output would replace, if there is one."""
    linked_anchors: Collection[str] = ()
    """The anchors that other documents link to, which this one may have."""
    _answers: dict[str, str] = field(default_factory=dict, init=False)

    def warn(self, line: int, message: str) -> None:
        self.warnings.append((line, message))

    def translate(self, passages: list[Passage]) -> None:
        self.ask(passages)
        self.answer(passages)

    def ask(self, passages: Iterable[Passage]) -> None:
        """Translates the passages' texts in one call, each distinct one once, for `answer`.

        A passage takes far more memory than its text. So a format may read its passages once for
        this and again for `answer`, and keep none.
        """
        texts = list(dict.fromkeys(passage.text for passage in passages))
        answers = self.translator(texts) if texts else []
        if len(answers) != len(texts):
            raise UnityError(f"{len(texts)} texts got {len(answers)} translations")
        self._answers = dict(zip(texts, answers, strict=True))

    def answer(self, passages: list[Passage]) -> None:
        """Gives the passages their translations."""
        for passage in passages:
            for warning in passage.accept(self._answers[passage.text]):
                self.warn(passage.line, warning)
