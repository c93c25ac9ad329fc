"""Reads a glossary: two columns, a term and its translation, as a spreadsheet saves them."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import find_language

_log = logging.getLogger(__name__)

MAX_BYTES = 50_000_000
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas"}
# If the first row has one of each, they tell which two columns to read.
_TERM_HEADINGS = {"source", "src", "term", "source term"}
_TRANSLATION_HEADINGS = {"target", "tgt", "translation", "target term"}
# A cell that goes on after a quotation, as in `"Smart" TV`. No spreadsheet writes that.
_TYPED_QUOTE = re.compile(r'(?:^|\t)"[^"\t\n]+" *[^"\s]', re.MULTILINE)

Row = tuple[int, list[str]]
"""A line's number and its cells."""


def read_glossary(
    path: str | os.PathLike[str], warn: Callable[[str], object] = _log.warning
) -> dict[str, str]:
    """Returns each term's translation. Raises `UnityError` for a row that is not clear."""
    name = os.fspath(path)
    rows = _rows(name, _read_text(name))
    if rows and _headed_columns(rows[0][1]):
        del rows[0]
    elif rows and _names_two_languages(rows[0][1]):
        # It could be an entry, as "cat" and "kat" are the codes of Catalan and Georgian.
        heading = " and ".join(map(repr, rows.pop(0)[1]))
        warn(f"{name}: took {heading} for headings; to keep them, start with source and target")
    if not rows:
        raise UnityError(f"{name} has no terms")
    glossary: dict[str, str] = {}
    for number, (term, translation) in rows:
        if glossary.setdefault(term, translation) != translation:
            raise UnityError(
                f"{name}, line {number}: {term!r} has two translations,"
                f" {glossary[term]!r} and {translation!r}"
            )
    return glossary


def _headed_columns(cells: list[str]) -> list[int] | None:
    """Returns where the terms and their translations are, if this row has their headings."""
    terms, translations = (
        [column for column, cell in enumerate(cells) if cell.lower() in headings]
        for headings in (_TERM_HEADINGS, _TRANSLATION_HEADINGS)
    )
    return terms + translations if len(terms) == len(translations) == 1 else None


def _without_other_columns(rows: list[Row]) -> list[Row]:
    """Returns the two columns that the headings name. A row of another shape stays, as a fault."""
    columns = _headed_columns(rows[0][1]) if rows else None
    if not columns:
        return rows
    width = len(rows[0][1])
    kept = []
    for number, cells in rows:
        fits = max(columns) < len(cells) <= width
        # With an empty cell, a row that does not fit can never pass for a pair.
        kept.append((number, [cells[column] for column in columns] if fits else [*cells, ""]))
    return kept


def _names_two_languages(cells: list[str]) -> bool:
    try:
        return find_language(cells[0]) != find_language(cells[1])
    except NativeError:
        return False


def _read_text(name: str) -> str:
    with Path(name).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UnityError(f"{name}: a glossary may have at most {MAX_BYTES // 10**6} MB")
    text = data.decode("utf-8-sig", errors="replace")
    if "\ufffd" in text or "\0" in text:
        raise UnityError(f"{name} is not UTF-8 text; save it as CSV in UTF-8")
    return text


def _rows(name: str, text: str) -> list[Row]:
    """Returns the rows, by the separator that gives each of them two cells."""
    separators = ["\t"] if "\t" in text else [";", ","]
    first_line = text.partition("\n")[0].strip()
    if first_line[:-1] == "sep=" and first_line[-1] in _SEPARATORS:  # Excel's way to name it.
        separators, text = [first_line[-1]], text.removeprefix(first_line)
    elif separators == ["\t"] and Path(name).suffix.lower() == ".csv":
        separators += [";", ","]

    readings = {each: _without_other_columns(_split(name, text, each)) for each in separators}
    faults = {separator: _first_fault(rows) for separator, rows in readings.items()}
    fitting = [separator for separator in separators if faults[separator] is None]
    if fitting == [";", ","] and readings[";"]:
        raise UnityError(
            f"{name} has two columns by commas and by semicolons alike; save it with tabs"
        )
    if fitting:
        return readings[fitting[0]]
    # The reading that gets furthest is the likeliest to be the one that was meant.
    found = [(fault, separator) for separator, fault in faults.items() if fault]
    (number, cells), separator = max(found, key=lambda each: (each[0][0], len(each[0][1])))
    expected = f"{name}, line {number}: expected a term and its translation"
    if len(cells) == 1:
        raise UnityError(f"{expected}, but found only {cells[0]!r}")
    message = f"{expected}, but splitting at {_SEPARATORS[separator]} gives {cells[:4]}"
    if len(cells) > 2 and not _headed_columns(readings[separator][0][1]):
        message += "; among more columns, head the two with source and target"
    raise UnityError(message)


def _split(name: str, text: str, separator: str) -> list[Row]:
    """Returns the rows that are not empty, without the empty cells that end them."""
    is_typed = separator == "\t" and _TYPED_QUOTE.search(text)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_typed else csv.QUOTE_MINIMAL,
    )
    rows = []
    number = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise UnityError(f"{name}, line {number}: {error}") from None
    return rows


def _first_fault(rows: list[Row]) -> Row | None:
    for number, cells in rows:
        # A quotation mark that is never closed takes in the lines after it.
        is_one_line = all(len(cell.splitlines()) == 1 for cell in cells)
        if len(cells) != 2 or not all(cells) or not is_one_line:
            return number, [cell[:40] for cell in cells]
    return None
