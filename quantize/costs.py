"""Estimates the loss that each tensor would add in each type, by rounding a few of its rows."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from unity_ggml.base.cores import available_cores
from unity_ggml.formats import Model, Tensor, TensorType
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import decode_rows, encode_rows
from unity_ggml.quantize.centring import can_centre, centre_of
from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.quantize.rounding import Rounder, searches_scales
from unity_ggml.quantize.statistics import Calibration

_SAMPLED_ROWS = 32
# A tensor that looks harmless on little data may not be, so each costs this share of the usual too.
_FLOOR = 0.2
_LARGEST_WEIGHT = 3e4  # Damaged weights are reported when they are encoded.

Sensitivity = Floats
"""A matrix S for a tensor. Errors add a loss of the mean of `|S e|^2`, over each row's error e.

That error is relative to the length of its row. S knows which directions matter, and so how much
calibrated rounding gains by moving errors into others.
"""
Choices = Mapping[str, Sequence[TensorType]]
Costs = Mapping[TensorType, float]


def estimate_costs(
    model: Model,
    choices: Choices,
    measured: Mapping[str, Sensitivity],
    calibration: Calibration | None,
    threads: int | None,
) -> dict[str, Costs]:
    """A tensor that was not measured is taken to be as sensitive as the median weight."""
    sizes = {name: model.tensor(name).size for name in choices}
    known = [name for name in choices if name in measured]
    densities = [_squares(measured[name].T) / sizes[name] for name in known]
    typical = statistics.median(densities or [1.0])

    def own_costs(name: str) -> Costs:
        errors = _sampled_errors(model, name, choices[name], calibration)
        if name in measured:
            return {each: _squares(rows @ measured[name].T) for each, rows in errors.items()}
        return {each: typical * sizes[name] * _squares(rows) for each, rows in errors.items()}

    with ThreadPoolExecutor(min(4, threads or available_cores())) as pool:
        costs = dict(zip(choices, pool.map(own_costs, choices), strict=True))

    @cache
    def floor(tensor_type: TensorType) -> float:
        usual = [costs[n][tensor_type] / sizes[n] for n in known if tensor_type in costs[n]]
        return _FLOOR * statistics.median(usual or [0.0])

    return {
        name: {each: cost + floor(each) * sizes[name] for each, cost in own.items()}
        for name, own in costs.items()
    }


def _squares(rows: Floats) -> float:
    """Returns the mean squared length of the rows."""
    return float(np.square(rows, dtype=np.float64).sum() / len(rows))


def _sampled_errors(
    model: Model, name: str, types: Sequence[TensorType], calibration: Calibration | None
) -> dict[TensorType, Floats]:
    """Returns the errors that a few rows would be written with, each over the row's length."""
    rows = _sampled_rows(model.tensor(name))
    lengths = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
    if calibration and name == OUTPUT and can_centre(model):
        rows -= centre_of(model)

    @cache
    def rounder(by_group: bool) -> Rounder:
        assert calibration
        return Rounder.of(calibration.moments(name), name == OUTPUT, by_group)

    def rounded(target: TensorType) -> Floats:
        if calibration and name in calibration and target.is_quantized:
            return rounder(searches_scales(target)).encode(rows, target)[1]
        return decode_rows(encode_rows(rows, target.value).data, target.value, rows.shape[1])

    return {each: (rounded(each) - rows) / lengths for each in types}


def _sampled_rows(tensor: Tensor) -> Floats:
    picks = np.linspace(0, tensor.num_rows - 1, _SAMPLED_ROWS + 2)[1:-1].astype(int)
    rows: Floats = np.concatenate([tensor.floats(i, i + 1) for i in picks])
    return np.asarray(np.nan_to_num(rows).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT))
