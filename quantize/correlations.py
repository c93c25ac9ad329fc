"""Packs a matrix of correlations into well under a byte for each pair of inputs.

Most of a matrix comes from a few directions that all its inputs share. These are stored apart, as
a thin factor. What is left is small, and so takes few bits once it is rounded and compressed.
"""

from __future__ import annotations

import math
import zlib
from typing import NamedTuple

import numpy as np

from unity_ggml.formats.tensor import Floats

_INPUTS_PER_DIRECTION = 32
_FACTOR_UNIT = 127
_LARGEST_STEP = 1 / 512
_OUTLIER = -128


class Packed(NamedTuple):
    """A packed matrix of correlations, whose fields `statistics.py` describes."""

    step: float
    factor: bytes
    residuals: bytes
    outliers: bytes


def doubt(size: int, count: int) -> float:
    """Returns the share by which rounding shrinks the correlations from `count` rows of inputs.

    Correlations from few rows are partly chance, and other data will not have them.
    """
    return 0.02 + 0.2 * size / (size + count)


def pack(correlations: Floats, count: int) -> Packed:
    """Returns a form of `correlations` that is still positive definite once shrunk by `doubt`."""
    size = len(correlations)
    factor = _shared_directions(correlations)
    residuals = _upper_triangle(correlations) - _upper_triangle(_product(factor))
    # Rounding up or down at random makes the errors independent. They then move no eigenvalue by
    # more than the step times the root of the size. Errors of plain rounding could all add up.
    step = min(_LARGEST_STEP, 0.9 * doubt(size, count) / math.sqrt(size))
    residuals /= np.float32(step)
    residuals += np.random.default_rng(0).random(len(residuals), np.float32)
    levels = np.floor(residuals, out=residuals).astype("<i2")
    is_outlier = np.abs(levels) >= -_OUTLIER
    small_levels = levels.astype(np.int8)
    small_levels[is_outlier] = _OUTLIER
    # Nothing repeats here, and a search for repeats would take most of the time.
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    compressed = compressor.compress(small_levels.data) + compressor.flush()
    return Packed(step, factor.tobytes(), compressed, levels[is_outlier].tobytes())


def unpack(packed: Packed, size: int) -> Floats:
    """Returns the correlations. Raises `ValueError` or `zlib.error` if `packed` is damaged."""
    if not 0 < packed.step <= 1:
        raise ValueError("the step is out of range")
    factor = np.frombuffer(packed.factor, np.int8).reshape(size, -1)
    # One byte too many is enough to refuse a stream that would fill the memory.
    data = zlib.decompressobj().decompress(packed.residuals, size * (size - 1) // 2 + 1)
    levels = np.frombuffer(data, np.int8).astype(np.int16)
    levels[levels == _OUTLIER] = np.frombuffer(packed.outliers, "<i2")
    correlations = _product(factor)
    correlations += symmetric(levels, size) * np.float32(packed.step)
    np.fill_diagonal(correlations, 1)
    return correlations


def symmetric(upper_triangle: np.ndarray, size: int) -> np.ndarray:
    """Returns the matrix that has these values above its diagonal and below, and zeros on it."""
    if len(upper_triangle) != size * (size - 1) // 2:
        raise ValueError("the triangle has the wrong size")
    half = np.zeros((size, size), upper_triangle.dtype)
    half[~np.tri(size, dtype=bool)] = upper_triangle
    return np.asarray(half + half.T)


def _upper_triangle(matrix: Floats) -> Floats:
    return np.concatenate([row[index + 1 :] for index, row in enumerate(matrix)])


def _shared_directions(correlations: Floats) -> np.ndarray:
    """Returns a thin factor in 8 bits, by Nyström's method from a sample of the columns."""
    basis = np.linalg.qr(correlations[::_INPUTS_PER_DIRECTION].T).Q
    images = correlations @ basis
    variances, directions = np.linalg.eigh(basis.T @ images)
    # A direction that the inputs hardly take would magnify the errors of f32.
    factor = images @ (directions / np.sqrt(np.maximum(variances, 1e-2)))
    return np.asarray(np.rint(factor.clip(-1, 1) * _FACTOR_UNIT), np.int8)


def _product(factor: np.ndarray) -> Floats:
    """Returns the factor times its transpose. Sums of small integers are exact on any machine."""
    values = factor.astype(np.float32)
    product = values @ values.T.copy()  # Without the copy, NumPy mirrors a triangle, slowly.
    product /= np.float32(_FACTOR_UNIT**2)
    return product
