"""Encodes tensors in their planned types as they are read, and measures what that costs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from unity_ggml.formats import Model, Tensor, TensorType, UnityError
from unity_ggml.formats.tensor import Bytes
from unity_ggml.native_loader import encode_rows
from unity_ggml.quantize.centring import can_centre, centred
from unity_ggml.quantize.plan import OUTPUT, Plan
from unity_ggml.quantize.rounding import Rounder, Rounders, searches_scales
from unity_ggml.quantize.statistics import Calibration

_LARGEST_F16 = 65504


class ErrorReport:
    """Rounding errors, which are known once the encoded tensors have been read."""

    def __init__(self) -> None:
        self._squares: defaultdict[str, dict[int, tuple[float, float]]] = defaultdict(dict)

    def record(self, name: str, first_row: int, error_squares: float, value_squares: float) -> None:
        self._squares[name][first_row] = error_squares, value_squares

    def relative_errors(self) -> dict[str, float]:
        """Returns the norm of each rounded tensor's error over the tensor's norm, worst first."""
        errors = {}
        for name, chunks in self._squares.items():
            error = math.fsum(error_squares for error_squares, _ in chunks.values())
            value = math.fsum(value_squares for _, value_squares in chunks.values())
            if error > 0 and value > 0:
                errors[name] = math.sqrt(error / value)
        return dict(sorted(errors.items(), key=lambda item: (-item[1], item[0])))


def encode(
    model: Model,
    plan: Plan,
    report: ErrorReport | None = None,
    calibration: Calibration | None = None,
) -> Model:
    """Returns the model with each tensor in its planned type. Rows are encoded as they are read.

    Reading a tensor raises `UnityError` if its values cannot be stored.
    """
    report = report or ErrorReport()
    rounders = Rounders(calibration) if calibration else None
    if calibration and gains_by_centring(model, plan):
        model = centred(model)
    tensors = {}
    for name, tensor in model.tensors.items():
        target = plan.types[name]
        is_calibrated = calibration and name in calibration and target.is_quantized
        rounder = None
        if rounders and is_calibrated:
            rounder = partial(rounders.get, name, searches_scales(target))
        tensors[name] = _encoded(name, tensor, target, report, rounder)
    return replace(model, tensors=tensors, recipe=plan.recipe, probes=b"")


def gains_by_centring(model: Model, plan: Plan) -> bool:
    """Returns whether the model has a table that is off centre, and is about to be rounded."""
    if not can_centre(model):
        return False
    return plan.types[OUTPUT].is_quantized and plan.types[OUTPUT] is not model.tensor(OUTPUT).type


def _encoded(
    name: str,
    tensor: Tensor,
    target: TensorType,
    report: ErrorReport,
    rounder: Callable[[], Rounder] | None,
) -> Tensor:
    if tensor.type is target and (target.is_integer or target.is_quantized):
        return tensor
    if target not in (tensor.type, TensorType.F32):
        tensor = tensor.altered()

    def read(start: int, stop: int) -> Bytes:
        rows = tensor.floats(start, stop)
        if target is TensorType.F32 and np.isfinite(rows).all():
            return np.ascontiguousarray(rows).view(np.uint8)
        # Values that fit f16 cannot overflow a scale. Any others go on below, to be reported.
        if rounder and np.abs(rows).max() < _LARGEST_F16:
            data, values = rounder().encode(rows, target)
            squares = (float(np.square(x).sum(dtype=np.float64)) for x in (values - rows, rows))
            report.record(name, start, *squares)
            return data
        result = encode_rows(rows, target.value)
        if not math.isfinite(result.largest):
            found = "NaN" if math.isnan(result.largest) else "infinity"
            raise UnityError(f"{name} contains {found}; the weights are damaged")
        if result.overflowed:
            scaled = f" after scaling by {tensor.scale:g}" if tensor.scale != 1 else ""
            scales = " scales" if target.is_quantized else ""
            raise UnityError(
                f"{name} reaches {result.largest:g}{scaled}, which overflows f16{scales}"
                f" (at most {_LARGEST_F16}); this model cannot be stored as {target}"
            )
        report.record(name, start, result.error_squares, result.value_squares)
        return result.data

    return replace(tensor, type=target, read=read, calibrated=tensor.calibrated or bool(rounder))
