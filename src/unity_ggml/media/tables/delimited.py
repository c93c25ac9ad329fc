"""CSV and TSV. A copy keeps the title, separator and line ending of its source."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from unity_ggml.base.errors import UnityError
from unity_ggml.media.tables.header import (
    Record,
    find_header,
    likeliest_header,
    matching_columns,
    may_be_title,
    rival_header,
)
from unity_ggml.media.tables.rows import (
    MAX_ROW_CHARACTERS,
    Cells,
    Row,
    check_not_taken,
    check_row_size,
    missing_field_error,
)
from unity_ggml.text_encodings import needs_mark
from unity_ggml.text_files import MAX_LINE_CHARACTERS, lines_with_endings

_SEPARATORS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 100
_EXCEL_SEPARATOR_LINE = re.compile(r"sep=.\s*")
_SPACED_QUOTES = re.compile(r'^ +"(.*)"$')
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


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str | None
    title: Sequence[str] = ()
    """The lines above the header."""


class _BadQuotes(UnityError):
    pass


class DelimitedTable:
    def __init__(
        self,
        path: Path,
        fields: Sequence[str],
        added: Sequence[str],
        encoding: str | None,
        *,
        is_tsv: bool,
    ) -> None:
        self._added = added
        self._file, self._dialect = _find_layout(_File(path, encoding), fields[0], is_tsv)
        self._header = next(_records(self._file, self._dialect)).cells
        self._columns = [_column_of(path, self._header, field) for field in fields]
        check_not_taken(path, added, map(str.strip, self._header))

    def field_names(self) -> list[str]:
        return [name.strip() for name in self._header]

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
        title = "".join(line for line in self._file.title if not _is_separator_line(line))
        has_title = bool(title.replace(self._dialect.separator, "").replace('"', "").strip())
        with _row_writer(path, self._dialect, title if has_title else "") as write_row:
            write_row([*self._header, *map(as_text, self._added)])
            for _, cells in self._body():
                surplus = cells[width:] if any(cells[width:]) else []
                write_row([*cells[:width], *map(as_text, next(added_cells)), *surplus])

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the rows under the header, with the empty last cells that some programs omit."""
        for line, cells in islice(_records(self._file, self._dialect), 1, None):
            yield line, cells + [""] * (len(self._header) - len(cells))


def write_new(path: Path, columns: Sequence[str], rows: Iterable[Cells], *, is_tsv: bool) -> None:
    dialect = _Dialect("\t", has_quoting=False) if is_tsv else _Dialect(",")
    with _row_writer(path, dialect) as write_row:
        write_row(list(map(dialect.as_text, columns)))
        for cells in rows:
            write_row(list(map(dialect.as_text, cells)))


@contextmanager
def _row_writer(
    path: Path, dialect: _Dialect, title: str = ""
) -> Iterator[Callable[[list[str]], None]]:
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
        file.write(title)
        yield write_row


def _lines(file: _File) -> Iterator[str]:
    """Yields the lines under the title."""
    lines = lines_with_endings(file.path, file.encoding, limit=MAX_ROW_CHARACTERS)
    for number, line in islice(enumerate(lines, 1), len(file.title), None):
        check_row_size(file.path, number, line)
        yield line


def _is_separator_line(line: str) -> bool:
    return bool(_EXCEL_SEPARATOR_LINE.fullmatch(line))


def _parse(lines: Iterable[str], dialect: _Dialect, *, is_strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if dialect.has_quoting else csv.QUOTE_NONE
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quoting=quoting,
        skipinitialspace=dialect.is_spaced,
        strict=is_strict,
    )


def _records(file: _File, dialect: _Dialect) -> Iterator[Record]:
    """Yields the header and each row under it that is not empty."""
    reader = _parse(_lines(file), dialect, is_strict=True)
    first_line = line = len(file.title) + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise _BadQuotes(
            f"{file.path}, line {line}: cannot read this row ({error}). A cell that starts with a"
            " quotation mark must end with one, and have those inside it doubled"
        ) from None


