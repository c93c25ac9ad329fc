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
    """Where a block has its f16 scale and minimum, in bytes from its start."""

    scale_offset: int
    minimum_offset: int | None


def block_format(ggml_type: int) -> BlockFormat | None:
    """Returns None for floats, and for the types that store no level for each weight."""
    found = library().unity_block_format()
    if not library().unity_find_block_format(ggml_type, found):
        return None
    has_minimum = found.minimum_offset >= 0
    return BlockFormat(found.scale_offset, found.minimum_offset if has_minimum else None)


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
    row_bytes = library().unity_row_bytes(ggml_type, row_size)
    data = _dense(data.reshape(len(data), row_bytes), np.uint8)
    rows = np.empty((len(data), row_size), np.float32)
    library().unity_decode_rows(ggml_type, data.ctypes.data, *rows.shape, rows.ctypes.data)
    return rows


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


def _dense(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))
