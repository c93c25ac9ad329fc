"""Writes embeddings as they come, to NumPy's format or to Parquet."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unity_ggml.base.batches import batched

SUFFIXES = (".npy", ".parquet")
_ROW_GROUP_BYTES = 32 << 20


class Row(NamedTuple):
    input: str
    """The text, or the recording's path."""
    embedding: NDArray[np.float32] | None
    """Its vector or its frames, unless it failed."""
    error: str | None


def write_npy(file: IO[bytes], rows: Iterable[Row], dim: int) -> None:
    def write_header(num_rows: int) -> None:
        # NumPy pads it, so that its size does not depend on the number of rows.
        header = {"descr": "<f4", "fortran_order": False, "shape": (num_rows, dim)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    write_header(0)
    num_values = 0
    for row in rows:
        values = np.full(dim, np.nan) if row.embedding is None else row.embedding
        file.write(values.astype("<f4").tobytes())
        num_values += values.size
    write_header(num_values // dim)


def write_parquet(file: IO[bytes], rows: Iterable[Row], dim: int, is_pooled: bool) -> None:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    def size_of(row: Row) -> int:
        return len(row.input) + (4 * dim if row.embedding is None else row.embedding.nbytes)

    # Not lists of a fixed size, among which older versions of pyarrow cannot read a null.
    vector = pa.list_(pa.float32())
    embedding = vector if is_pooled else pa.list_(vector)
    schema = pa.schema([("input", pa.string()), ("embedding", embedding), ("error", pa.string())])
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for group in batched(rows, sys.maxsize, _ROW_GROUP_BYTES, size_of):
            # A bad line may not be UTF-8.
            inputs = [row.input.encode(errors="replace").decode() for row in group]
            column = _nested_lists([row.embedding for row in group], dim, is_pooled)
            errors = [row.error for row in group]
            writer.write_table(pa.table([inputs, column, errors], schema=schema))


def _nested_lists(embeddings: list[NDArray[np.float32] | None], dim: int, is_pooled: bool) -> Any:
    """Returns an Arrow array with a vector, a list of frames or a null for each embedding."""
    import pyarrow as pa

    is_null = pa.array([each is None for each in embeddings])
    arrays = [np.empty(0, np.float32) if each is None else each for each in embeddings]
    values = pa.array(np.concatenate(arrays, axis=None))
    if not is_pooled:
        frame_offsets = np.arange(0, len(values) + 1, dim, dtype=np.int32)
        values = pa.ListArray.from_arrays(frame_offsets, values)
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=is_null)
