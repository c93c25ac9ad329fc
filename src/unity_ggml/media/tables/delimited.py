"""CSV and TSV. A copy keeps the separator, byte-order mark and line ending of its source."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from unity_ggml.formats import UnityError
from unity_ggml.media.tables.rows import Cells, Row, check_not_taken, missing_field_error
from unity_ggml.text_files import MAX_LINE_CHARACTERS, line_problem

_SEPARATORS = ",;\t|"
_MAX_ROW_CHARACTERS = 10 * MAX_LINE_CHARACTERS
_ROWS_SEARCHED_FOR_HEADER = 20
_EXCEL_SEPARATOR_LINE = re.compile(r"sep=.\s*")
_FORMULA = re.compile(r"\s*[-=+@]")
# Where we write no quotes of our own, a spreadsheet would take off those around a formula.
_QUOTED_FORMULA = re.compile(r'[\s"]*[-=+@]')
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    has_quoting: bool = True
    """False for the TSV of corpora, in which a quotation mark is a character like any other."""
    line_ending: str = "\n"
    has_byte_order_mark: bool = False
    is_spaced: bool = False
    """Whether spaces follow each separator, as people type it. They belong to no cell."""

    def as_text(self, cell: str | None) -> str:
        """Returns the cell, after an apostrophe if a spreadsheet would run it as a formula."""
        formula = _FORMULA if self.has_quoting else _QUOTED_FORMULA
        if cell and formula.match(cell) and not _NUMBER.fullmatch(cell):
            return f"'{cell}"
        return cell or ""


class DelimitedTable:
    def __init__(
        self, path: Path, fields: Sequence[str], added: Sequence[str], *, is_tsv: bool
    ) -> None:
        self._path, self._added = path, added
        self._dialect = _find_dialect(path, fields[0], is_tsv)
        _, self._header = next(_records(path, self._dialect))
        self._columns = [_column_of(path, self._header, field) for field in fields]
        check_not_taken(path, added, map(str.strip, self._header))

    def rows(self) -> Iterator[Row]:
        width = len(self._header)
        for line, cells in self._body():
            if any(map(str.strip, cells[width:])):
                problem = (
                    f"it has {len(cells)} cells and the header has {width};"
                    f" put quotes around a cell that holds {self._dialect.separator!r}"
                )
                yield Row(f"line {line}", problem=problem)
            else:
                yield Row(f"line {line}", [cells[column] for column in self._columns])

    def write(self, path: Path, added_cells: Iterator[Cells]) -> None:
        width, as_text = len(self._header), self._dialect.as_text
        with _row_writer(path, self._dialect) as write_row:
            write_row([*self._header, *map(as_text, self._added)])
            for _, cells in self._body():
                surplus = cells[width:] if any(cells[width:]) else []
                write_row([*cells[:width], *map(as_text, next(added_cells)), *surplus])

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the rows under the header, with the empty last cells that some programs omit."""
        for line, cells in islice(_records(self._path, self._dialect), 1, None):
            yield line, cells + [""] * (len(self._header) - len(cells))


def write_new(path: Path, columns: Sequence[str], rows: Iterable[Cells], *, is_tsv: bool) -> None:
    dialect = _Dialect("\t", has_quoting=False) if is_tsv else _Dialect(",")
    with _row_writer(path, dialect) as write_row:
        write_row(list(map(dialect.as_text, columns)))
        for cells in rows:
            write_row(list(map(dialect.as_text, cells)))


@contextmanager
def _row_writer(path: Path, dialect: _Dialect) -> Iterator[Callable[[list[str]], None]]:
    # Before Python 3.13, `csv.writer` leaves a carriage return unquoted unless lines end in one.
    # A spreadsheet may also split at another separator than ours, and so expose a formula.
    special = re.compile(f'[{re.escape(dialect.separator)}"\r\n]|[,;\t]\\s*[-=+@]')

    def spell(cell: str) -> str:
        if not dialect.has_quoting:
            return re.sub("[\t\r\n]", " ", cell)
        return '"' + cell.replace('"', '""') + '"' if special.search(cell) else cell

    def write_row(cells: list[str]) -> None:
        file.write(dialect.separator.join(map(spell, cells)) + dialect.line_ending)

    encoding = "utf-8-sig" if dialect.has_byte_order_mark else "utf-8"
    with path.open("w", encoding=encoding, errors="surrogateescape", newline="") as file:
        yield write_row


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        while line := file.readline(_MAX_ROW_CHARACTERS + 1):
            if len(line) > _MAX_ROW_CHARACTERS:
                raise csv.Error(f"a row may have at most {_MAX_ROW_CHARACTERS:,} characters")
            yield line


