"""The quantization routines. All release the GIL, so threads can run them side by side."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import library

if TYPE_CHECKING:
    from numpy.typing import NDArray


class EncodedRows(NamedTuple):
    data: NDArray[np.uint8]
    largest: float
    """The largest magnitude in the input. If it is not finite, `data` is incomplete."""
    error_squares: float
    value_squares: float

    @property
    def overflowed(self) -> bool:
        return not math.isfinite(self.error_squares)


class BlockFormat(NamedTuple):
    """How a type stores a weight as a level. See `unity_block_format`."""

    bits: int
    group_size: int
    zero: int
    table: tuple[int, ...] | None
    """If there is one, a level's entry takes its place in `(level - zero) * scale + minimum`."""
    scale_offset: int
    minimum_offset: int | None


def block_format(ggml_type: int) -> BlockFormat | None:
    """Returns None for floats, and for the types that store no level for each weight."""
    found = library().unity_block_format()
    if not library().unity_find_block_format(ggml_type, found):
        return None
    return BlockFormat(
        found.bits,
        found.group_size,
        found.zero,
        tuple(found.table) if found.has_table else None,
        found.scale_offset,
        found.minimum_offset if found.minimum_offset >= 0 else None,
    )


def encode_rows(rows: NDArray[np.float32], ggml_type: int) -> EncodedRows:
    rows = _dense(rows, np.float32)
    num_rows, row_size = rows.shape
    data = np.empty((num_rows, library().unity_row_bytes(ggml_type, row_size)), np.uint8)
    stats = library().unity_encode_stats()
    library().unity_encode_rows(
        ggml_type, rows.ctypes.data, num_rows, row_size, data.ctypes.data, stats
    )
    return EncodedRows(data, stats.largest, stats.error_squares, stats.value_squares)


def decode_rows(data: NDArray[np.uint8], ggml_type: int, row_size: int) -> NDArray[np.float32]:
    data = _encoded_rows(data, ggml_type, row_size)
    rows = np.empty((len(data), row_size), np.float32)
    library().unity_decode_rows(ggml_type, data.ctypes.data, *rows.shape, rows.ctypes.data)
    return rows


def read_levels(data: NDArray[np.uint8], ggml_type: int, row_size: int) -> NDArray[np.uint8]:
    """Returns the level of each weight, as a `(rows, row_size)` array."""
    data = _encoded_rows(data, ggml_type, row_size)
    levels = np.empty((len(data), row_size), np.uint8)
    library().unity_read_levels(ggml_type, data.ctypes.data, *levels.shape, levels.ctypes.data)
    return levels


def write_levels(
    data: NDArray[np.uint8], ggml_type: int, levels: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Returns a copy of `data` with other levels under the same scales."""
    levels = _dense(levels.reshape(len(data), levels.shape[1]), np.uint8)
    data = _encoded_rows(data, ggml_type, levels.shape[1]).copy()
    library().unity_write_levels(ggml_type, levels.ctypes.data, *levels.shape, data.ctypes.data)
    return data


def factor_moments(moments: NDArray[np.float32]) -> None:
    """Factors a matrix as L D L', in place. Its diagonal becomes D, and its upper triangle L'."""
    if _dense(moments, np.float32) is not moments or moments.shape != (len(moments),) * 2:
        raise ValueError("the moments must be a contiguous square of f32")
    library().unity_factor_moments(moments.ctypes.data, len(moments))


def encode_calibrated(
    rows: NDArray[np.float32],
    ggml_type: int,
    importance: NDArray[np.float32],
    factor: NDArray[np.float32],
    order: NDArray[np.int32],
) -> NDArray[np.uint8]:
    """Returns the rows rounded so as to compensate for errors. See `unity_encode_calibrated`."""
    rows, size = _dense(rows, np.float32), rows.shape[1]
    data = np.empty((len(rows), library().unity_row_bytes(ggml_type, size)), np.uint8)
    arrays = (
        _dense(importance.reshape(size), np.float32),
        _dense(factor.reshape(size, size), np.float32),
        _dense(order.reshape(size), np.int32),
        data,
    )
    library().unity_encode_calibrated(
        ggml_type, rows.ctypes.data, *rows.shape, *(array.ctypes.data for array in arrays)
    )
    return data


def _encoded_rows(data: NDArray[np.uint8], ggml_type: int, row_size: int) -> NDArray[np.uint8]:
    return _dense(data.reshape(len(data), library().unity_row_bytes(ggml_type, row_size)), np.uint8)


def _dense(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))
