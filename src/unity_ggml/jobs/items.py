"""The units of work: a line, a cell, a pair of lines, a document or a recording, and its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from unity_ggml.base.inputs import InputFiles
from unity_ggml.text_files import line_problem


class Item(NamedTuple):
    name: str
    """What messages call it, such as `news.csv, line 12`."""
    place: Mapping[str, str | int] = {}
    """The same for programs: those of `file`, `line`, `row` and `field` that it has."""
    state: InputFiles | None = None
    """The files that it came from, as they were before they were first read."""
    kind: Literal["text", "document", "recording"] = "text"
    source: str | None = None
    """The text, or the path of a file. None is a missing value, whose result is missing too."""
    target: str = ""
    """The translation to score."""
    options: tuple[tuple[str, str], ...] = ()
    """A row's own languages and prefix."""
    problem: str | None = None
    """Why it cannot be run, if reading has already shown that."""
    outputs: Sequence[Path] = ()
    """Where a document will be written, in each language."""
    anchors: Sequence[str] = ()
    """Those of a Markdown file that the job's other files link to."""
    companions: Sequence[Path] = ()
    """Files that a recording's result may replace only if they say the same."""


class Flag(NamedTuple):
    """A reason to look at a result."""

    warning: str
    language: str | None = None
    """The target that it is about, if there are several."""
    line: int | None = None
    """Its place inside a document."""

    def __str__(self) -> str:
        return f"{self.language}: {self.warning}" if self.language else self.warning


class Result(NamedTuple):
    texts: Sequence[str] = ()
    """One for each target language, or none for a missing value or an item that failed wholly."""
    flags: Sequence[Flag] = ()
    error: str | None = None
    vectors: bytes = b""
    """An embedding's float32 values, in place of `texts`."""

    @property
    def is_lost(self) -> bool:
        return self.error is not None and not self.texts and not self.vectors


Items = Iterator[Item | None]
"""None ends a batch, as when a pipe has no more and its writer may await the answer."""
Done = tuple[Item, Result]


def reading_flags(is_truncated: bool, has_unknown: bool) -> list[Flag]:
    """Returns the flags of a text that was scored or embedded."""
    flags = [Flag("only its start was read")] if is_truncated else []
    return flags + ([Flag("the model lacks some of its characters")] if has_unknown else [])


def argument_items(texts: Sequence[str]) -> Items:
    for number, text in enumerate(texts, 1):
        yield Item(f"TEXT {number}", source=text, problem=line_problem(text))
    yield None


def cell_item(cell: Item, text: Any, row_options: Mapping[str, Any]) -> Item:
    """Returns `cell`, which has only its name and place, with a row's values of any type."""
    options = []
    for option, value in row_options.items():
        if value is not None and not isinstance(value, str):
            return cell._replace(problem=f"its {option} must be text, not {type(value).__name__}")
        if value and value.strip():
            options.append((option, value if option == "prefix" else value.strip()))
    if text is None:
        return cell
    if not isinstance(text, str):
        return cell._replace(problem=f"the value must be text, not {type(text).__name__}")
    return cell._replace(source=text, options=tuple(options), problem=line_problem(text))
