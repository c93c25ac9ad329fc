"""One message of a gettext catalog: what in it is language, and whether to trust the result."""

from __future__ import annotations

import re

import polib
import regex

from unity_ggml.media.documents.pieces import Kind, Piece, text_pieces, write
from unity_ggml.media.documents.po_entries import Entry
from unity_ggml.media.documents.po_keys import find_key, with_key
from unity_ggml.media.documents.prose import Prose

_PRINTF_LANGUAGES = "c objc python php perl awk javascript java-printf ruby lua tcl go boost elisp"
_PRINTF_FLAGS = {f"{language}-format" for language in _PRINTF_LANGUAGES.split()}
_PRINTF = (
    r"%(?:\([^()]*\)|\d+\$)?[-+#0'{space}]{0,7}[\d*]*(?:\.[\d*]+)?"
    r"(?:<\w+>|(?:hh?|ll?|[Ljzt])?[a-zA-Z@%])"
)
_OTHER_PLACEHOLDERS = r"%\d+|[$%]?\{(?:[^{}]|\{[^{}]*\})*\}|\$[A-Za-z_]\w*"
_UNNUMBERED = re.compile(r"%(?![%({]|\d+\$|\d+$)|\{[:!}]")
_TAG = re.compile(r"</?[a-zA-Z](?:[^<>\s]*(?: */)?|[\w:-]*\s[^<>=]*=[^<>]*)>")
_TAG_NAME = re.compile(r"</?(\w+)")
_CHOICE = re.compile(r"\{ *\w+ *, *(?:plural|select|selectordinal) *,")
# A line break between a word or comma and a small letter is only there to keep lines short.
_LAYOUT = (
    r"(?P<wrap>(?<=[\w,)'\"]) ?\\n(?=\p{Ll}))"
    r"|(?P<mark>\\(?:033|x1[bB])\[[\d;]*m)"  # A terminal's colour.
    r"|(?P<stop>\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|[^\\\"])| {2,})|(?P<space> )|(?P<text>\\[\\\"])"
)

# Patterns of dates and times, as Qt, ICU and Moment.js write them: `MMMM d, yyyy` or `h:mm AP`.
_DATE_PART = r"(?:yy(?:yy)?|YY(?:YY)?|M{2,5}|L{3,4}|E{3,4}|d{2,4}|DD|HH|hh|(?<=:)(?:mm|ss))"
_SHORT_DATE_PART = r"(?:Do|AP|ap|mm|ss|SSS|zzzz?|[yMdDEHhaAzZ])"
_DATE_SEPARATOR = r"(?:[-/.:, ]{1,3}|T|'T')"
_DATE = (
    rf"\b(?:{_SHORT_DATE_PART}(?<!\b[aA]){_DATE_SEPARATOR}){{0,3}}{_DATE_PART}"
    rf"(?:{_DATE_SEPARATOR}?(?>{_DATE_PART}|{_SHORT_DATE_PART})){{0,12}}\b"
)
# PHP and Django have one letter for each part, as in `F j, Y`. Such a message has no other words.
_LETTER_DATE = regex.compile(
    r"(?=.*(?:[Yyj]|:i))"
    r"(?:(?:[dDjlNSwzWFmMnbEYyaAgGhHisPeTUc]|jS)(?:[-/.:,@ ]+|$)|(?:\\\\\w)++ ?){2,20}"
)
_QUOTED_WORDS = regex.compile(r"'[^']*'|\[[^\[\]]*\]")
# `%d`, `%e` and `%m` are printf's too, so they count only together, as in `%d.%m.`.
_STRFTIME = re.compile(r"%[-_0^]?(?:[YyBbAaHIMDR]|m[-/.]%-?[de]|[de][-/.]%-?m)")

