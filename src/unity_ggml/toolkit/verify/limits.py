"""How far a native layer's output may be from the reference's.

These are the largest errors that were measured on the CPU, with `unity_tiny` and the published
w2v-BERT 2.0 on 11 s of speech, in f32, f16, q8_0 and q4_1:

    Layer norm, RMS norm                           8e-8
    Embedding, positions, activation, batch norm   7e-8
    Linear, convolution                            3e-5
    Block in f32, f16, quantized                   8e-7, 1.3e-4, 4.7e-3
    Stack in f32, f16                              7e-7, 5.1e-4

In whisper-tiny, base and small, the log-mel features reach 2e-7. Their quantized blocks reach
0.0097, as the reference does not round attention's keys and values. All quantized types share their
limits, because all round activations to 8 bits.

With a GPU's rounding, small models of each architecture used at most 47% of a limit on lavapipe,
which rounds to f16, and 43% on ggml's CPU back end, which rounds to 8 bits as CUDA does. CUDA and
Metal have not been measured.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from unity_ggml.formats import Layer, Model, Role, TensorType
from unity_ggml.toolkit.verify.inputs import STACKS


class Rounding(Enum):
    """What a layer's weights make the runtime do to the inputs of its products."""

    NONE = auto()
    TO_F16 = auto()
    TO_8_BITS = auto()


@dataclass(frozen=True)
class _Limits:
    product: float
    block: float
    stack: float


FEATURES_LIMIT = 1e-5
_NORM_LIMIT = 1e-6
_ELEMENTWISE_LIMIT = 1e-5
# The reference rounds as the CPU does, so in one product only the order of summation differs.
# Inside a block, a last-bit difference can round an activation the other way.
_ON_CPU: Mapping[Rounding, _Limits] = {
    Rounding.NONE: _Limits(product=3e-4, block=1e-4, stack=1e-4),
    Rounding.TO_F16: _Limits(product=3e-4, block=1e-3, stack=3e-3),
    Rounding.TO_8_BITS: _Limits(product=3e-4, block=0.02, stack=1e-4),
}
_GPU_ROUNDINGS_ALLOWED = 5


def is_gpu(kernels: str) -> bool:
    """Returns whether these kernels are a GPU's, or the CPU's stand-in for them, "device"."""
    return kernels in ("cuda", "metal", "vulkan", "device")


def cpu_limit(model: Model, name: str) -> float:
    """Returns the largest relative error that the layer `name` may have on the CPU."""
    return _limit(model.layers[name], _ON_CPU[rounding_in(model, name)])


def gpu_limit(layer: Layer, rounding_error: float) -> float:
    """Returns the largest relative error that a layer may have on a GPU.

    Whether a GPU rounds depends on the shape of each product, which the reference cannot follow.
    So it gets the limit for no rounding, plus a few times `rounding_error`: how far this layer's
    output moves, on this input, if the reference rounds as coarsely as any GPU does.
    """
    allowance = _GPU_ROUNDINGS_ALLOWED * rounding_error if math.isfinite(rounding_error) else 0
    return _limit(layer, _ON_CPU[Rounding.NONE]) + allowance


def _limit(layer: Layer, limits: _Limits) -> float:
    if layer.children:
        return limits.stack if layer.kind in STACKS else limits.block
    if layer.kind in ("Linear", "Conv1d", "DilatedConv1d", "ConvTranspose1d"):
        return limits.product
    return _NORM_LIMIT if layer.kind in ("LayerNorm", "RMSNorm") else _ELEMENTWISE_LIMIT


def rounding_in(model: Model, name: str) -> Rounding:
    """Returns the coarsest rounding that any matrix in the layer `name` causes."""
    types = {
        model.tensor(tensor).type
        for tensor, spec in model.layers[name].tensor_specs(name).items()
        if spec.role in (Role.MATRIX, Role.FEATURE_PROJECTION, Role.CONVOLUTION)
    }
    # On ggml, a matrix in bf16 rounds its inputs to bf16, which has 8 bits of precision.
    if any(each.is_quantized or each is TensorType.BF16 for each in types):
        return Rounding.TO_8_BITS
    return Rounding.TO_F16 if TensorType.F16 in types else Rounding.NONE
