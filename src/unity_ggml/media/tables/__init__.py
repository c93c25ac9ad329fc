"""Reads CSV, TSV, JSON Lines and Parquet a row at a time, and writes them with more columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from unity_ggml.base.inputs import PathLike
from unity_ggml.media.tables import delimited, json_lines, parquet
from unity_ggml.media.tables.rows import Cells, Row, Table
from unity_ggml.packages import require

__all__ = [
    "FIELDS_NEED_A_TABLE",
    "Cells",
    "Row",
    "Table",
    "check_library",
    "open_table",
    "table_format",
    "write_new_table",
]

_FORMATS = {
    ".csv": "CSV",
    ".tsv": "TSV",
    ".jsonl": "JSON Lines",
    ".ndjson": "JSON Lines",
    ".parquet": "Parquet",
}
FIELDS_NEED_A_TABLE = (
    "fields belong to tables: .csv, .tsv, .jsonl and .parquet files; if a spreadsheet saved one"
    " as .txt, rename it to .tsv"
)


def table_format(path: PathLike) -> str | None:
    """Returns the name of the format that the file's suffix stands for, if it is a table's."""
    return _FORMATS.get(Path(path).suffix.lower())


def check_library(format: str | None) -> None:
    """Refuses a format whose library is not installed."""
    if format == "Parquet":
        require("Parquet", "pyarrow")


def open_table(
    path: Path,
    fields: Sequence[str],
    added: Sequence[str],
    encoding: str | None = None,
    format: str | None = None,
) -> Table:
    """Returns a table whose rows give the values of `fields`, and whose copy gains `added`.

    This, or reading its rows, raises `UnityError` if it lacks a field or has one of `added`.
    `format` defaults to the one that the suffix stands for.
    """
    match format or table_format(path):
        case "Parquet":
            check_library("Parquet")
            return parquet.ParquetTable(path, fields, added)
        case "JSON Lines":
            return json_lines.JsonLinesTable(path, fields, added, encoding)
        case name:
            return delimited.DelimitedTable(path, fields, added, encoding, is_tsv=name == "TSV")


def write_new_table(path: Path, format: str, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    """Writes rows of text, in a format that `table_format` names."""
    match format:
        case "Parquet":
            parquet.write_new(path, columns, rows)
        case "JSON Lines":
            json_lines.write_new(path, columns, rows)
        case _:
            delimited.write_new(path, columns, rows, is_tsv=format == "TSV")
