"""ggml's quantization routines."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unity_ggml.native_loader.library import library
from unity_ggml.native_loader.structures import EncodeStats


class EncodedRows(NamedTuple):
    data: NDArray[np.uint8]
    largest: float
    """The largest magnitude in the input. If it is not finite, `data` is incomplete."""
    error_squares: float
    value_squares: float

    @property
    def overflowed(self) -> bool:
        return not math.isfinite(self.error_squares)


def encode_rows(rows: NDArray[np.float32], ggml_type: int) -> EncodedRows:
    """Releases the GIL, so threads can encode side by side."""
    rows = np.require(rows, np.float32, ("C_CONTIGUOUS", "ALIGNED"))
    num_rows, row_size = rows.shape
    data = np.empty((num_rows, library().unity_row_bytes(ggml_type, row_size)), np.uint8)
    stats = EncodeStats()
    library().unity_encode_rows(
        ggml_type, rows.ctypes.data, num_rows, row_size, data.ctypes.data, stats
    )
    return EncodedRows(data, stats.largest, stats.error_squares, stats.value_squares)
