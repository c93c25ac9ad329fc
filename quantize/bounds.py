"""How far rounding may move a weight. The quantizer keeps within this, and `verify` checks it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unity_ggml.formats import Tensor, TensorType
from unity_ggml.formats.tensor import Floats


class Bounds(NamedTuple):
    row: float
    """The limit on the norm of a row's error, as a share of the row's own norm.

    The worst case is a block with one outlier.
    """
    element: float
    """The limit on one weight's error, as a share of the largest magnitude in its block.

    It is a step of the grid, or half of one. It catches a zeroed block in a row that is too long
    for `row` to notice it.
    """
    underflow: float
    """An absolute error that is excused, because f16 values and scales lose precision near 0."""


EXACT = Bounds(0.0, 0.0, 0.0)
_LOOSEST_CALIBRATED = 0.8
# Rounding alone can zero a block whose weights are all within this many of `Bounds.underflow`.
_UNDERFLOWS_IN_ZERO = 5
# The first seven follow from the grid. The rest search for their scales, and were measured.
BOUNDS = {
    TensorType.F16: Bounds(1e-3, 1e-3, 2**-24),
    TensorType.BF16: Bounds(5e-3, 5e-3, 2**-24),  # This allows for an earlier rounding to f16.
    TensorType.Q8_0: Bounds(0.03, 0.005, 2**-17),
    TensorType.Q5_1: Bounds(0.13, 0.035, 2**-19),
    TensorType.Q5_0: Bounds(0.18, 0.064, 2**-20),
    TensorType.Q4_1: Bounds(0.27, 0.07, 2**-20),
    TensorType.Q4_0: Bounds(0.35, 0.127, 2**-21),
    TensorType.IQ4_NL: Bounds(0.4, 0.25, 2**-17),
    TensorType.Q6_K: Bounds(0.1, 0.05, 2**-12),
    TensorType.Q5_K: Bounds(0.25, 0.1, 2**-14),
    TensorType.Q4_K: Bounds(0.35, 0.2, 2**-14),
    TensorType.Q3_K: Bounds(0.5, 0.4, 2**-16),
    TensorType.Q2_K: Bounds(0.9, 0.75, 2**-18),
    TensorType.IQ4_XS: Bounds(0.4, 0.25, 2**-13),
    TensorType.IQ3_S: Bounds(0.55, 0.5, 2**-16),
    # The signs of eight weights must be even, so even the largest may get the wrong one.
    TensorType.IQ3_XXS: Bounds(0.75, 1.3, 2**-16),
    TensorType.IQ2_S: Bounds(0.9, 0.75, 2**-17),
    # Only other programs write these.
    TensorType.MXFP4: Bounds(0.35, 0.26, 2**-24),
    TensorType.NVFP4: Bounds(0.35, 0.26, 2**-7),  # Its scales have eight bits.
    TensorType.IQ2_XS: Bounds(0.9, 1.4, 2**-17),
    TensorType.IQ2_XXS: Bounds(1.1, 1.4, 2**-17),
    TensorType.IQ1_M: Bounds(1.1, 1.3, 2**-17),
    TensorType.IQ1_S: Bounds(1.1, 1.3, 2**-17),
    TensorType.Q2_0: Bounds(1.0, 0.51, 2**-24),
    TensorType.TQ2_0: Bounds(1.0, 0.51, 2**-24),
    TensorType.TQ1_0: Bounds(1.0, 0.51, 2**-24),
    TensorType.Q1_0: Bounds(1.0, 1.0, 2**-24),
}


def bounds_of(tensor_type: TensorType, calibrated: bool = False) -> Bounds:
    """Returns the bounds for a type.

    With `calibrated`, one weight may move further: calibration sacrifices the weights that matter
    little for the sake of the others.
    """
    plain = BOUNDS.get(tensor_type, EXACT)
    if not calibrated or plain.element > _LOOSEST_CALIBRATED:
        return plain
    return plain._replace(element=min(_LOOSEST_CALIBRATED, 5 * plain.element))


def compared_block_size(tensor: Tensor) -> int:
    """Returns how many of a tensor's weights have been rounded together, and at least 32."""
    size = max(32, tensor.type.block_size, (tensor.rounded_to or tensor.type).block_size)
    return tensor.row_size if tensor.row_size % size else size


def row_errors(
    found: Floats, expected: Floats, block_size: int, underflow: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each row, the two errors that `Bounds.row` and `Bounds.element` limit.

    A zeroed block has an infinite error, since the coarsest types allow more than a whole weight.
    """

    def ratios(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.where(errors == 0, 0, errors / sizes)

    with np.errstate(all="ignore"):
        error = np.maximum(np.abs(found - expected) - np.float32(underflow), 0)
        by_block = ratios(_block_peaks(error, block_size), _block_peaks(expected, block_size))
        is_zeroed = has_zeroed_block(found, expected, block_size, underflow)
        element = np.where(is_zeroed, np.inf, by_block.max(axis=1))
        return ratios(row_norms(error), row_norms(expected)), element


def has_zeroed_block(
    found: Floats, expected: Floats, block_size: int, underflow: float
) -> np.ndarray:
    """Returns for each row whether it has a block of zeros where weights are expected."""
    is_zero: np.ndarray = np.logical_not(found.reshape(len(found), -1, block_size).any(axis=2))
    if is_zero.any():
        is_zero &= _block_peaks(expected, block_size) > _UNDERFLOWS_IN_ZERO * underflow
    return np.asarray(is_zero.any(axis=1))


def row_norms(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64) ** 0.5)


def _block_peaks(rows: np.ndarray, block_size: int) -> np.ndarray:
    return np.asarray(np.abs(rows).reshape(len(rows), -1, block_size).max(axis=2))