# As in `*.png`, `*.tar.gz` and `*.*`.
_GLOB = r"(?<![\w*])[\w-]{0,40}\*\.(?:\*|\w+(?:\.\w+)*\*?)"
_GLOBS = rf"(?:{_GLOB}|\*)(?:[ ,;]+(?:{_GLOB}|\*|\.?\p{{Lu}}[\w.]*|\.\w+)){{0,200}}"
# What a program splits a message at, as in `Images (*.png);;All files (*)` or `Text|*.txt`.
_LIST_SYNTAX = (
    rf"\( ?{_GLOBS} ?\)(?=$|[;|\\])|(?<=\|){_GLOBS}(?=$|[|\\])|(?<=^|\\n){_GLOBS}(?=\|)"
    r"|;;|(?<=\S)\||(?<=\w)(?<!&#?\w{1,31});(?=\p{L}|$)"
)
_SHORTCUT = r"(?:\b|(?<=\\[nt]))(?:(?:Ctrl|Alt|Shift|Meta|Cmd)[+-])+(?:\w+|[^\s\\])"
# Programs look these up to learn something else than a translation, and expect them back if not.
_SETTING = r"^(?:translator[-_]credits|default:\w+)$"
_COUNT = re.compile(r"%.*(?:[diun]|PRI\w+>)|(?:%\(|[$%]?\{)(?:n|num|number|count|counter)\b.*")
_SYMBOLS = re.compile(r"[*|_=@~^]|;;|&(?=\w)")


def _read(piece: Piece) -> Piece:
    """Returns text without its escapes, and a tag with its name."""
    if piece.kind is Kind.TEXT:
        return Piece(Kind.TEXT, polib.unescape(piece.text))
    if piece.kind in (Kind.OPEN, Kind.CLOSE):
        return Piece(piece.kind, piece.text, _TAG_NAME.findall(piece.text)[0])
    return piece


