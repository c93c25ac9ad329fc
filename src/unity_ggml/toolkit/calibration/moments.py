"""Adds up the outer products of the inputs that each matrix sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from unity_ggml.formats.tensor import Floats

# Inputs are multiplied this many at a time, because NumPy mirrors a triangle after each product,
# which for a wide matrix takes as long as a thousand rows.
_PENDING_ROWS = 8192


class MomentSums:
    """The sums for one block. Matrices that take the same input share one sum."""

    def __init__(self) -> None:
        # Each of these is by the name of the first matrix that takes an input.
        self._matrices: dict[str, list[str]] = {}
        self._pending: dict[str, list[Floats]] = {}
        self._sums: dict[str, Floats] = {}
        self._counts: dict[str, int] = {}

    def add(self, inputs: Mapping[str, Floats]) -> None:
        """Takes the rows that each matrix was multiplied with in one example."""
        if not self._matrices:  # The first example shows which matrices share their input.
            for name, rows in inputs.items():
                first = next(
                    other for other in inputs if np.array_equal(inputs[other], rows, equal_nan=True)
                )
                self._matrices.setdefault(first, []).append(name)
        for name in self._matrices:
            self._pending.setdefault(name, []).append(inputs[name])
            self._counts[name] = self._counts.get(name, 0) + len(inputs[name])
            if sum(map(len, self._pending[name])) >= _PENDING_ROWS:
                self._flush(name)

    def results(self) -> Iterator[tuple[list[str], Floats, int]]:
        """Yields for each input the matrices that take it, its sum, and its number of rows."""
        for name, matrices in self._matrices.items():
            self._flush(name)
            yield matrices, self._sums.pop(name), self._counts[name]

    def _flush(self, name: str) -> None:
        if pending := self._pending.pop(name, None):
            rows = np.concatenate(pending)
            products = rows.T @ rows
            if name in self._sums:
                products += self._sums[name]
            self._sums[name] = products
