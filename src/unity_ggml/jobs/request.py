"""What a job is asked to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Fields:
    """The names of the fields of a table that a job reads, and of those that it adds."""

    text: str | Sequence[str] = "text"
    output: str = "translation"
    src_lang: str | None = None
    tgt_lang: str | None = None
    prefix: str | None = None

    @property
    def texts(self) -> list[str]:
        return [self.text] if isinstance(self.text, str) else list(dict.fromkeys(self.text))

    def read(self) -> list[str]:
        return [*self.texts, *self.row_options().values()]

    def row_options(self) -> dict[str, str]:
        """Returns the field for each option that a row may set for itself."""
        fields = {"src_lang": self.src_lang, "tgt_lang": self.tgt_lang, "prefix": self.prefix}
        return {option: name for option, name in fields.items() if name is not None}

    def added(self, tgt_langs: Sequence[str]) -> list[str]:
        """Returns the names of the new fields: for each text, one for each language."""
        starts = [f"{text}_" for text in self.texts] if len(self.texts) > 1 else [""]
        ends = [f"_{language}" for language in tgt_langs] if len(tgt_langs) > 1 else [""]
        return [f"{start}{self.output}{end}" for start in starts for end in ends]


@dataclass(frozen=True)
class Settings:
    """All that decides an item's result, besides the model."""

    tgt_langs: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of the model's method. For translating, they have no `tgt_lang`."""
    as_json: bool = False
    subtitles: str | None = None
    """The format in which to write what recordings say, if not as a line."""
    encoding: str | None = None
    """That of the text files that have no byte-order mark, by default UTF-8."""


@dataclass(frozen=True)
class Request:
    model: Path
    output: str
    """A file or a folder. `{lang}` in it stands for each target language."""
    inputs: Sequence[str] = ()
    """Files, folders and patterns."""
    audio: Sequence[str] = ()
    """The same, of recordings."""
    settings: Settings = Settings()
    fields: Fields = Fields()
    glossary_file: str | None = None
    """Where the option `glossary` came from. It is never replaced, nor taken from a folder."""
    plain_lines: bool = False
    """Whether every text file is read line by line, whatever its suffix."""
    overwrite: bool = False
    """Whether to replace a table that has other translations, and a file beside a recording."""
