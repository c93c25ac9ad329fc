"""Matrix products in bf16 where the machine multiplies that faster, and else in f32."""

from __future__ import annotations

import functools

import torch

from unity_ggml.toolkit.verify.reference import Array


@functools.cache
def fast_type(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()  # Older ones lack it.
    return torch.bfloat16 if is_native else torch.float32


def narrowed(x: Array) -> Array:
    return x.to(fast_type(x.device))


def multiply(a: Array, b: Array) -> Array:
    return (narrowed(a) @ narrowed(b)).float()


def add_moments(total: Array | None, x: Array) -> Array:
    """Adds the outer products of the rows of `x` to a total in f32, which may be new."""
    x = narrowed(x)
    return (x.T @ x).float() if total is None else total.add_(x.T @ x)
