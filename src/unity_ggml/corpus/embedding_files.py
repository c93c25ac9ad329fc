"""Writes embeddings as they come, to NumPy's format or to Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from unity_ggml.corpus.batches import Failure
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.output import atomic_output
from unity_ggml.formats.tensor import Floats

SUFFIXES = (".npy", ".parquet")
_ROW_GROUP_BYTES = 32 << 20

Add = Callable[[str, Floats | Failure], None]
"""Takes an input's text or name, and its vector, its frames or its failure."""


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
    num_rows = 0

    def write_header() -> None:
        # NumPy pads it, so that its size does not depend on the number of rows.
        header = {"descr": "<f4", "fortran_order": False, "shape": (num_rows, dim)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    def add(_name: str, result: Floats | Failure) -> None:
        nonlocal num_rows
        values = np.full(dim, np.nan) if isinstance(result, Failure) else result
        file.write(values.astype("<f4").tobytes())
        num_rows += values.size // dim

    write_header()
    yield add
    write_header()


@contextmanager
def _parquet_rows(file: IO[bytes], dim: int, is_pooled: bool) -> Iterator[Add]:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    # Not lists of a fixed size, among which older versions of pyarrow cannot read a null.
    vector = pa.list_(pa.float32())
    embedding = vector if is_pooled else pa.list_(vector)
    schema = pa.schema([("input", pa.string()), ("embedding", embedding), ("error", pa.string())])
    names: list[str] = []
    results: list[Floats | Failure] = []
    held_bytes = 0

    def write_row_group(writer: Any) -> None:
        errors = [each.cause if isinstance(each, Failure) else None for each in results]
        column = _nested_lists(results, dim, is_pooled)
        writer.write_table(pa.table([names, column, errors], schema=schema))
        names.clear()
        results.clear()

    def add(name: str, result: Floats | Failure) -> None:
        nonlocal held_bytes
        names.append(name.encode(errors="replace").decode())  # A bad line may not be UTF-8.
        results.append(result)
        held_bytes += len(name) + (4 * dim if isinstance(result, Failure) else result.nbytes)
        if held_bytes >= _ROW_GROUP_BYTES:
            write_row_group(writer)
            held_bytes = 0

    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        yield add
        if results:
            write_row_group(writer)


def _nested_lists(results: list[Floats | Failure], dim: int, is_pooled: bool) -> Any:
    """Returns an Arrow array with a vector, a list of frames or a null for each result."""
    import pyarrow as pa

    is_null = pa.array([isinstance(each, Failure) for each in results])
    nothing = np.empty(0, np.float32)
    arrays = [nothing if isinstance(each, Failure) else each for each in results]
    values = pa.array(np.concatenate(arrays, axis=None))
    if not is_pooled:
        frame_offsets = np.arange(0, len(values) + 1, dim, dtype=np.int32)
        values = pa.ListArray.from_arrays(frame_offsets, values)
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=is_null)
