"""The layers in plain PyTorch, reading one weight at a time.

The tests hold this to the outputs of fairseq2 and transformers.
"""

from __future__ import annotations

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from unity_ggml.formats import Layer, Model, Tensor, TensorType
from unity_ggml.formats.layer import RELATIVE_POSITIONS, join

Array = torch.Tensor
Observer = Callable[[str, tuple[Array, ...], Array], None]

COARSEST_GPU = "gpu"
"""Kernels that round the inputs of a quantized matrix to 8 bits, and all others to f16."""


@dataclass(frozen=True)
class Reference:
    """One layer of `model`. Calling it runs a layer inside."""

    model: Model
    name: str = ""
    kernels: str | None = None
    """If set, the input of a product is rounded as the native kernels of this name round it."""
    observer: Observer | None = None
    """Sees the name, inputs and output of each layer that is run."""

    def __call__(self, key: str, *inputs: Array) -> Array:
        inner = self.inner(key)
        output = _KINDS[inner.kind](inner, *inputs)
        if self.observer:
            self.observer(inner.name, inputs, output)
        return output

    def inner(self, key: str) -> Reference:
        return replace(self, name=join(self.name, key))

    def has(self, key: str) -> bool:
        return join(self.name, key) in self.model.layers

    def each(self, key: str) -> list[str]:
        return [join(key, n) for n in self.model.layers[join(self.name, key)].children]

    @property
    def kind(self) -> str:
        return self.model.layers.get(self.name, Layer()).kind

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.model.layers[self.name].settings

    def tensor(self, key: str) -> Tensor:
        return self.model.tensor(join(self.name, key))

    def weight(self, key: str = "weight") -> Array:
        return torch.tensor(self.tensor(key).numpy())

    def product(self, x: Array) -> Array:
        """`x` times this layer's weight matrix."""
        weight = self.tensor("weight")
        x, sum_errors = _round_activations(x, weight.type, self.kernels)
        columns = []
        for start, stop in weight.chunks():
            columns.append(x @ read_rows(weight, start, stop).T)
            if sum_errors is not None:  # A block's minimum is its second f16.
                blocks = weight.read(start, stop).reshape(stop - start, -1, weight.type.block_bytes)
                minimums = blocks[..., 2:4].copy().view(np.float16)[..., 0]
                columns[-1] += sum_errors @ torch.tensor(minimums).float().T
        return torch.cat(columns, -1)


def read_rows(tensor: Tensor, start: int, stop: int) -> Array:
    return torch.tensor(tensor.floats(start, stop)) / tensor.scale


def _round_activations(
    x: Array, weight_type: TensorType, kernels: str | None
) -> tuple[Array, Array | None]:
    """The rounded input and, where ggml stores each block's sum in f16, the error in that."""
    is_ggml = kernels == "ggml"
    if not kernels or not weight_type.is_quantized:
        to_f16 = kernels == COARSEST_GPU or (is_ggml and weight_type is TensorType.F16)
        return (x.half().float() if to_f16 else x), None
    size = weight_type.block_size if is_ggml else 32
    blocks = torch.unflatten(x, -1, (-1, size))
    peak = blocks.abs().amax(-1, keepdim=True)
    scale = peak / 127
    if is_ggml and size == 32:
        scaled = (blocks * torch.where(peak > 0, 1 / scale, 0)).double()
        # Its plain C rounds a half away from zero, and its vector code for ARM to even.
        is_plain = platform.machine() in ("x86_64", "AMD64")
        levels = (torch.trunc(scaled + 0.5 * scaled.sign()) if is_plain else scaled.round()).float()
    else:
        levels = torch.round(blocks * torch.where(peak > 0, torch.tensor(127.0) / peak, 0))
    rounded = levels * (scale.half().float() if size == 32 else scale)
    if not is_ggml or weight_type not in (TensorType.Q4_1, TensorType.Q5_1):
        return rounded.flatten(-2), None
    stored_sums = (levels.sum(-1) * scale[..., 0]).half().float()
    return rounded.flatten(-2), stored_sums - rounded.sum(-1)


def _linear(m: Reference, x: Array) -> Array:
    return m.product(x) + m.weight("bias") if m.settings["bias"] else m.product(x)


