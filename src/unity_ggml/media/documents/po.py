"""gettext catalogs (PO and POT). Each empty `msgstr` is filled in."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import polib
import regex

from unity_ggml.formats import UnityError
from unity_ggml.media.documents.passages import Edit, Job
from unity_ggml.media.documents.pieces import Kind, Piece, text_pieces, write
from unity_ggml.media.documents.po_header import Header
from unity_ggml.media.documents.prose import Lines, Prose

_STRING = r'"((?:[^"\\\n]|\\.)*)"'
_FIELD = re.compile(
    rf"^[ \t]*(msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)(?:\s*{_STRING})+", re.MULTILINE
)
_FLAGS = re.compile(r"^#,(.*)", re.MULTILINE)
_PREVIOUS_SOURCE = re.compile(r"^#\|", re.MULTILINE)
# polib would take these for the ends of lines.
_OTHER_LINE_ENDS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")

_PRINTF_LANGUAGES = "c objc python php perl awk javascript java-printf ruby lua tcl go boost elisp"
_PRINTF_FLAGS = {f"{language}-format" for language in _PRINTF_LANGUAGES.split()}
_PRINTF = (
    r"%(?:\([^()]*\)|\d+\$)?[-+#0'{space}]{0,7}[\d*]*(?:\.[\d*]+)?"
    r"(?:<\w+>|(?:hh?|ll?|[Ljzt])?[a-zA-Z@%])"
)
_OTHER_PLACEHOLDERS = r"%\d+|[$%]?\{(?:[^{}]|\{[^{}]*\})*\}|\$[A-Za-z_]\w*"
_UNNUMBERED = re.compile(r"%(?![%({]|\d+\$|\d+$)|\{[:!}]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_TAG_NAME = re.compile(r"</?(\w+)")
_CHOICE = re.compile(r"\{ *\w+ *, *(?:plural|select|selectordinal) *,")
# A line break between a word or comma and a small letter is only there to keep lines short.
_LAYOUT = (
    r"(?P<wrap>(?<=[\w,)'\"]) ?\\n(?=\p{Ll}))"
    r"|(?P<mark>\\(?:033|x1[bB])\[[\d;]*m)"  # A terminal's colour.
    r"|(?P<stop>\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|[^\\\"])| {2,})|(?P<space> )|(?P<text>\\[\\\"])"
)


@dataclass
class _Field:
    start: int
    end: int
    source: str
    """Its strings, joined, with their escapes."""


@dataclass
class _Entry:
    comments_start: int
    comments: str
    line: int
    fields: dict[str, _Field] = field(default_factory=dict)

    @property
    def flags(self) -> set[str]:
        return {flag.strip() for line in _FLAGS.findall(self.comments) for flag in line.split(",")}

    @property
    def translations(self) -> dict[str, _Field]:
        return {name: each for name, each in self.fields.items() if name.startswith("msgstr")}

    @property
    def is_header(self) -> bool:
        return not self.fields["msgid"].source and "msgctxt" not in self.fields


def _entries(text: str) -> list[_Entry]:
    """Returns the entries with their places in the text, which polib does not keep."""
    try:
        polib.pofile(_OTHER_LINE_ENDS.sub(" ", text) + "\n", encoding="utf-8")
    except OSError as error:
        line = re.search(r"line \d+", str(error))
        raise UnityError(f"{line[0] if line else 'line 1'}: this is not valid PO syntax") from None
    lines = Lines(text)
    entries: list[_Entry] = []
    position = 0
    for match in _FIELD.finditer(text):
        name = match[1]
        if not entries or (entries[-1].translations and not name.startswith("msgstr")):
            # The comments of obsolete entries are not this one's.
            obsolete = text.rfind("\n#~", position, match.start())
            start = position if obsolete < 0 else text.index("\n", obsolete + 1)
            entries.append(
                _Entry(start, text[start : match.start()], lines.number_at(match.start()))
            )
        source = "".join(re.findall(_STRING, match[0]))
        entries[-1].fields[name] = _Field(match.start(1), match.end(), source)
        position = match.end()
    for entry in entries:
        if "msgid" not in entry.fields or not entry.translations:
            raise UnityError(f"line {entry.line}: an entry needs a msgid and a msgstr, in quotes")
    return entries


def _read(piece: Piece) -> Piece:
    """Returns text without its escapes, and a tag with its name."""
    if piece.kind is Kind.TEXT:
        return Piece(Kind.TEXT, polib.unescape(piece.text))
    if piece.kind in (Kind.OPEN, Kind.CLOSE):
        return Piece(piece.kind, piece.text, _TAG_NAME.findall(piece.text)[0])
    return piece


class _Message:
    """A `msgid` or a `msgid_plural` on its way to a `msgstr`."""

    def __init__(self, source: str, entry: _Entry) -> None:
        self._source = source
        self._flags = entry.flags
        self._is_printf = bool(self._flags & _PRINTF_FLAGS)
        # Elsewhere, `5% off` is not the directive `% o`.
        printf = _PRINTF.replace("{space}", " " if self._is_printf else "")
        lisp = r"|~[\d,:@]*\S" if self._flags & {"lisp-format", "scheme-format"} else ""
        self._placeholder = f"{printf}|{_OTHER_PLACEHOLDERS}{lisp}"
        pattern = regex.compile(f"{self._tag_pattern()}(?P<word>{self._placeholder})|{_LAYOUT}")
        self.prose = Prose(list(map(_read, text_pieces(source, pattern, str))), entry.line)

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
        return write(self.prose.translation(), self._escape)

    def is_doubtful(self) -> bool:
        """Returns whether the translation may have lost or moved a placeholder or a word."""
        if any(passage.is_doubtful for passage in self.prose.passages):
            return True
        if _CHOICE.search(self._source):  # It was copied whole, with the words of its cases.
            return True
        # The program fills unnumbered placeholders in from left to right.
        if _unnumbered(self.prose.translation()) != _unnumbered(self.prose.pieces):
            return True
        found = [each for each in self.placeholders(self.translation()) if each != "%%"]
        return found != [each for each in self.placeholders() if each != "%%"]

    def _escape(self, text: str) -> str:
        if self._is_printf:
            text = text.replace("%", "%%")
        if self._flags & {"python-brace-format", "csharp-format", "c++-format", "rust-format"}:
            text = text.replace("{", "{{").replace("}", "}}")
        return str(polib.escape(text))


def _messages(entry: _Entry) -> list[_Message]:
    """Returns the entry's message, and then its plural if it has one."""
    names = [name for name in ("msgid", "msgid_plural") if name in entry.fields]
    return [_Message(entry.fields[name].source, entry) for name in names]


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


