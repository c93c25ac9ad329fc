"""What the formats of tables share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from unity_ggml.base.errors import UnityError
from unity_ggml.text_files import MAX_LINE_CHARACTERS

Cells = Sequence[str | None]

MAX_ROW_CHARACTERS = 10 * MAX_LINE_CHARACTERS


class Row(NamedTuple):
    place: str
    """Such as `line 12`."""
    values: Sequence[Any] = ()
    """One for each field that was asked for. A missing value is None."""
    problem: str | None = None
    """Why the row could not be read, in which case it has no values."""
    absent: Sequence[str] = ()
    """The fields that this row lacks, though others have them."""


class Table(Protocol):
    def field_names(self) -> list[str]:
        """Returns the names in the header, or else those of the first row."""

    def rows(self) -> Iterator[Row]:
        """Yields the rows in order, without the empty ones."""

    def write(self, path: Path, added_cells: Iterator[Cells]) -> None:
        """Writes a copy in which each of `rows` is followed by the next of `added_cells`."""


def nested_value(record: Mapping[str, Any], field: str) -> Any:
    """Returns a record's field, where `a.b` may mean `b` inside `a`. Raises `KeyError`."""
    if field in record:
        return record[field]
    outer, _, inner = field.partition(".")
    if inner and isinstance(record[outer], Mapping):
        return nested_value(record[outer], inner)
    if inner and record[outer] is None:
        return None
    raise KeyError(field)


def missing_field_error(path: Path, field: str, columns: Iterable[str]) -> UnityError:
    names = [repr(name[:40]) for name in columns]
    found = ", ".join(names[:20]) or "none"
    return UnityError(
        f"{path} has no field {field!r}; it has {found}. --field names the one to translate"
    )


def check_row_size(path: Path, number: int, line: str) -> None:
    if len(line) > MAX_ROW_CHARACTERS:
        raise UnityError(
            f"{path}, line {number}: a row may have at most {MAX_ROW_CHARACTERS:,} characters"
        )


def check_not_taken(path: Path, added: Sequence[str], columns: Iterable[str]) -> None:
    for name in columns:
        if name in added:
            raise UnityError(
                f"{path} already has a field {name!r}; give the new one a name with --output-field"
            )
