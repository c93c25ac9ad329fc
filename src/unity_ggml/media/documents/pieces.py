"""What every format is read into: a row of pieces, each either language or markup."""

from __future__ import annotations

import enum
import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import regex

# Scripts that put no spaces between words.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u3000-\u303f\u30fc\uff01-\uff60"
)
# Escaping would break these, so they are copied as they were spelled.
ADDRESS = (
    r"(?<![A-Za-z0-9])(?:https?://|ftp://|www\.)"
    # An unspaced script can be a whole part of the path. Elsewhere it is the sentence going on.
    rf'(?:[^\s<>"{UNSPACED}]|(?<=[/=#])\w+)+'
    r"(?<=[\w/=#]|\([^\s()]*\))"
)
# An amount that is all the text between two tags. A model would move its sign out of the element.
PRICE = r"\A(?:\p{Sc} ?\d[\d.,]*+|\d[\d.,]*+ ?\p{Sc})\Z"
TEMPLATE = r"\$\{[^{}]*\}|\{\{[^{}]*\}\}|\{%[^{}]*%\}"

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_TERMINAL_COLOUR = r"\x1b\[[\d;]*m"
_DECIMAL_REFERENCE = regex.compile(r"&#0*([0-9]{1,8})[0-9]*")
_LAYOUT = r"(?P<wrap>(?<![ \t])[ \t]*\n[ \t\n]*)|(?P<space>[ \t]+)"


class Kind(enum.Enum):
    TEXT = enum.auto()
    SPACE = enum.auto()
    WRAP = enum.auto()
    """A line break that is there only to keep lines short."""
    WORD = enum.auto()
    """Something that is not translated, but is a word of its sentence, such as code."""
    MARK = enum.auto()
    """Markup that stands alone, and is not read aloud."""
    BREAK = enum.auto()
    """Markup that separates words, and does not end the sentence."""
    STOP = enum.auto()
    """Markup that no sentence runs over."""
    OPEN = enum.auto()
    CLOSE = enum.auto()


@dataclass(frozen=True, slots=True)
class Piece:
    kind: Kind
    text: str
    """For TEXT, the characters without escapes. Otherwise, what the file has."""
    name: str = ""
    """What an OPEN has in common with its CLOSE."""

    @property
    def is_blank(self) -> bool:
        return self.kind in (Kind.SPACE, Kind.WRAP)

    @property
    def is_spoken(self) -> bool:
        return self.kind in (Kind.TEXT, Kind.WORD)


SPACE = Piece(Kind.SPACE, " ")


def text_pattern(verbatim: str) -> regex.Pattern[str]:
    """Returns the pattern for `text_pieces`. What matches `verbatim` is not translated."""
    return regex.compile(f"(?P<word>{verbatim})|(?P<mark>{_TERMINAL_COLOUR})|{_LAYOUT}")


def text_pieces(
    source: str, pattern: regex.Pattern[str], unescape: Callable[[str], str]
) -> list[Piece]:
    """Returns the words and spaces of text without tags. The pattern's groups name the kinds."""
    pieces, position = [], 0
    for match in pattern.finditer(source):
        if match.start() > position:
            pieces.append(Piece(Kind.TEXT, unescape(source[position : match.start()])))
        is_space = match[0] == " "  # One object for all saves memory.
        pieces.append(SPACE if is_space else Piece(Kind[match.lastgroup.upper()], match[0]))
        position = match.end()
    if position < len(source):
        pieces.append(Piece(Kind.TEXT, unescape(source[position:])))
    return pieces


def unescape_html(text: str) -> str:
    """Does as `html.unescape`, which fails on thousands of digits. Eight are beyond Unicode."""
    return html.unescape(_DECIMAL_REFERENCE.sub(r"&#\1", text)) if "&" in text else text


def write(pieces: Iterable[Piece], escape: Callable[[str], str]) -> str:
    """Returns the pieces as a file has them."""
    written: list[str] = []
    text: list[str] = []  # Escaped together, as markup could form where two pieces meet.
    for piece in pieces:
        if piece.kind is Kind.TEXT or piece == SPACE:
            text.append(piece.text)
        else:
            written += [escape("".join(text)), piece.text]
            text = []
    return "".join([*written, escape("".join(text))])


def has_language(pieces: Iterable[Piece]) -> bool:
    """Returns whether any of the text has a letter."""
    return any(piece.kind is Kind.TEXT and any(map(str.isalpha, piece.text)) for piece in pieces)


def plain(piece: Piece) -> str:
    if piece.is_spoken:
        return piece.text
    return " " if piece.is_blank else ""


def plain_text(pieces: list[Piece]) -> str:
    """Returns the words and spaces, without markup."""
    return "".join(map(plain, pieces)).strip()


def lines_of(pieces: list[Piece]) -> list[list[Piece]]:
    """Returns the pieces of each line. A line break is the first piece of the line after it."""
    lines: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.kind is Kind.WRAP:
            lines.append([])
        lines[-1].append(piece)
    return lines


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))


def partners(pieces: list[Piece]) -> dict[int, int]:
    """Returns the index of the CLOSE of each OPEN that has one, and is properly nested."""
    found: dict[int, int] = {}
    stack: list[int] = []
    depths: dict[str, list[int]] = {}
    for index, piece in enumerate(pieces):
        if piece.kind is Kind.OPEN:
            depths.setdefault(piece.name, []).append(len(stack))
            stack.append(index)
        elif piece.kind is Kind.CLOSE and depths.get(piece.name):
            depth = depths[piece.name][-1]
            found[stack[depth]] = index
            while len(stack) > depth:
                depths[pieces[stack.pop()].name].pop()
    return found


def balanced(pieces: list[Piece]) -> list[Piece]:
    """Returns the pieces with each tag that lacks a partner as a MARK."""
    pairs = partners(pieces)
    paired = {*pairs, *pairs.values()}
    result: list[Piece] = []
    annotations: list[str] | None = None
    for index, piece in enumerate(pieces):
        if piece.kind in (Kind.OPEN, Kind.CLOSE) and index not in paired:
            piece = replace(piece, kind=Kind.MARK)
        # Ruby's annotations travel with its end tag, or they could be moved out of it.
        if piece.name == "ruby" and piece.kind is Kind.OPEN and annotations is None:
            annotations = []
        elif piece.name == "ruby" and piece.kind is Kind.CLOSE and annotations is not None:
            piece = replace(piece, text="".join(annotations) + piece.text)
            annotations = None
        elif piece.kind is Kind.MARK and annotations is not None:
            annotations.append(piece.text)
            continue
        result.append(piece)
    return result


def peel(pieces: list[Piece]) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """Returns what stands before the words of balanced pieces, the words, and what follows them."""
    spoken = [index for index, piece in enumerate(pieces) if piece.is_spoken]
    if not spoken:
        return pieces, [], []
    first, last = spoken[0], spoken[-1]
    start, end = first, last
    for opening, closing in partners(pieces).items():
        if opening < first < closing < last or first < opening < last < closing:
            start, end = min(start, opening), max(end, closing)
    return pieces[:start], pieces[start : end + 1], pieces[end + 1 :]