def _find_layout(file: _File, field: str, is_tsv: bool) -> tuple[_File, _Dialect]:
    lines = _first_lines(file)
    separator, header = _find_separator(file.path, lines, field, "\t" if is_tsv else ",")
    file = replace(file, title=lines[: header.line - 1])
    with file.path.open("rb") as stream:
        has_byte_order_mark = needs_mark(stream.read(3), file.encoding)
    names = header.cells
    dialect = _Dialect(
        separator,
        is_spaced=len(names) > 1 and all(name.startswith(" ") for name in names[1:]),
        line_ending="\r\n" if lines[header.line - 1].endswith("\r\n") else "\n",
        has_byte_order_mark=has_byte_order_mark,
    )
    if is_tsv and separator == "\t":
        dialect = replace(dialect, has_quoting=_uses_quoting(file))
    return file, dialect


def _first_lines(file: _File) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(file), _LINES_SEARCHED_FOR_HEADER):
        lines.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            break
    return lines


def _find_separator(path: Path, lines: list[str], field: str, usual: str) -> tuple[str, Record]:
    """Returns the separator with which a column named `field` comes soonest, and that header."""
    starts = {each: _first_records(lines, each) for each in dict.fromkeys(usual + _SEPARATORS)}
    headers = {
        separator: header
        for separator, records in starts.items()
        if (header := find_header(records, field))
    }
    if not headers:
        raise missing_field_error(path, field, likeliest_header(starts.values()))

    def rank(separator: str) -> tuple[bool, int]:
        return may_be_title(headers[separator], field), headers[separator].line

    separator = min(headers, key=rank)
    header = headers[separator]
    if rival := rival_header(starts[separator], header, field):
        raise UnityError(
            f"{missing_field_error(path, field, rival.cells)}. If the header is on line"
            f" {header.line}, put an empty row above it"
        )
    return separator, header


def _first_records(lines: list[str], separator: str) -> list[Record]:
    """Reads leniently, as a title may have any quotes, and the separator may be wrong."""
    lines = ["" if _is_separator_line(line) else line for line in lines[:1]] + lines[1:]
    reader = _parse(lines, _Dialect(separator), is_strict=False)
    records, line = [], 1
    with suppress(csv.Error):
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append(Record(line, [_SPACED_QUOTES.sub(r" \1", cell) for cell in cells]))
            line = reader.line_num + 1
    return records


def _uses_quoting(file: _File) -> bool:
    """Returns whether a TSV file quotes cells, as spreadsheets do and corpora do not."""
    plain = _Dialect("\t", has_quoting=False)
    header = next(_records(file, plain)).cells
    has_signs = any(name.startswith('"') for name in header)
    num_lines, widths = 0, set()
    commas_are_quoted: set[bool] = set()
    for _, cells in _records(file, plain):
        num_lines += 1
        widths.add(len(cells))
        has_signs = has_signs or any(map(_looks_quoted, cells))
        commas_are_quoted.update(cell[0] == cell[-1] == '"' for cell in cells if "," in cell)
    # Excel quotes every cell that has a comma, even between tabs.
    if not has_signs and commas_are_quoted != {True}:
        return False
    try:
        num_rows = sum(1 for _ in _records(file, _Dialect("\t")))
    except _BadQuotes:
        return False
    # Two stray quotes on different lines parse too, but each of those lines is a whole row.
    joins_whole_rows = num_rows < num_lines and widths == {len(header)}
    return not joins_whole_rows


def _looks_quoted(cell: str) -> bool:
    """Returns whether a cell opens a quote, and then doubles one or leaves it open."""
    return cell.startswith('"') and ('""' in cell or cell.count('"') == 1)


def _column_of(path: Path, header: Sequence[str], field: str) -> int:
    columns = matching_columns(header, field)
    if not columns:
        raise missing_field_error(path, field, header)
    if len(columns) > 1:
        raise UnityError(f"{path} has {len(columns)} columns named {field!r}; rename all but one")
    return columns[0]