def _field(name: str, source: str) -> str:
    """Returns a field as gettext writes it, with a string for each line of a text of several."""
    lines = re.findall(r"(?:[^\\]|\\[^n])*(?:\\n)?", source)[:-1]
    strings = ["", *lines] if len(lines) > 1 else [source]
    return f"{name} " + "\n".join(f'"{string}"' for string in strings)


def _fuzzy(entry: _Entry) -> Edit:
    """Returns the edit that marks an entry as fuzzy."""
    if flags := _FLAGS.search(entry.comments):
        position = entry.comments_start + flags.start(1)
        return Edit(position, position, " fuzzy,")
    previous = _PREVIOUS_SOURCE.search(entry.comments)
    position = entry.comments_start + (previous.start() if previous else len(entry.comments))
    return Edit(position, position, "#, fuzzy\n")


def _fill(entry: _Entry, messages: list[_Message], header: Header, job: Job) -> list[Edit]:
    """Returns the edits that fill in an entry's empty translations."""
    singular, plural = messages[0], messages[-1]
    fields = entry.translations
    wanted = {"msgstr": singular}
    if plural is not singular:
        wanted = {f"msgstr[{form}]": plural for form in range(header.plural_count)}
        # "One file" cannot stand for 21 files.
        shows_number = singular.placeholders() == plural.placeholders()
        if header.plural_count > 1 and (shows_number or not header.singular_has_other_numbers):
            wanted[f"msgstr[{header.singular_form}]"] = singular
    written = {name: _field(name, message.translation()) for name, message in wanted.items()}
    if any(each.source for each in fields.values()):
        empty = [name for name, each in fields.items() if not each.source and name in written]
        edits = [Edit(fields[name].start, fields[name].end, written[name]) for name in empty]
    else:
        first, last = next(iter(fields.values())), next(reversed(fields.values()))
        edits = [Edit(first.start, last.end, "\n".join(written.values()))]
    if any(message.is_doubtful() for message in wanted.values()):
        job.warn(entry.line, "marked fuzzy, as its placeholders or words did not survive in place")
        if "fuzzy" not in entry.flags:
            edits.append(_fuzzy(entry))
    return edits


def translate(text: str, job: Job) -> list[Edit]:
    """Returns the edits that fill in a catalog's empty translations, and its header."""
    entries = _entries(text)
    unfilled = [
        entry
        for entry in entries
        if entry.fields["msgid"].source
        and not all(each.source for each in entry.translations.values())
    ]
    if not unfilled:
        return []
    has_plurals = any("msgid_plural" in entry.fields for entry in entries)
    edits = []
    if first := next((entry for entry in entries if entry.is_header), None):
        old = next(iter(first.translations.values()))
        header = Header(old.source, first.line, has_plurals, job)
        if header.text != polib.unescape(old.source):
            edits.append(Edit(old.start, old.end, _field("msgstr", polib.escape(header.text))))
    else:
        header = Header("", 1, has_plurals, job)
        edits.append(Edit(0, 0, f'msgid ""\n{_field("msgstr", polib.escape(header.text))}\n\n'))

    messages = [_messages(entry) for entry in unfilled]
    passages = []
    for of_entry in messages:
        for message in of_entry:
            passages += message.prose.passages
    job.translate(passages)
    for entry, of_entry in zip(unfilled, messages, strict=True):
        edits += _fill(entry, of_entry, header, job)
    return edits
