"""How far rounding may move a weight. The quantizer keeps within this, and `verify` checks it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unity_ggml.formats import TensorType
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
# The first six follow from the grid. The rest search for their scales, and were measured.
BOUNDS = {
    TensorType.F16: Bounds(1e-3, 1e-3, 2**-24),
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
}


def bounds_of(tensor_type: TensorType, calibrated: bool = False) -> Bounds:
    """Returns the bounds for a type.

    With `calibrated`, one weight may move further: calibration sacrifices the weights that matter
    little for the sake of the others.
    """
    plain = BOUNDS.get(tensor_type, EXACT)
    if not calibrated:
        return plain
    return plain._replace(element=min(0.8, 5 * plain.element))


def row_errors(
    found: Floats, expected: Floats, block_size: int, underflow: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each row, the two errors that `Bounds.row` and `Bounds.element` limit."""

    def ratios(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.where(errors == 0, 0, errors / sizes)

    def norms(array: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", array, array, dtype=np.float64) ** 0.5)

    def peaks(array: np.ndarray) -> np.ndarray:
        return np.asarray(array.reshape(len(array), -1, block_size).max(axis=2))

    with np.errstate(all="ignore"):
        error = np.maximum(np.abs(found - expected) - np.float32(underflow), 0)
        by_block = ratios(peaks(error), peaks(np.abs(expected)))
        return ratios(norms(error), norms(expected)), by_block.max(axis=1)
