"""Tells from a glossary's headings which column has the terms, and which have translations."""

from __future__ import annotations

import re
from typing import NamedTuple

from unity_ggml.base.errors import UnityError
from unity_ggml.native_loader.languages import are_same_language, full_code_of

_TERM_HEADINGS = {"source", "src", "term", "source term"}
_TRANSLATION_HEADINGS = {"target", "tgt", "translation", "target term"}
# Above a first column, these number the rows, and do not mean Indonesian and Norwegian.
_NUMBER_HEADINGS = {"id", "no"}
_REGION = re.compile(r" \([^()]*\)$")
HOW_TO_HEAD = "start the file with a row of headings, such as source,target or en,de"


class Columns(NamedTuple):
    term: int
    translations: dict[str, int]
    """By language. The key is empty if the heading does not name one."""
    width: int


def headed_columns(cells: list[str], src_lang: str | None) -> Columns | None:
    """Returns what a row says of the columns, or None if it is not a row of headings.

    Without `src_lang`, the first language is that of the terms.
    """
    terms, translations = (
        [column for column, cell in enumerate(cells) if cell.lower() in headings]
        for headings in (_TERM_HEADINGS, _TRANSLATION_HEADINGS)
    )
    if len(terms) == len(translations) == 1:
        return Columns(terms[0], {"": translations[0]}, len(cells))
    languages = _language_columns(cells)
    if len(set(languages.values())) + (len(terms) == 1) + (len(translations) == 1) < 2:
        return None
    if len(terms) != 1:
        terms = [column for column, name in languages.items() if _is_source(name, src_lang)]
    if not terms:
        raise UnityError(
            f"its columns seem to be in {', '.join(languages.values())}, but the text is in"
            f" {src_lang}; give --from or, if that row is an entry, {HOW_TO_HEAD}"
        )
    languages.pop(terms[0], None)
    targets = {name: column for column, name in languages.items()}
    if len(targets) < len(languages):
        raise UnityError(f"two of its columns have the same language: {', '.join(cells)}")
    return Columns(terms[0], targets or {"": translations[0]}, len(cells))


def names_the_source(cells: list[str], src_lang: str | None) -> bool:
    """Returns whether a cell of a row is a name of the language `src_lang`."""
    names = _language_columns(cells).values()
    return src_lang is not None and any(are_same_language(name, src_lang) for name in names)


def _is_source(language: str, src_lang: str | None) -> bool:
    return src_lang is None or are_same_language(language, src_lang)


def _language_columns(cells: list[str]) -> dict[int, str]:
    languages = {}
    for column, cell in enumerate(cells):
        numbers_rows = column == 0 and len(cells) > 2 and cell.lower() in _NUMBER_HEADINGS
        names = [name for name in (cell, _REGION.sub("", cell)) if name and full_code_of(name)]
        if names and not numbers_rows:
            languages[column] = names[0]
    return languages
