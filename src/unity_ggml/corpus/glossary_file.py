"""Reads a glossary: terms and their translations, in columns as a spreadsheet saves them."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.base.inputs import PathLike
from unity_ggml.corpus.glossary_headings import (
    HOW_TO_HEAD,
    Columns,
    headed_columns,
    names_the_source,
)
from unity_ggml.file_kinds import check_not_binary, is_structured, suffix_of
from unity_ggml.text_encodings import Decoder

_log = logging.getLogger(__name__)

MAX_BYTES = 50_000_000
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas"}
_ROWS_SEARCHED_FOR_HEADINGS = 5
# A cell that goes on after a quotation, as in `"Smart" TV`. No spreadsheet writes that.
_TYPED_QUOTE = re.compile(r'(?:^|\t)"[^"\t\n]+" *[^"\s]', re.MULTILINE)

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class _Reading(NamedTuple):
    """The file as one separator splits it."""

    headings: list[str]
    columns: Columns | None
    rows: list[Row]
    """Each has a term and then its translations, unless it is a fault."""

    @property
    def languages(self) -> list[str]:
        return list(self.columns.translations) if self.columns else [""]


def read_glossary(
    path: PathLike,
    warn: Callable[[str], object] = _log.warning,
    *,
    src_lang: str | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Returns a value for the option `glossary`. Raises `UnityError` for a row that is not clear.

    That is each term's translation or, if columns are headed by languages, such a dict for each
    target. The terms are then the column of `src_lang`. Without `src_lang` they are the first, and
    a file of just two languages gives a single dict.
    """
    name = os.fspath(path)
    reading = _read(name, _read_text(name, encoding), src_lang)
    glossaries = {
        language: _glossary(name, reading.rows, column)
        for column, language in enumerate(reading.languages, 1)
    }
    if not any(glossaries.values()):
        raise UnityError(f"{name} has no terms")
    if len(glossaries) > 1 or (src_lang is not None and "" not in glossaries):
        return glossaries
    if "" not in glossaries:
        # It could be an entry, as "cat" and "kat" are the codes of Catalan and Georgian.
        heading = " and ".join(map(repr, reading.headings))
        warn(f"{name}: took {heading} for headings; to keep them, start with source and target")
    return next(iter(glossaries.values()))


def _glossary(name: str, rows: list[Row], column: int) -> dict[str, str]:
    glossary: dict[str, str] = {}
    for number, cells in rows:
        term, translation = cells[0], cells[column]
        if term and translation and glossary.setdefault(term, translation) != translation:
            raise UnityError(
                f"{name}, line {number}: {term!r} has two translations,"
                f" {glossary[term]!r} and {translation!r}"
            )
    return glossary


def _read_text(name: str, encoding: str | None) -> str:
    check_not_binary(name)
    if is_structured(name):
        raise UnityError(f"{name}: a glossary must be CSV or TSV, and not a {suffix_of(name)} file")
    with Path(name).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UnityError(f"{name}: a glossary may have at most {MAX_BYTES // 10**6} MB")
    try:
        return Decoder(encoding, "--glossary-encoding").decode_whole(data)
    except UnityError as error:
        advice = "; --encoding covers the inputs too" if "--glossary-encoding" in str(error) else ""
        raise UnityError(f"{name}, {error}{advice}") from None


def _read(name: str, text: str, src_lang: str | None) -> _Reading:
    """Returns the reading by the separator that makes each row a term and its translations."""
    separators = ["\t"] if "\t" in text else [";", ","]
    first_line = re.split("[\r\n]", text, maxsplit=1)[0].strip(" ")
    if first_line[:-1] == "sep=" and first_line[-1] in _SEPARATORS:  # Excel's way to name it.
        separators, text = [first_line[-1]], text.removeprefix(first_line)
    elif separators == ["\t"] and suffix_of(name) == ".csv":
        separators += [";", ","]

    readings = {each: _by_headings(name, _split(name, text, each), src_lang) for each in separators}
    faults = {separator: _first_fault(reading) for separator, reading in readings.items()}
    fitting = [separator for separator in separators if faults[separator] is None]
    if fitting == [";", ","] and readings[";"].rows:
        raise UnityError(
            f"{name} has two columns by commas and by semicolons alike; save it with tabs"
        )
    if fitting:
        _check_no_headings_were_missed(name, readings[fitting[0]], src_lang)
        return readings[fitting[0]]
    # The reading that gets furthest is the likeliest to be the one that was meant.
    found = [(fault, separator) for separator, fault in faults.items() if fault]
    (number, cells), separator = max(found, key=lambda each: (each[0][0], len(each[0][1])))
    expected = f"{name}, line {number}: expected a term and its translation"
    if len(cells) == 1:
        advice = "; a title needs headings under it, such as source,target" if number == 1 else ""
        raise UnityError(f"{expected}, but found only {cells[0]!r}{advice}")
    message = f"{expected}, but splitting at {_SEPARATORS[separator]} gives {cells[:4]}"
    if len(cells) > 2 and not readings[separator].columns:
        message += (
            "; among more columns, head the two with source and target, or each with its language"
        )
    raise UnityError(message)


def _by_headings(name: str, rows: list[Row], src_lang: str | None) -> _Reading:
    """Keeps the columns that the headings name. Rows of one cell above those are a title."""
    start = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), None)
    if start is None:
        return _Reading([], None, rows)
    number, headings = rows[start]
    with errors_about(f"{name}, line {number}"):
        columns = headed_columns(headings, src_lang)
    if columns is None:
        return _Reading([], None, rows)
    wanted = [columns.term, *columns.translations.values()]
    kept = []
    for number, cells in rows[start + 1 :]:
        if len(cells) > columns.width:
            kept.append((number, [*cells, ""]))  # It is then too wide even if all are wanted.
        elif cells != headings:  # Files that were joined repeat their headings.
            padded = cells + [""] * (columns.width - len(cells))
            kept.append((number, [padded[column] for column in wanted]))
    return _Reading(headings, columns, kept)


def _check_no_headings_were_missed(name: str, reading: _Reading, src_lang: str | None) -> None:
    """Refuses what may be headings among the entries, as its columns may be the other way round."""
    if reading.columns:
        return
    for index, (number, cells) in enumerate(reading.rows[:_ROWS_SEARCHED_FOR_HEADINGS]):
        columns = None
        with suppress(UnityError):  # Other languages than the source make an entry, as "cat,kat".
            columns = headed_columns(cells, src_lang)
        is_headings = columns and (src_lang or "" in columns.translations)
        if is_headings or (index == 0 and names_the_source(cells, src_lang)):
            raise UnityError(
                f"{name}, line {number}: {cells} could be headings or an entry; {HOW_TO_HEAD}"
            )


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


def _first_fault(reading: _Reading) -> Row | None:
    num_languages = len(reading.languages)
    for number, cells in reading.rows:
        # A quotation mark that is never closed takes in the lines after it.
        is_one_line = all(len(cell.splitlines()) <= 1 and "\t" not in cell for cell in cells)
        # Among several languages, a term need not have a translation into each.
        is_complete = all(cells) or num_languages > 1
        if len(cells) != 1 + num_languages or not is_complete or not is_one_line:
            return number, [cell[:40] for cell in cells]
    return None