def _conv1d(m: Reference, x: Array) -> Array:
    """Takes `(batch, time, channels)`, as the native layer does."""
    s = m.settings
    size = s["kernel_size"]
    padding = ((size - 1) // 2, size // 2) if s["padding"] == "same" else (s["padding"],) * 2
    windows = functional.pad(x, (0, 0, *padding)).unfold(1, size, s["stride"])
    if s["groups"] == 1:
        return _linear(m, windows.flatten(-2))
    y = torch.einsum("btck,ck->btc", windows, m.weight())
    return y + m.weight("bias") if s["bias"] else y


def _layer_norm(m: Reference, x: Array) -> Array:
    weight = m.weight().double()
    bias = m.weight("bias").double() if m.settings.get("bias", True) else None
    return functional.layer_norm(x.double(), weight.shape, weight, bias, m.settings["eps"]).to(
        x.dtype
    )


def _batch_norm(m: Reference, x: Array) -> Array:
    deviation = torch.sqrt(m.weight("running_var") + m.settings["eps"])
    return (x - m.weight("running_mean")) / deviation * m.weight() + m.weight("bias")


def _embedding(m: Reference, tokens: Array) -> Array:
    rows = [read_rows(m.tensor("weight"), token, token + 1) for token in tokens.flatten().tolist()]
    return torch.cat(rows).reshape(*tokens.shape, -1)


def _position_encoder(m: Reference, x: Array) -> Array:
    (table,) = m.model.layers[m.name].own_tensors(m.name)
    return x + read_rows(m.model.tensor(table), 0, x.shape[1])


def _embedding_frontend(m: Reference, tokens: Array) -> Array:
    x: Array = m("embed", tokens) * m.settings["scale"]
    for key in filter(m.has, ("pos_encoder", "layer_norm")):
        x = m(key, x)
    return x


def _feed_forward(m: Reference, x: Array) -> Array:
    return m("output_proj", m("inner_activation", m("inner_proj", x)))


def _relative_encoding(m: Reference, x: Array) -> Array:
    centre, time = m.settings["max_seq_len"] - 1, x.shape[1]
    return read_rows(m.model.tensor(RELATIVE_POSITIONS), centre - time + 1, centre + time)


def _split_heads(x: Array, num_heads: int) -> Array:
    return torch.unflatten(x, -1, (num_heads, -1)).transpose(-3, -2)


def _scores(sdpa: Reference, x: Array, q: Array, k: Array) -> Array:
    """Queries and keys are `(batch, heads, time, head_dim)`."""
    distance = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
    if sdpa.kind == "RelativePositionSDPA":
        r = _split_heads(sdpa("r_proj", sdpa("pos_encoding", x)), q.shape[1])
        content = (q + sdpa.weight("u_bias")[:, None]) @ k.mT
        by_distance = (q + sdpa.weight("v_bias")[:, None]) @ r.mT
        return content + by_distance.gather(-1, (distance + q.shape[2] - 1).expand_as(content))
    content = q @ k.mT
    if sdpa.kind == "ShawRelativePositionSDPA":
        left, right = sdpa.settings["max_left_rel_pos"], sdpa.settings["max_right_rel_pos"]
        by_distance = q @ sdpa.weight("rel_k_embed.weight").T
        content = content + by_distance.gather(
            -1, (distance.clamp(-left, right) + left).expand_as(content)
        )
    return content


def _attention(m: Reference, x: Array, memory: Array | None = None) -> Array:
    source = x if memory is None else memory
    q, k, v = (
        _split_heads(m(key, given), m.settings["num_heads"])
        for key, given in (("q_proj", x), ("k_proj", source), ("v_proj", source))
    )
    scores = _scores(m.inner("sdpa"), x, q, k) * q.shape[-1] ** -0.5
    if m.settings["causal"]:
        scores += torch.full(scores.shape[-2:], -torch.inf).triu(1)
    if chunk_size := m.settings.get("chunk_size"):
        chunks = torch.arange(x.shape[1]) // chunk_size
        back = chunks[:, None] - chunks
        scores[..., (back < 0) | (back > m.settings.get("left_chunks", len(chunks)))] = -torch.inf
    return m("output_proj", (scores.softmax(-1) @ v).transpose(1, 2).flatten(-2))


def _alibi_attention(m: Reference, x: Array) -> Array:
    s, qkv = m.settings, m("qkv_proj", x)
    clipped = qkv.clamp(-s["clip_qkv"], s["clip_qkv"]) if s["clip_qkv"] else qkv
    q, k, v = (_split_heads(each, s["num_heads"]) for each in clipped.chunk(3, -1))
    whole = 1 << s["num_heads"].bit_length() - 1
    steps = [i + 1 if i < whole else i - whole + 0.5 for i in range(s["num_heads"])]
    slopes = torch.tensor([2 ** (-n * s["alibi_bias_max"] / whole) for n in steps], dtype=q.dtype)
    distance = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
    scores = q @ k.mT * q.shape[-1] ** -0.5 + slopes[:, None, None] * distance
    weights = scores.masked_fill(distance > 0, -torch.inf).softmax(-1)
    return m("output_proj", (weights @ v).transpose(1, 2).flatten(-2))


def _transformer_layer(m: Reference, x: Array, *memory: Array) -> Array:
    for key, extra in ("self_attn", ()), ("encoder_decoder_attn", memory), ("ffn", ()):
        if not m.has(key):
            continue
        if m.settings["norm_order"]:
            x = x + m(key, m(f"{key}_layer_norm", x), *extra)
        else:
            x = m(f"{key}_layer_norm", x + m(key, x, *extra))
    return x


def _stack(m: Reference, x: Array, *memory: Array) -> Array:
    for key in m.each("layers"):
        x = m(key, x, *memory)
    return m("layer_norm", x) if m.has("layer_norm") else x


def _stack_frames(m: Reference, frames: Array) -> Array:
    stride = m.settings["stride"]
    time = frames.shape[1] // stride
    return frames[:, : time * stride].reshape(len(frames), time, -1)


def _speech_frontend(m: Reference, frames: Array) -> Array:
    return m("model_dim_proj", m("post_extract_layer_norm", m("feature_extractor", frames)))


def _conformer_convolution(m: Reference, x: Array) -> Array:
    x = functional.glu(m("pointwise_conv1", x))
    if m.settings["causal_depthwise_conv"]:
        x = functional.pad(x, (0, 0, m.inner("depthwise_conv").settings["kernel_size"] - 1, 0))
    x = m("batch_norm" if m.has("batch_norm") else "layer_norm", m("depthwise_conv", x))
    return m("pointwise_conv2", m("depthwise_activation", x))


def _conformer_block(m: Reference, x: Array) -> Array:
    for key, factor in ("ffn1", 0.5), ("self_attn", 1.0), ("conv", 1.0), ("ffn2", 0.5):
        x = x + factor * m(key, m(f"{key}_layer_norm", x))
    return m("layer_norm", x)


def _adaptor_layer(m: Reference, x: Array) -> Array:
    residual, pooled = (
        functional.glu(m(f"{key}_conv", m(f"{key}_layer_norm", x)))
        for key in ("residual", "self_attn")
    )
    x = residual + m("self_attn", pooled)
    return x + m("ffn", m("ffn_layer_norm", x))


def _speech_encoder(m: Reference, x: Array) -> Array:
    x = m("inner", x)
    if not m.has("adaptor_layers"):
        return x
    if m.has("inner_layer_norm"):
        x = m("inner_layer_norm", x)
    x = x + 0.5 * m("proj2", m("activation", m("proj1", x)))
    for key in m.each("adaptor_layers"):
        x = m(key, x)
    return m("layer_norm", x)


def _variance_predictor(m: Reference, x: Array) -> Array:
    x = m("ln1", functional.relu(m("conv1.0", x)))
    return m("proj", m("ln2", functional.relu(m("conv2.0", x))))


def _nar_frontend(m: Reference, characters: Array) -> Array:
    """As if each character lasted for one unit, and the encoder's output were zero."""
    x: Array = m("embed_char", characters) * m.settings["scale"]
    for encoder, weight in ("char", "pos_emb_alpha_char"), ("unit", "pos_emb_alpha"):
        x = x + m.weight(weight) * m(f"{encoder}_pos_encoder", torch.zeros_like(x))
    return x


def _feed_forward_transformer_layer(m: Reference, x: Array) -> Array:
    x = m("self_attn_layer_norm", x + m("self_attn", x))
    update = m("conv1d.conv2", m("conv1d.activation", m("conv1d.conv1", x)))
    return m("conv1d_layer_norm", x + update)


def _vocoder_product(m: Reference, x: Array) -> Array:
    """Our own kernels do not round a vocoder's inputs, whatever the type of its weights."""
    rounds = m.kernels in ("ggml", COARSEST_GPU)
    return (m if rounds else replace(m, kernels=None)).product(x)


def _dilated_conv1d(m: Reference, x: Array) -> Array:
    dilation = m.settings["dilation"]
    reach = m.settings["kernel_size"] // 2 * dilation
    windows = functional.pad(x, (0, 0, reach, reach)).unfold(1, 2 * reach + 1, 1)[..., ::dilation]
    return _vocoder_product(m, windows.flatten(-2)) + m.weight("bias")


def _conv_transpose1d(m: Reference, x: Array) -> Array:
    size, stride = m.settings["kernel_size"], m.settings["stride"]
    by_tap = torch.unflatten(_vocoder_product(m, x), -1, (size, -1))
    span = (x.shape[1] - 1) * stride + 1
    y = by_tap.new_zeros(len(x), span + size - 1, by_tap.shape[-1])
    for tap in range(size):
        y[:, tap : tap + span : stride] += by_tap[:, :, tap]
    trim = (size - stride) // 2
    return y[:, trim : y.shape[1] - trim] + m.weight("bias")


def _residual_block(m: Reference, x: Array) -> Array:
    slope = m.settings["slope"]
    for first, second in zip(m.each("convs1"), m.each("convs2"), strict=True):
        inner = m(first, functional.leaky_relu(x, slope))
        x = x + m(second, functional.leaky_relu(inner, slope))
    return x


def _hifi_gan(m: Reference, x: Array) -> Array:
    count, blocks = m.settings["blocks_per_stage"], m.each("resblocks")
    x = m("conv_pre", x)
    for stage, upsampler in enumerate(m.each("upsampler")):
        x = m(upsampler, functional.leaky_relu(x, m.settings["slope"]))
        outputs = [m(block, x) for block in blocks[stage * count : (stage + 1) * count]]
        x = torch.stack(outputs).mean(0)
    return torch.tanh(m("conv_post", functional.leaky_relu(x, 0.01)))


_KINDS: dict[str, Callable[..., Array]] = {
    "AlibiAttention": _alibi_attention,
    "BatchNorm1d": _batch_norm,
    "ConformerBlock": _conformer_block,
    "ConformerConvolution": _conformer_convolution,
    "Conv1d": _conv1d,
    "ConvTranspose1d": _conv_transpose1d,
    "DilatedConv1d": _dilated_conv1d,
    "Embedding": _embedding,
    "FeedForwardTransformer": _stack,
    "FeedForwardTransformerLayer": _feed_forward_transformer_layer,
    "GELU": lambda m, x: functional.gelu(x),
    "HifiGan": _hifi_gan,
    "HifiGanResidualBlock": _residual_block,
    "LayerNorm": _layer_norm,
    "LearnedPositionEncoder": _position_encoder,
    "Linear": _linear,
    "MultiheadAttention": _attention,
    "NARDecoderFrontend": _nar_frontend,
    "ReLU": lambda m, x: functional.relu(x),
    "RelativePositionalEncoding": _relative_encoding,
    "SiLU": lambda m, x: functional.silu(x),
    "SinusoidalPositionEncoder": _position_encoder,
    "SpeechEncoder": _speech_encoder,
    "StandardFeedForwardNetwork": _feed_forward,
    "StandardTransformerDecoder": _stack,
    "StandardTransformerDecoderLayer": _transformer_layer,
    "StandardTransformerEncoder": _stack,
    "StandardTransformerEncoderLayer": _transformer_layer,
    "TransformerEmbeddingFrontend": _embedding_frontend,
    "UnitYTransformerAdaptorLayer": _adaptor_layer,
    "VariancePredictor": _variance_predictor,
    "Wav2Vec2FbankFeatureExtractor": _stack_frames,
    "Wav2Vec2Frontend": _speech_frontend,
}
