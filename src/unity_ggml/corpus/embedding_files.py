"""Writes embeddings as they come, to NumPy's format or to Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.output import atomic_output
from unity_ggml.formats.tensor import Floats

SUFFIXES = (".npy", ".parquet")
_ROW_GROUP_BYTES = 32 << 20

Add = Callable[[str, Floats], None]
"""Takes an input's text or name, and its vector or its frames."""


@contextmanager
def embedding_output(path: Path, inputs: InputFiles, dim: int, is_pooled: bool) -> Iterator[Add]:
    """Yields a function that adds an embedding. The file appears only if the block succeeds."""
    with atomic_output(path, inputs) as partial, partial.open("wb") as file:
        if path.suffix.lower() == ".npy":
            writer = _npy_rows(file, dim)
        else:
            writer = _parquet_rows(file, dim, is_pooled)
        with writer as add:
            yield add


@contextmanager
def _npy_rows(file: IO[bytes], dim: int) -> Iterator[Add]:
    def write_header(num_rows: int) -> None:
        # NumPy pads it, so that its size does not depend on the number of rows.
        header = {"descr": "<f4", "fortran_order": False, "shape": (num_rows, dim)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    def add(_name: str, values: Floats) -> None:
        nonlocal num_rows
        file.write(values.astype("<f4").tobytes())
        num_rows += values.size // dim

    num_rows = 0
    write_header(num_rows)
    yield add
    write_header(num_rows)


@contextmanager
def _parquet_rows(file: IO[bytes], dim: int, is_pooled: bool) -> Iterator[Add]:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    vector = pa.list_(pa.float32(), dim)
    embedding = vector if is_pooled else pa.list_(vector)
    schema = pa.schema([("input", pa.string()), ("embedding", embedding)])
    names: list[str] = []
    arrays: list[Floats] = []
    held_bytes = 0

    def write_row_group(writer: Any) -> None:
        column = pa.FixedSizeListArray.from_arrays(np.concatenate(arrays, axis=None), dim)
        if not is_pooled:
            offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int32)
            column = pa.ListArray.from_arrays(offsets, column)
        writer.write_table(pa.table([names, column], schema=schema))
        names.clear()
        arrays.clear()

    def add(name: str, values: Floats) -> None:
        nonlocal held_bytes
        names.append(name)
        arrays.append(values)
        held_bytes += len(name) + values.nbytes
        if held_bytes >= _ROW_GROUP_BYTES:
            write_row_group(writer)
            held_bytes = 0

    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        yield add
        if arrays:
            write_row_group(writer)
