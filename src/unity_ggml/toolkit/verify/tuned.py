"""Checks of a tuned tensor, which is no longer the source's rounded, but must still be near it.

- Its distance from the source's is what the file recorded. A `.bin` records none, and rounding
  again or trimming drops it.
- Each row, norm and bias is within the limits of `quantize/tuned_bounds.py`.
- It has no block of zeros where the source has weights.
- No norm or bias is twice as near to another of the source's as to its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property

import numpy as np

from unity_ggml.formats import Model, Role, Tensor, TensorType
from unity_ggml.formats.tensor import UNKNOWN_DISTANCE, Floats
from unity_ggml.quantize.bounds import BOUNDS
from unity_ggml.quantize.tuned_bounds import Departure, departure
from unity_ggml.toolkit.verify.report import Check

_DISTANCE_TOLERANCE = 0.01
# A vector is taken for another's if it is this many times as near to that one as to its own.
_MIX_UP_FACTOR = 2


def taken_as_tuned(model: Model) -> Model:
    """Returns the model with every trained tensor marked, for a file that could not mark them."""
    computed = (Role.POSITIONS, Role.COUNTER)
    marked = {
        name: replace(tensor, tuned_distance=UNKNOWN_DISTANCE)
        for name, tensor in model.tensors.items()
        if name in model.specs and model.specs[name].role not in computed
    }
    return replace(model, tensors={**model.tensors, **marked})


def was_tuned_since(found: Tensor, source: Tensor) -> bool:
    """Returns whether `found` is tuned, and is not just a copy of a source that is tuned too."""
    if found.tuned_distance is None:
        return False
    # A known distance was measured from a source that was not tuned.
    return source.tuned_distance is None or found.tuned_distance == UNKNOWN_DISTANCE


class TunedChecks:
    """Compares tuned tensors with those of one source."""

    def __init__(self, source: Model, pool: Executor) -> None:
        self._source, self._pool = source, pool
        self._departures: dict[tuple[Tensor, Tensor], Departure] = {}

    def of(self, layer: str, name: str, found: Tensor) -> Iterator[Check]:
        pair = found, self._source.tensor(name)
        if pair not in self._departures:  # A tied table is measured once.
            self._departures[pair] = departure(*pair, self._pool)
        moved = self._departures[pair]
        yield Check(layer, "weights", moved.rows.max(), moved.limit, f"worst row of {name}")
        if moved.zeroed.any():
            row = moved.zeroed.argmax()
            yield Check.mismatch(layer, "weights", f"row {row} of {name} has a block of zeros")
        if len(found.shape) == 1 and (other := self._mistaken_for(found, moved)):
            yield Check.mismatch(layer, "weights", f"{name} looks like the source's {other}")
        if found.tuned_distance is not None and found.tuned_distance != UNKNOWN_DISTANCE:
            yield _check_distance(layer, name, found, found.tuned_distance, moved)

    def _mistaken_for(self, found: Tensor, moved: Departure) -> str | None:
        """Returns the source's vector that `found` is much nearer to than to its own, if any.

        The norms of two layers can be alike enough for each to be within the other's limit.
        """
        values = found.numpy().astype(float)
        distances = {
            name: float(np.linalg.norm(values - other))
            for name, other in self._vectors.items()
            if other.shape == values.shape
        }
        nearest = min(distances, key=distances.__getitem__)
        return nearest if _MIX_UP_FACTOR * distances[nearest] < moved.difference_norm else None

    @cached_property
    def _vectors(self) -> dict[str, Floats]:
        tensors = self._source.tensors
        return {name: each.numpy() for name, each in tensors.items() if len(each.shape) == 1}


def _check_distance(
    layer: str, name: str, found: Tensor, recorded: float, moved: Departure
) -> Check:
    # Tuning may have aimed at a copy of the source in f16.
    f16 = BOUNDS[TensorType.F16]
    underflow = f16.underflow * max(1.0, found.scale) * math.sqrt(found.size)
    from_f16 = f16.row + (underflow / moved.source_norm if moved.source_norm else 0)
    detail = f"{name} is at {moved.distance:.3g} from the source's, and was tuned to {recorded:.3g}"
    limit = _DISTANCE_TOLERANCE * recorded + from_f16
    return Check(layer, "weights", abs(moved.distance - recorded), limit, detail)
