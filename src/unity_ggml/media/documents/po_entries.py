"""The entries of a gettext catalog with their places in its text, which polib does not keep."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import polib

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.passages import Edit
from unity_ggml.media.documents.prose import Lines

_STRING = r'"((?:[^"\\\n]|\\.)*)"'
_FIELD = re.compile(
    rf"^[ \t]*(msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)(?:\s*{_STRING})+", re.MULTILINE
)
_NO_COMMENT = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_OBSOLETE_FIELD = re.compile(r'^#~(?=[ \t]*(?:msg|"))', re.MULTILINE)
_FLAGS = re.compile(r"^#,(.*)", re.MULTILINE)
_PREVIOUS_SOURCE = re.compile(r"^#~?\|", re.MULTILINE)
# polib would take these for the ends of lines.
_OTHER_LINE_ENDS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")


@dataclass(frozen=True)
class Field:
    start: int
    end: int
    source: str
    """Its strings, joined, with their escapes."""


@dataclass
class Entry:
    start: int
    """Where the entry before it ends."""
    comments: str
    line: int
    is_obsolete: bool
    fields: dict[str, Field] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return next(reversed(self.fields.values())).end

    @property
    def key(self) -> tuple[str | None, str]:
        """What a program looks the entry up by."""
        return self.source("msgctxt"), self.fields["msgid"].source

    @property
    def flags(self) -> set[str]:
        return {flag.strip() for line in _FLAGS.findall(self.comments) for flag in line.split(",")}

    @property
    def translations(self) -> dict[str, Field]:
        return {name: each for name, each in self.fields.items() if name.startswith("msgstr")}

    @property
    def is_header(self) -> bool:
        return self.key == (None, "")

    @property
    def has_translation(self) -> bool:
        return not self.is_header and any(each.source for each in self.translations.values())

    def source(self, name: str) -> str | None:
        return self.fields[name].source if name in self.fields else None

    def mark_fuzzy(self) -> list[Edit]:
        """Returns the edit that asks a person to review the entry, unless it is marked already."""
        if "fuzzy" in self.flags:
            return []
        if flags := _FLAGS.search(self.comments):
            position = self.start + flags.start(1)
            return [Edit(position, position, " fuzzy,")]
        previous = _PREVIOUS_SOURCE.search(self.comments)
        position = self.start + (previous.start() if previous else len(self.comments))
        return [Edit(position, position, "#, fuzzy\n")]


def read_entries(text: str) -> list[Entry]:
    """Returns all entries, the header and the obsolete ones too. Raises for bad syntax."""
    try:
        polib.pofile(_OTHER_LINE_ENDS.sub(" ", text) + "\n", encoding="utf-8")
    except OSError as error:
        line = re.search(r"line \d+", str(error))
        raise UnityError(f"{line[0] if line else 'line 1'}: this is not valid PO syntax") from None
    lines = Lines(text)
    uncommented = _OBSOLETE_FIELD.sub("  ", text)

    def check_comments(start: int, end: int) -> None:
        # polib lets a string pass that lacks its closing quote.
        if stray := _NO_COMMENT.search(text[start:end]):
            line = lines.number_at(start + stray.start())
            raise UnityError(f"line {line}: this is not valid PO syntax")

    entries: list[Entry] = []
    position = 0
    for match in _FIELD.finditer(uncommented):
        name, start = match[1], match.start()
        check_comments(position, start)
        if not entries or (entries[-1].translations and not name.startswith("msgstr")):
            is_obsolete = text.startswith("#~", start)
            entries.append(
                Entry(position, text[position:start], lines.number_at(start), is_obsolete)
            )
        source = "".join(re.findall(_STRING, match[0]))
        entries[-1].fields[name] = Field(match.start(1), match.end(), source)
        position = match.end()
    check_comments(position, len(text))
    for entry in entries:
        if "msgid" not in entry.fields or not entry.translations:
            raise UnityError(f"line {entry.line}: an entry needs a msgid and a msgstr, in quotes")
    return entries


def write_field(name: str, source: str) -> str:
    """Returns a field as gettext writes it, with a string for each line of a text of several."""
    lines = re.findall(r"(?:[^\\]|\\[^n])*(?:\\n)?", source)[:-1]
    strings = ["", *lines] if len(lines) > 1 else [source]
    return f"{name} " + "\n".join(f'"{string}"' for string in strings)
