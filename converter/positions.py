"""The sinusoidal position tables, which most checkpoints do not store."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from unity_ggml.formats import Model, Role, Tensor
from unity_ggml.formats.tensor import Floats


def position_tables(model: Model) -> dict[str, Tensor]:
    """Returns each table of positions that the model declares, by its tensor's name."""
    tables = {}
    for name, layer in model.layers.items():
        for tensor_name, spec in layer.own_tensors(name).items():
            if spec.role is not Role.POSITIONS:
                continue
            if layer.options.get("vaswani_frequencies"):
                tables[tensor_name] = _as_in_marian(*spec.shape)
            elif layer.kind == "SinusoidalPositionEncoder":
                tables[tensor_name] = _absolute(*spec.shape, layer.settings["first_position"])
            else:
                tables[tensor_name] = _relative(*spec.shape)
    return tables


@cache
def _absolute(num_rows: int, dim: int, first_position: int) -> Tensor:
    """Returns a table whose row for each position has its sines, and then its cosines."""

    def rows(start: int, stop: int) -> Floats:
        positions = np.arange(first_position + start, first_position + stop)
        return np.hstack(_waves(positions, np.arange(dim // 2), dim // 2 - 1))

    return Tensor.computed((num_rows, dim), rows)


@cache
def _as_in_marian(num_rows: int, dim: int) -> Tensor:
    """Returns a table as `_absolute` does, whose frequencies stop one step short of 1/10,000.

    transformers computes it in f64 throughout.
    """

    def rows(start: int, stop: int) -> Floats:
        angles = np.arange(start, stop)[:, None] / np.power(10000, np.arange(0, dim, 2) / dim)
        return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)

    return Tensor.computed((num_rows, dim), rows)


def _relative(num_rows: int, dim: int) -> Tensor:
    """Returns a table with a row for each offset, from the largest down to its negative.

    Sines and cosines alternate within a row.
    """

    def rows(start: int, stop: int) -> Floats:
        offsets = num_rows // 2 - np.arange(start, stop)
        waves = np.stack(_waves(offsets, np.arange(0, dim, 2), dim), axis=-1)
        return np.ascontiguousarray(waves.reshape(stop - start, -1)[:, :dim])

    return Tensor.computed((num_rows, dim), rows)


def _waves(positions: np.ndarray, indices: np.ndarray, period: int) -> tuple[Floats, Floats]:
    """Returns the sines and the cosines, with a row for each position.

    Values are rounded to f32 wherever fairseq2 rounds them, since a model is trained on that table.
    The functions themselves run in f64, so that the result does not depend on the CPU.
    """
    exponents = indices.astype(np.float32) * np.float32(-math.log(10000.0)) / np.float32(period)
    frequencies = np.exp(exponents, dtype=np.float64).astype(np.float32)
    angles = np.outer(positions.astype(np.float32), frequencies).astype(np.float64)
    return np.sin(angles).astype(np.float32), np.cos(angles).astype(np.float32)
