"""Weights and activations, with the values that the native kernels give them."""

from __future__ import annotations

import platform

import torch

from unity_ggml.formats import Tensor, TensorType
from unity_ggml.quantize.recipes import TYPES

Array = torch.Tensor

COARSEST_GPU = "gpu"
"""Kernels that round the inputs of a quantized matrix to 8 bits, and all others to f16."""


def read_rows(tensor: Tensor, start: int, stop: int) -> Array:
    """Returns some of a tensor's rows, without any scale that is baked into them."""
    return torch.tensor(tensor.floats(start, stop)) / tensor.scale


def headroom_of(kernels: str | None) -> int:
    """Returns the factor by which these kernels shrink inputs that could overflow f16."""
    return 128 if kernels in ("ggml", COARSEST_GPU) else 1


def round_activations(
    x: Array, weight_type: TensorType, kernels: str | None
) -> tuple[Array, Array | None]:
    """Returns the rounded input and, where ggml keeps each block's sum in f16, that sum's error."""
    # We have kernels for the types that we write, and leave the others to ggml.
    is_ggml = kernels == "ggml" or weight_type not in TYPES.values()
    if weight_type is TensorType.BF16 and kernels in ("ggml", COARSEST_GPU):
        return x.bfloat16().float(), None
    if not kernels or not weight_type.is_quantized:
        return (x.half().float() if kernels == COARSEST_GPU else x), None
    size = 256 if is_ggml and weight_type.block_size == 256 else 32
    blocks = torch.unflatten(x, -1, (-1, size))
    peak = blocks.abs().amax(-1, keepdim=True)
    scale = peak / 127
    if is_ggml and size == 32:
        scaled = (blocks * torch.where(peak > 0, 1 / scale, 0)).double()
        # ggml's plain C rounds a half away from zero, and its vector code for ARM to even.
        is_plain = platform.machine() in ("x86_64", "AMD64")
        levels = (torch.trunc(scaled + 0.5 * scaled.sign()) if is_plain else scaled.round()).float()
    else:
        levels = torch.round(blocks * torch.where(peak > 0, torch.tensor(127.0) / peak, 0))
    rounded = levels * (scale.half().float() if size == 32 else scale)
    if not is_ggml or weight_type not in (TensorType.Q4_1, TensorType.Q5_1):
        return rounded.flatten(-2), None
    stored_sums = (levels.sum(-1) * scale[..., 0]).half().float()
    return rounded.flatten(-2), stored_sums - rounded.sum(-1)
