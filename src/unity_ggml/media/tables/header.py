"""Finds a table's header: the first row that has the named field, perhaps under a title."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MAX_TITLE_ROWS = 10
_WORD = re.compile(r"[\w/-]+")


class Record(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: list[str]


def matching_columns(header: Sequence[str], field: str) -> list[int]:
    """Returns the columns of this name or, if there are none, those that differ only in case."""
    names = [name.strip() for name in header]
    exact = [index for index, name in enumerate(names) if name == field]
    return exact or [index for index, name in enumerate(names) if name.lower() == field.lower()]


def find_header(records: Sequence[Record], field: str) -> Record | None:
    found = [record for record in records if matching_columns(record.cells, field)]
    if not found:
        return None
    if may_be_title(found[0], field) and found[1:] and field in found[1].cells:
        return found[1] if _width(found[1]) > 1 else found[0]
    return found[0]


def may_be_title(record: Record, field: str) -> bool:
    """Returns whether a row is only the field's name in another case, as `Text` is for `text`."""
    return _width(record) == 1 and field not in map(str.strip, record.cells)


def likeliest_header(readings: Iterable[Sequence[Record]]) -> list[str]:
    """Returns the names to list when no reading of a table has the field that was asked for."""
    first_records = [record for records in readings for record in records[:3]]

    def rank(record: Record) -> tuple[bool, int, int]:
        return _width(record) == 1, record.line, -_width(record)

    return min(first_records, key=rank).cells if first_records else []


def rival_header(records: Sequence[Record], header: Record, field: str) -> Record | None:
    """Returns a row above `header` that could as well be the header, which would make it data.

    Under `id,type,body`, the row `1,text,Hello` has a field named `text`.
    """
    if _is_unlike_its_rows(records, header, field):
        return None
    block: list[Record] = []
    line = header.line
    for record in reversed([each for each in records if each.line < header.line]):
        if record.line < line - 1 and len("".join(record.cells).splitlines()) == 1:
            break  # An empty row sets a title apart.
        block.insert(0, record)
        line = record.line
    if _width(header) == 1:
        return block[0] if len(block) > 1 else None
    is_spaced = all(cell.startswith(" ") for cell in header.cells[1:])
    for record in block:
        # The comma of "Sales, March" and the date of "Exported,2024-03-01" make no names.
        names = [cell.strip() if is_spaced else cell for cell in record.cells]
        if sum(name[:1].isalpha() or name[:1] == "_" for name in names) >= _width(header):
            return record
    return None


def _is_unlike_its_rows(records: Sequence[Record], header: Record, field: str) -> bool:
    """Returns whether a row of names has phrases under the field, or numbers under another name.

    Where the field's name is only a value, as a type is, the rows under it are like its own.
    """
    rows = [record.cells for record in records if record.line > header.line]
    if len(records) - len(rows) > _MAX_TITLE_ROWS or not all(map(_is_name, header.cells)):
        return False
    columns = {
        index: [cells[index].strip() for cells in rows if "".join(cells[index : index + 1]).strip()]
        for index, name in enumerate(header.cells)
        if name.strip()
    }
    texts = columns.get(matching_columns(header.cells, field)[0], [])
    if field in texts:
        return False
    has_phrases = 2 * sum(not _WORD.fullmatch(text) for text in texts) > len(texts)
    return has_phrases or any("".join(column).isdigit() for column in columns.values())


def _is_name(cell: str) -> bool:
    return not cell.strip()[:1].isdigit() and not cell.rstrip().endswith((".", "!", "?"))


def _width(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)
