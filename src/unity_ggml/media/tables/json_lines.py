"""JSON Lines. New fields are added to each line's own text, so no number is spelled anew."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from unity_ggml.base.errors import UnityError
from unity_ggml.media.tables.rows import (
    MAX_ROW_CHARACTERS,
    Cells,
    Row,
    check_not_taken,
    check_row_size,
    missing_field_error,
    nested_value,
)
from unity_ggml.text_files import MAX_LINE_CHARACTERS, line_problem, lines_and_pauses


class JsonLinesTable:
    def __init__(
        self, path: Path, fields: Sequence[str], added: Sequence[str], encoding: str | None
    ) -> None:
        self._path, self._fields, self._added = path, fields, added
        self._encoding = encoding

    def field_names(self) -> list[str]:
        for _, line in self._lines():
            with suppress(UnityError):
                return list(_parse(line))
        return []

    def rows(self) -> Iterator[Row]:
        """Yields the rows, and then raises if some field was in none of them."""
        never_seen = list(self._fields)
        first_record = first_problem = None
        for number, line in self._lines():
            if line == "[" and first_record is None:
                raise UnityError(f"{self._path} is a JSON array; put one object on each line")
            try:
                record = _parse(line)
            except UnityError as error:
                first_problem = first_problem or f"{self._path}, line {number}: {error}"
                yield Row(f"line {number}", problem=str(error))
                continue
            first_record = first_record or record
            check_not_taken(self._path, self._added, record)
            values = _present_values(record, self._fields)
            never_seen = [field for field in never_seen if field not in values]
            absent = [field for field in self._fields if field not in values]
            yield Row(f"line {number}", list(map(values.get, self._fields)), absent=absent)
        if first_record is None and first_problem:
            raise UnityError(first_problem)
        if first_record is not None and never_seen:
            raise missing_field_error(self._path, never_seen[0], first_record)

    def write(self, path: Path, added_cells: Iterator[Cells]) -> None:
        with _open_for_writing(path) as file:
            for _, line in self._lines():
                added = _spell(self._added, next(added_cells))
                try:
                    comma = ", " if _parse(line) else ""
                except UnityError:
                    file.write(f"{line}\n")
                else:
                    file.write(f"{line.removesuffix('}')}{comma}{added.removeprefix('{')}\n")

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = lines_and_pauses(self._path, self._encoding, MAX_ROW_CHARACTERS)
        for number, line in enumerate((line for line in lines if line is not None), 1):
            check_row_size(self._path, number, line)
            if stripped := line.strip():
                yield number, stripped


def write_new(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    with _open_for_writing(path) as file:
        for cells in rows:
            file.write(f"{_spell(columns, cells)}\n")


def _open_for_writing(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="surrogateescape", newline="")


def _spell(columns: Sequence[str], cells: Cells) -> str:
    return json.dumps(dict(zip(columns, cells, strict=True)), ensure_ascii=False)


def _parse(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
        problem = line_problem(line[:MAX_LINE_CHARACTERS])
        raise UnityError(problem or f"this is not a JSON object on one line: {cause}") from None
    if not isinstance(record, dict):
        raise UnityError("each line must be one JSON object, in braces")
    return record


def _present_values(record: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    values = {}
    for field in fields:
        try:
            values[field] = nested_value(record, field)
        except KeyError:
            continue
    return values
