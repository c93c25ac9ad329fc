"""Finds the work that someone has done in a translated table, which a new run would replace."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.media.tables import Row, Table, open_table, table_format


def find_lost_work(old: Path, new: Path, source_field: str, added: Sequence[str]) -> str | None:
    """Describes something in the table `old` that `new`, which has its format, would lose.

    Only a text that both have counts, so that the source may gain, lose and change rows.
    """
    format = table_format(old)
    for field in added:
        with suppress(UnityError):  # A file without these fields is no translation of this table.
            # Under a named encoding, the rows that a spreadsheet saved in another one just differ.
            old_table, new_table = (
                open_table(path, [source_field, field], [], "utf-8", format) for path in (old, new)
            )
            names, kept = old_table.field_names(), new_table.field_names()
            appended = names[names.index(field) + 1 :] if field in names else []
            if lost := [name for name in appended if name and name not in kept]:
                return f"the field {lost[0]!r}"
            if place := _first_other_translation(old_table, new_table):
                return f"another translation in {place}"
    return None


def _first_other_translation(old: Table, new: Table) -> str | None:
    import numpy as np  # Slow to import.

    # Hashes take 16 bytes a row, however long the texts are.
    def hashes(rows: Iterator[Row]) -> tuple[array[int], array[int]]:
        texts, pairs = array("q"), array("q")
        for row in rows:
            text, translation = (str(value).strip() for value in row.values)
            texts.append(hash(text))
            pairs.append(hash((text, translation)))
        return texts, pairs

    def translated_rows() -> Iterator[Row]:
        return (row for row in old.rows() if row.values and row.values[1])

    old_texts, old_pairs = hashes(translated_rows())
    new_texts, new_pairs = hashes(row for row in new.rows() if row.values)
    differing = np.flatnonzero(np.isin(old_texts, new_texts) & ~np.isin(old_pairs, new_pairs))
    if differing.size == 0:
        return None
    return next(islice(translated_rows(), int(differing[0]), None)).place
