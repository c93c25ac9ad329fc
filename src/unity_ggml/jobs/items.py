"""The units of a job's work: a line, a row, a document or a recording, and its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from unity_ggml.text_files import line_problem

# The journal stores whole batches, so a change to these two needs a new version of it.
_BATCH_ITEMS, _BATCH_CHARACTERS = 256, 100_000


class Item(NamedTuple):
    name: str
    """What messages call it, such as `news.csv, line 12`."""
    kind: Literal["text", "document", "recording"] = "text"
    source: str | None = None
    """The text, or the path of a file. None is a missing value, whose result is missing too."""
    options: tuple[tuple[str, str], ...] = ()
    """A row's own languages and prefix."""
    problem: str | None = None
    """Why it cannot be translated, if reading has already shown that."""
    file: Path | None = None
    """The input that it came from."""
    outputs: Sequence[Path] = ()
    """Where a document will be written, in each language."""
    anchors: Sequence[str] = ()
    """Those of a Markdown file that the job's other files link to."""
    companions: Sequence[Path] = ()
    """Files that a recording's result may replace only if they say the same."""


class Result(NamedTuple):
    texts: Sequence[str] = ()
    """One for each target language, or none for a missing value or an item that failed wholly."""
    warnings: Sequence[str] = ()
    error: str | None = None


def text_item(name: str, text: Any, row_options: Mapping[str, Any]) -> Item:
    """Returns the item for the values of a row, which may be of any type."""
    options = []
    for option, value in row_options.items():
        if value is not None and not isinstance(value, str):
            return Item(name, problem=f"its {option} must be text, not {type(value).__name__}")
        if value and value.strip():
            options.append((option, value if option == "prefix" else value.strip()))
    if text is None:
        return Item(name)
    if not isinstance(text, str):
        return Item(name, problem=f"the value must be text, not {type(text).__name__}")
    if problem := line_problem(text):
        return Item(name, problem=problem)
    return Item(name, "text", text, tuple(options))


def in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yields runs of texts, and each document or recording alone."""
    batch: list[Item] = []
    num_characters = 0
    for item in items:
        is_full = len(batch) == _BATCH_ITEMS or num_characters >= _BATCH_CHARACTERS
        if batch and (is_full or item.kind != "text" or batch[-1].kind != "text"):
            yield batch
            batch, num_characters = [], 0
        batch.append(item)
        num_characters += len(item.source or "")
    if batch:
        yield batch