class Message:
    """A `msgid` or a `msgid_plural` on its way to a `msgstr`.

    The translator sees `number` in place of a plural's count, so that the words agree with it. It
    would take a mere placeholder for a name, and make `%d-Dateien` of `%d files`.
    """

    def __init__(self, source: str, entry: Entry, line: int, number: int | None = None) -> None:
        self._source = source
        self._flags = entry.flags
        self._is_printf = bool(self._flags & _PRINTF_FLAGS)
        # Elsewhere, `5% off` is not the directive `% o`.
        printf = _PRINTF.replace("{space}", " " if self._is_printf else "")
        lisp = r"|~[\d,:@]*\S" if self._flags & {"lisp-format", "scheme-format"} else ""
        self._placeholder = f"{printf}|{_OTHER_PLACEHOLDERS}{lisp}"
        pattern = regex.compile(
            f"{self._tag_pattern()}(?P<stop>{_SETTING}|{_LIST_SYNTAX})"
            f"|(?P<word>{self._placeholder}|{_DATE}|{_GLOB}|{_SHORTCUT}|&&)|{_LAYOUT}"
        )
        self._is_date = _is_date(source)
        pieces = [Piece(Kind.STOP, source)]
        if not self._is_date:
            pieces = list(map(_read, text_pieces(source, pattern, str)))
        self._pieces, self._key = find_key(pieces)
        self._number = re.compile(rf"(?<!\d)(?<!\d[.,]){number}(?![.,]?\d)")
        self._count = None if number is None or self._number.search(source) else _count(pieces)
        self._was_doubtful = False
        shown = Piece(Kind.TEXT, str(number))
        self.prose = Prose([shown if p is self._count else p for p in self._pieces], line)

    def drop_lost_number(self) -> bool:
        """Goes back to the placeholder if the translation lacks the number, and says if it did."""
        texts = [piece.text for piece in self.prose.translation() if piece.kind is Kind.TEXT]
        if not self._count or len(self._number.findall(" ".join(texts))) == 1:
            return False
        self._was_doubtful = any(passage.is_doubtful for passage in self.prose.passages)
        self._count, self.prose = None, Prose(self._pieces, self.prose.line)
        return True

    def _translated_pieces(self) -> list[Piece]:
        pieces = []
        for piece in self.prose.translation():
            if self._count and piece.kind is Kind.TEXT and self._number.search(piece.text):
                before, after = (Piece(Kind.TEXT, text) for text in self._number.split(piece.text))
                pieces += [before, self._count, after]
            else:
                pieces.append(piece)
        return pieces

    def _tag_pattern(self) -> str:
        """Returns alternatives for tags like `<a href="%s">`, which must not be taken apart.

        The translator recognises other tags by itself.
        """
        tags = [tag for tag in _TAG.findall(self._source) if re.search(self._placeholder, tag)]
        names = "|".join(sorted({_TAG_NAME.findall(tag)[0] for tag in tags}))
        return rf"(?P<open><(?:{names})\b[^<>]*>)|(?P<close></(?:{names})>)|" if names else ""

    def placeholders(self, text: str | None = None) -> list[str]:
        """Returns the placeholders and tags in `text`, or else in the source, sorted."""
        text = self._source if text is None else text
        return sorted(re.findall(self._placeholder, text) + _TAG.findall(text))

    def translation(self) -> str:
        if not self.prose.is_changed:
            return self._source
        pieces = self._translated_pieces()
        if self._key and self._key.is_certain:
            pieces = with_key(pieces, self._key)
        return write(pieces, self._escape)

    def doubt(self) -> str | None:
        """Returns why a person should review the translation, or None."""
        words = [piece.text for piece in self.prose.pieces if piece.kind is Kind.WORD]
        has_date = self._is_date or any(regex.fullmatch(_DATE, word) for word in words)
        if has_date or _STRFTIME.search(self._source.replace("%%", "")):
            return "its pattern for a date or a time is still the source's"
        if _CHOICE.search(self._source):
            return "its ICU cases are not translated"
        if self._key and not self._key.is_certain:
            return f"its `{self._key.mark}` may mark a key or belong to a name"
        if not self._placeholders_survived():
            return "its placeholders did not survive in place"
        if sorted(_SYMBOLS.findall(self.translation())) != sorted(_SYMBOLS.findall(self._source)):
            return "it lost or gained a symbol that the program may read"
        if self._was_doubtful or any(passage.is_doubtful for passage in self.prose.passages):
            return "its translation is in doubt"
        return None

    def _placeholders_survived(self) -> bool:
        # The program fills unnumbered placeholders in from left to right.
        if _unnumbered(self._translated_pieces()) != _unnumbered(self._pieces):
            return False
        found = [each for each in self.placeholders(self.translation()) if each != "%%"]
        return found == [each for each in self.placeholders() if each != "%%"]

    def _escape(self, text: str) -> str:
        if self._is_printf:
            text = text.replace("%", "%%")
        if self._flags & {"python-brace-format", "csharp-format", "c++-format", "rust-format"}:
            text = text.replace("{", "{{").replace("}", "}}")
        return str(polib.escape(text))


def _count(pieces: list[Piece]) -> Piece | None:
    """Returns the placeholder of a plural's count, if only one can be that."""
    words = [index for index, piece in enumerate(pieces) if piece.kind is Kind.WORD]
    counts = [index for index in words if _COUNT.fullmatch(pieces[index].text)]
    if not counts and len(words) == 1:  # As in `%s files`.
        following = "".join(piece.text for piece in pieces[words[0] + 1 : words[0] + 3])
        counts = words if following.startswith(" ") and following[1:2].islower() else []
    if len(counts) != 1:
        return None
    return pieces[counts[0]]


def _is_date(source: str) -> bool:
    """Returns whether the message is a pattern for a date, whose only words are quoted in it."""
    if _LETTER_DATE.fullmatch(source):
        return True
    unquoted = _QUOTED_WORDS.sub(" ", source)
    rest, count = regex.subn(_DATE, "", unquoted)
    return count > 0 and not regex.search(r"\p{L}{2}", rest)


def _unnumbered(pieces: list[Piece]) -> list[int]:
    """Returns the identities of the placeholders, as one `%s` must not swap with another."""
    found = []
    for piece in pieces:
        if piece.kind is Kind.WORD and _UNNUMBERED.match(piece.text):
            found.append(id(piece))
        elif piece.name and _UNNUMBERED.search(piece.text):
            # A tag that lacks a partner becomes a new piece, with the same string.
            found.append(id(piece.text))
    return found
