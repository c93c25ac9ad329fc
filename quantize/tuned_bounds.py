"""How far tuning may move a tensor. The tuner keeps within this, and `verify` checks it."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from unity_ggml.formats import Tensor, TensorType
from unity_ggml.formats.tensor import UNKNOWN_DISTANCE
from unity_ggml.quantize.bounds import bounds_of, compared_block_size, has_zeroed_block, row_norms

_ROW_ALLOWANCE = 0.2
# A zeroed row is at 1 from the source's, and an unrelated one at about 1.4.
_MAX_ROW_LIMIT = 0.95
_VECTOR_LIMIT = 0.5
# A bias may start near zero. A vector counts as having weights of at least this size.
_MIN_VECTOR_WEIGHT = 0.02


@dataclass(frozen=True)
class Departure:
    """How a tuned tensor differs from its source. A vector is a single row."""

    rows: NDArray[np.float64]
    """The norm of each row's difference, as a share of the source row's norm."""
    limit: float
    """The most that each of `rows` may be."""
    zeroed: NDArray[np.bool_]
    """For each row, whether it has a block of zeros where the source has weights."""
    difference_norm: float
    source_norm: float

    @property
    def outside(self) -> NDArray[np.bool_]:
        """For each row, whether `verify` would fail it."""
        return ~(self.rows <= self.limit) | self.zeroed

    @property
    def distance(self) -> float:
        """The value for `Tensor.tuned_distance`."""
        return self.difference_norm / self.source_norm if self.source_norm else UNKNOWN_DISTANCE


def departure(tuned: Tensor, source: Tensor, pool: Executor | None = None) -> Departure:
    """Measures `tuned` against `source`, a chunk at a time, on the threads of any `pool`."""
    source = source.with_scale(tuned.scale)
    types = {tuned.type, tuned.rounded_to or tuned.type}
    underflow = sum(bounds_of(each).underflow for each in types) * max(1.0, tuned.scale)
    block_size = compared_block_size(tuned)

    def measure(rows: tuple[int, int]) -> tuple[np.ndarray, ...]:
        with np.errstate(all="ignore"):
            found, expected = tuned.floats(*rows), source.floats(*rows)
            difference = np.abs(found - expected)
            beyond_underflow = np.maximum(difference - np.float32(underflow), 0)
            zeroed = has_zeroed_block(found, expected, block_size, underflow)
            return row_norms(difference), row_norms(beyond_underflow), row_norms(expected), zeroed

    chunks = (pool.map if pool else map)(measure, tuned.chunks())
    differences, errors, sizes, zeroed = map(np.concatenate, zip(*chunks, strict=True))
    if len(tuned.shape) == 1:
        limit, min_size = _VECTOR_LIMIT, _MIN_VECTOR_WEIGHT * math.sqrt(tuned.size)
    else:
        limit, min_size = _row_limit(types), 0.0
    with np.errstate(all="ignore"):
        rows = np.where(errors == 0, 0, errors / np.maximum(sizes, min_size))
    norms = float(np.linalg.norm(differences)), float(np.linalg.norm(sizes))
    return Departure(rows, limit, zeroed, *norms)


def marked_as_tuned(tuned: Tensor, source: Tensor) -> Tensor:
    """Returns `tuned` with its distance from `source`, the tensor that tuning aimed at."""
    # `verify` compares with the checkpoint, which is an unknown way from a source like this.
    was_quantized = source.type.is_quantized or (source.rounded_to or source.type).is_quantized
    if was_quantized or source.tuned_distance is not None:
        return replace(tuned, tuned_distance=UNKNOWN_DISTANCE)
    return replace(tuned, tuned_distance=departure(tuned, source).distance)


def _row_limit(types: set[TensorType]) -> float:
    return min(_MAX_ROW_LIMIT, _ROW_ALLOWANCE + sum(bounds_of(each).row for each in types))
