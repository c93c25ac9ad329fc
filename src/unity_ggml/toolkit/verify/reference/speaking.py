"""The layers of v2's text-to-unit model, and the vocoder's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch.nn import functional

from unity_ggml.toolkit.verify.reference.scope import Scope
from unity_ggml.toolkit.verify.reference.values import COARSEST_GPU, Array


def _variance_predictor(m: Scope, x: Array) -> Array:
    x = m("ln1", functional.relu(m("conv1.0", x)))
    return m("proj", m("ln2", functional.relu(m("conv2.0", x))))


def _nar_frontend(m: Scope, characters: Array) -> Array:
    """Runs as if each character lasted for one unit, and the encoder's output were zero."""
    x: Array = m("embed_char", characters) * m.settings["scale"]
    for encoder, weight in ("char", "pos_emb_alpha_char"), ("unit", "pos_emb_alpha"):
        x = x + m.weight(weight) * m(f"{encoder}_pos_encoder", torch.zeros_like(x))
    return x


def _feed_forward_transformer_layer(m: Scope, x: Array) -> Array:
    x = m("self_attn_layer_norm", x + m("self_attn", x))
    update = m("conv1d.conv2", m("conv1d.activation", m("conv1d.conv1", x)))
    return m("conv1d_layer_norm", x + update)


def _vocoder_product(m: Scope, x: Array) -> Array:
    """Returns `m.product(x)`, but unrounded for our kernels, which keep a vocoder's inputs."""
    rounds = m.kernels in ("ggml", COARSEST_GPU)
    return (m if rounds else replace(m, kernels=None)).product(x)


def _dilated_conv1d(m: Scope, x: Array) -> Array:
    dilation = m.settings["dilation"]
    reach = m.settings["kernel_size"] // 2 * dilation
    windows = functional.pad(x, (0, 0, reach, reach)).unfold(1, 2 * reach + 1, 1)[..., ::dilation]
    return _vocoder_product(m, windows.flatten(-2)) + m.weight("bias")


def _conv_transpose1d(m: Scope, x: Array) -> Array:
    size, stride = m.settings["kernel_size"], m.settings["stride"]
    by_tap = torch.unflatten(_vocoder_product(m, x), -1, (size, -1))
    span = (x.shape[1] - 1) * stride + 1
    y = by_tap.new_zeros(len(x), span + size - 1, by_tap.shape[-1])
    for tap in range(size):
        y[:, tap : tap + span : stride] += by_tap[:, :, tap]
    trim = (size - stride) // 2
    return y[:, trim : y.shape[1] - trim] + m.weight("bias")


def _residual_block(m: Scope, x: Array) -> Array:
    slope = m.settings["slope"]
    for first, second in zip(m.each("convs1"), m.each("convs2"), strict=True):
        inner = m(first, functional.leaky_relu(x, slope))
        x = x + m(second, functional.leaky_relu(inner, slope))
    return x


def _hifi_gan(m: Scope, x: Array) -> Array:
    count, blocks = m.settings["blocks_per_stage"], m.each("resblocks")
    x = m("conv_pre", x)
    for stage, upsampler in enumerate(m.each("upsampler")):
        x = m(upsampler, functional.leaky_relu(x, m.settings["slope"]))
        outputs = [m(block, x) for block in blocks[stage * count : (stage + 1) * count]]
        x = torch.stack(outputs).mean(0)
    return torch.tanh(m("conv_post", functional.leaky_relu(x, 0.01)))


KINDS: dict[str, Callable[..., Array]] = {
    "ConvTranspose1d": _conv_transpose1d,
    "DilatedConv1d": _dilated_conv1d,
    "FeedForwardTransformerLayer": _feed_forward_transformer_layer,
    "HifiGan": _hifi_gan,
    "HifiGanResidualBlock": _residual_block,
    "NARDecoderFrontend": _nar_frontend,
    "VariancePredictor": _variance_predictor,
}