def _records(path: Path, dialect: _Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yields the first line and the cells of each row that is not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW_CHARACTERS))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if dialect.has_quoting else csv.QUOTE_NONE
    reader = csv.reader(
        _lines(path),
        delimiter=dialect.separator,
        quoting=quoting,
        skipinitialspace=dialect.is_spaced,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            is_hint = line == 1 and _EXCEL_SEPARATOR_LINE.fullmatch(dialect.separator.join(cells))
            if any(map(str.strip, cells)) and not is_hint:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UnityError(
            f"{path}, line {line}: cannot read this row ({error}). A cell that starts with a"
            " quotation mark must end with one, and have those inside it doubled"
        ) from None


def _find_dialect(path: Path, field: str, is_tsv: bool) -> _Dialect:
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        first_line = file.readline(MAX_LINE_CHARACTERS)
    if problem := line_problem(first_line):
        raise UnityError(f"{path}, line 1: {problem}")
    separator = _find_separator(path, field, "\t" if is_tsv else ",")
    _, header = next(_records(path, _Dialect(separator)))
    dialect = _Dialect(
        separator,
        is_spaced=len(header) > 1 and all(name.startswith(" ") for name in header[1:]),
        line_ending="\r\n" if first_line.endswith("\r\n") else "\n",
        has_byte_order_mark=first_line.startswith("\ufeff"),
    )
    if is_tsv and dialect.separator == "\t":
        return replace(dialect, has_quoting=_uses_quoting(path))
    return dialect


def _find_separator(path: Path, field: str, usual: str) -> str:
    """Returns the separator with which the header has a column named `field`."""
    starts = {each: _first_records(path, each) for each in dict.fromkeys(usual + _SEPARATORS)}
    headers = {separator: rows[0][1] for separator, rows in starts.items() if rows}
    for separator, header in headers.items():
        if _matching_columns(header, field):
            return separator
    for rows in starts.values():
        for line, cells in rows:
            if _matching_columns(cells, field):
                raise UnityError(
                    f"{path}: the header seems to be on line {line}; remove the lines above it"
                )
    widest_header = max([[], *headers.values()], key=len)
    raise missing_field_error(path, field, widest_header)


def _first_records(path: Path, separator: str) -> list[tuple[int, list[str]]]:
    records, dialect = [], _Dialect(separator, is_spaced=True)
    with suppress(UnityError):  # Quotes do not parse with the wrong separator.
        for record in islice(_records(path, dialect), _ROWS_SEARCHED_FOR_HEADER):
            records.append(record)
    return records


def _uses_quoting(path: Path) -> bool:
    """Returns whether a TSV file quotes cells, as spreadsheets do and corpora do not."""
    plain = _Dialect("\t", has_quoting=False)
    _, header = next(_records(path, plain))
    has_signs = any(name.startswith('"') for name in header)
    num_lines, widths = 0, set()
    for _, cells in _records(path, plain):
        num_lines += 1
        widths.add(len(cells))
        has_signs = has_signs or any(map(_looks_quoted, cells))
    if not has_signs:
        return False
    try:
        num_rows = sum(1 for _ in _records(path, _Dialect("\t")))
    except UnityError:
        return False
    # Two stray quotes on different lines parse too, but each of those lines is a whole row.
    joins_whole_rows = num_rows < num_lines and widths == {len(header)}
    return not joins_whole_rows


def _looks_quoted(cell: str) -> bool:
    """Returns whether a cell opens a quote, and then doubles one or leaves it open."""
    return cell.startswith('"') and ('""' in cell or cell.count('"') == 1)


def _matching_columns(header: Sequence[str], field: str) -> list[int]:
    """Returns the columns of this name or, if there are none, those that differ only in case."""
    names = [name.strip() for name in header]
    exact = [index for index, name in enumerate(names) if name == field]
    return exact or [index for index, name in enumerate(names) if name.lower() == field.lower()]


def _column_of(path: Path, header: Sequence[str], field: str) -> int:
    columns = _matching_columns(header, field)
    if not columns:
        raise missing_field_error(path, field, header)
    if len(columns) > 1:
        raise UnityError(f"{path} has {len(columns)} columns named {field!r}; rename all but one")
    return columns[0]
