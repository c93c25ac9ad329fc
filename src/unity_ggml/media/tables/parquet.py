"""Parquet, through pyarrow, which is slow to load and so is imported on use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from unity_ggml.base.batches import batched
from unity_ggml.base.errors import UnityError
from unity_ggml.media.tables.rows import (
    Cells,
    Row,
    check_not_taken,
    missing_field_error,
    nested_value,
)

# A row may hold a picture or a recording, and its size shows only once it is read: the file's own
# figures are of values that a dictionary may have shrunk.
_ROWS_READ_AT_ONCE = 32
_BATCH_ROWS, _BATCH_BYTES = 1024, 4 << 20
_GROUP_ROWS, _GROUP_BYTES = 32_768, 32 << 20
_READ_BYTES = 1 << 20


class ParquetTable:
    def __init__(self, path: Path, fields: Sequence[str], added: Sequence[str]) -> None:
        self._path, self._fields, self._added = path, fields, added
        with self._open() as file:
            self._schema = file.schema_arrow
        names = list(_field_names(self._schema))
        for field in fields:
            if field not in names:
                raise missing_field_error(path, field, names)
        check_not_taken(path, added, self._schema.names)

    def field_names(self) -> list[str]:
        return list(self._schema.names)

    def rows(self) -> Iterator[Row]:
        number = 0
        for batch in self._batches(list(dict.fromkeys(self._fields))):
            try:
                records = batch.to_pylist()
            except UnicodeDecodeError:
                raise UnityError(f"{self._path}: text after row {number} is not UTF-8") from None
            for record in records:
                number += 1
                yield Row(f"row {number}", [nested_value(record, field) for field in self._fields])

    def write(self, path: Path, added_cells: Iterator[Cells]) -> None:
        import pyarrow as pa

        schema = self._schema
        for name in self._added:
            schema = schema.append(pa.field(name, pa.string()))

        def extended(batch: Any) -> Any:
            added = _text_columns(list(islice(added_cells, batch.num_rows)))
            return pa.RecordBatch.from_arrays([*batch.columns, *added], schema=schema)

        _write_batches(path, schema, map(extended, self._batches(None)))

    def _batches(self, columns: list[str] | None) -> Iterator[Any]:
        import pyarrow as pa

        with self._open() as file:
            # One reader for the whole file would keep buffers of each group that it has passed.
            for group in range(file.num_row_groups):
                pieces = file.iter_batches(_ROWS_READ_AT_ONCE, [group], columns, use_threads=False)
                for batch in batched(pieces, _BATCH_ROWS, _BATCH_BYTES, _num_bytes, len):
                    yield from pa.Table.from_batches(batch).combine_chunks().to_batches()

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._path.open("rb") as stream:
            try:
                yield pq.ParquetFile(stream, buffer_size=_READ_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise UnityError(f"{self._path}: cannot read it as Parquet: {error}") from None


def write_new(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    import pyarrow as pa

    schema = pa.schema([(name, pa.string()) for name in columns])

    def size_of(row: Cells) -> int:
        return sum(len(cell or "") for cell in row)

    columns_of_batches = map(_text_columns, batched(rows, _BATCH_ROWS, _BATCH_BYTES, size_of))
    batches = (pa.RecordBatch.from_arrays(each, schema=schema) for each in columns_of_batches)
    _write_batches(path, schema, batches)


def _field_names(fields: Iterable[Any]) -> Iterator[str]:
    """Yields the name of each field, with those inside a structure as `outer.inner`."""
    import pyarrow as pa

    for field in fields:
        if pa.types.is_struct(field.type):
            yield from (f"{field.name}.{inner}" for inner in _field_names(field.type))
        else:
            yield field.name


def _text_columns(rows: Sequence[Cells]) -> list[Any]:
    import pyarrow as pa

    return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]


def _write_batches(path: Path, schema: Any, batches: Iterable[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("wb") as stream, pq.ParquetWriter(stream, schema) as writer:
        for group in batched(batches, _GROUP_ROWS, _GROUP_BYTES, _num_bytes, len):
            writer.write_table(pa.Table.from_batches(group))
            group.clear()  # Or it would be held while the next one is gathered.


def _num_bytes(batch: Any) -> int:
    return int(batch.nbytes)
