"""Rounds a matrix so that errors cancel along its rows, as in GPTQ, and from one row to another.

The rows that matter most go first. Those that are left then move, so as to make up for the errors
so far in the directions that the rest of the model is sensitive to.
"""

from __future__ import annotations

import numpy as np
import torch

from unity_ggml.formats import Tensor, TensorType
from unity_ggml.formats.tensor import Bytes
from unity_ggml.quantize.correlations import doubt
from unity_ggml.quantize.rounding import Rounder, searches_scales
from unity_ggml.toolkit.tuning.curvature import Curvature
from unity_ggml.toolkit.verify.reference import Array

# The native rounder works on this many rows side by side.
_ROWS_AT_ONCE = 64
_LEAST_STEPS = 12
# An input that was silent in this data may not be in other data, and the output projection's
# tokens that it lacks have inputs that point elsewhere. These are shares of the median square.
_INPUT_FLOOR, _TOKEN_INPUT_FLOOR = 0.02, 1.0
_OUTPUT_DAMPING = 0.3


def round_matrix(tensor: Tensor, curvature: Curvature, target: TensorType) -> Bytes | None:
    """Returns the encoded rows, or None if the curvature is of no use."""
    inputs, outputs = curvature.inputs, curvature.outputs
    if inputs is None or not _is_usable(inputs) or not (outputs is None or _is_usable(outputs)):
        return None
    floor = _TOKEN_INPUT_FLOOR if outputs is None else _INPUT_FLOOR
    hessian = _damped(inputs, doubt(len(inputs), curvature.count), floor)
    rounder = Rounder(hessian.numpy(), searches_scales(target))
    if outputs is None:
        return np.concatenate(
            [rounder.encode(tensor.floats(*r), target)[0] for r in tensor.chunks()]
        )

    weights = torch.from_numpy(tensor.floats().copy())
    outputs = _damped(
        outputs, _OUTPUT_DAMPING + doubt(len(outputs), curvature.count), _OUTPUT_DAMPING
    )
    order = (outputs.diagonal() * weights.square().mean(1)).argsort()
    factor, has_failed = torch.linalg.cholesky_ex(outputs[order][:, order])
    if has_failed:
        return None
    weights, errors = weights[order], torch.zeros_like(weights)
    size = min(_ROWS_AT_ONCE, max(1, len(weights) // _LEAST_STEPS))
    parts = []
    for end in range(len(weights), 0, -size):
        own = slice(max(0, end - size), end)
        feedback = factor[end:, own].T @ errors[end:]
        aims = weights[own] + torch.linalg.solve_triangular(
            factor[own, own].T, feedback, upper=True
        )
        data, values = rounder.encode(aims.numpy(), target)
        errors[own] = weights[own] - torch.from_numpy(values)
        parts.append(data)
    return np.concatenate(parts[::-1]).take(order.argsort().tolist(), axis=0)


def _is_usable(moments: Array) -> bool:
    return bool(moments.diagonal().isfinite().all() and moments.diagonal().max() > 0)


def _damped(moments: Array, share: float, floor: float) -> Array:
    """Returns the moments on the CPU, with a mean square of 1 before their diagonal is raised."""
    result = moments.cpu() / float(moments.diagonal().mean())
    squares = result.diagonal()
    squares.add_(share * squares + floor * squares.median().clamp(min=1e-3))
    return result
