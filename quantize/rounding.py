"""Rounds a matrix so that its outputs change least, given the moments of its inputs."""

from __future__ import annotations

import threading

import numpy as np

from unity_ggml.formats import TensorType
from unity_ggml.formats.tensor import Bytes, Floats
from unity_ggml.native_loader import decode_rows, encode_calibrated, encode_rows, factor_moments
from unity_ggml.quantize.bounds import bounds_of, row_errors
from unity_ggml.quantize.correlations import doubt
from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.quantize.statistics import Calibration, Moments

# The types that round eight weights at once, and so can only be rounded by group.
_CODEBOOK_TYPES = (TensorType.IQ3_S, TensorType.IQ3_XXS, TensorType.IQ2_S)
# One order serves every type, as it keeps together the groups of each of these sizes.
_GROUP_SIZES = (8, 16, 32)


def searches_scales(target: TensorType) -> bool:
    return target in (*_CODEBOOK_TYPES, TensorType.Q2_K, TensorType.Q3_K)


def _order_of(importance: Floats, group_sizes: tuple[int, ...]) -> np.ndarray:
    """Returns the columns from the least important, with those of each group kept together."""
    keys: list[np.ndarray] = [importance]
    for size in group_sizes:
        # Ranks, since two groups with equal sums would be mixed.
        ranks = importance.reshape(-1, size).sum(axis=1).argsort(kind="stable").argsort()
        keys.append(ranks.repeat(size))
    return np.lexsort(keys).astype(np.int32)


class Rounder:
    """Chooses scales by each input's importance, and then levels by GPTQ."""

    def __init__(self, hessian: Floats, by_group: bool = False) -> None:
        """`hessian` is the inputs' second moments, damped so as to be positive definite.

        `by_group` rounds one group of columns after another, so that each scale can suit the
        errors so far. It must be what `searches_scales` says for the type.
        """
        self._importance = hessian.diagonal().copy()
        self._order = _order_of(self._importance, _GROUP_SIZES if by_group else ())
        self._factor = hessian[self._order].take(self._order, axis=1)
        factor_moments(self._factor)

    @staticmethod
    def of(moments: Moments, scores_tokens: bool = False, by_group: bool = False) -> Rounder:
        """`scores_tokens` says that the matrix is an output projection."""
        squares, correlations, count, caution = moments
        # An input that was silent in this data may not be in other data. Padding by a share of the
        # median square, and not of the mean, gains little and costs up to 44% in other languages.
        mean = float(squares.mean(dtype=np.float64)) or 1.0
        padding = 0.02 + caution
        if scores_tokens:  # Tokens that this data lacks have inputs that point elsewhere.
            padding += float(np.median(squares)) / mean
        roots = np.sqrt(squares / np.float32(mean))
        hessian = correlations * (roots * np.float32(1 - doubt(len(squares), count) - caution))
        hessian *= roots[:, None]
        np.fill_diagonal(hessian, squares / np.float32(mean) + np.float32(padding))
        return Rounder(hessian, by_group)

    def encode(self, rows: Floats, target: TensorType) -> tuple[Bytes, Floats]:
        """Returns the encoded rows, and the values that they decode to.

        A row that calibration would take out of its bounds is rounded plainly instead.
        """
        data = encode_calibrated(rows, target.value, self._importance, self._factor, self._order)
        values = decode_rows(data, target.value, rows.shape[1])
        bounds = bounds_of(target, calibrated=True)
        row, element = row_errors(values, rows, target.block_size, bounds.underflow)
        stray = ~((row <= bounds.row) & (element <= bounds.element))  # A NaN is stray too.
        if stray.any():
            data[stray] = encode_rows(rows[stray], target.value).data
            values[stray] = decode_rows(data[stray], target.value, rows.shape[1])
        return data, values


class Rounders:
    """Makes each `Rounder` once for the threads that want it, and keeps only the last two."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self._recent: dict[tuple[str, bool], Rounder] = {}
        self._lock = threading.Lock()

    def get(self, name: str, by_group: bool) -> Rounder:
        key = self.calibration.inputs_of(name), by_group
        with self._lock:
            if key not in self._recent:
                if len(self._recent) == 2:
                    oldest = next(iter(self._recent))
                    del self._recent[oldest]
                self._recent[key] = Rounder.of(
                    self.calibration.moments(name), name == OUTPUT, by_group
                )
            return self._recent[key]
