"""Simple layers, attention and transformers."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch.nn import functional

from unity_ggml.formats.layer import RELATIVE_POSITIONS
from unity_ggml.toolkit.verify.reference.scope import Scope
from unity_ggml.toolkit.verify.reference.values import Array, read_rows


def _linear(m: Scope, x: Array) -> Array:
    return m.product(x) + m.weight("bias") if m.settings["bias"] else m.product(x)


def _conv1d(m: Scope, x: Array) -> Array:
    """Takes `(batch, time, channels)`, as the native layer does."""
    s = m.settings
    size = s["kernel_size"]
    if s["padding"] == "same":
        padding = ((size - 1) // 2, size // 2)
    else:
        padding = (s["padding"], s["padding"])
    windows = functional.pad(x, (0, 0, *padding)).unfold(1, size, s["stride"])
    if s["groups"] == 1:
        return _linear(m, windows.flatten(-2))
    y = torch.einsum("btck,ck->btc", windows, m.weight())
    return y + m.weight("bias") if s["bias"] else y


def _layer_norm(m: Scope, x: Array) -> Array:
    weight = m.weight().double()
    bias = m.weight("bias").double() if m.settings.get("bias", True) else None
    normalized = functional.layer_norm(x.double(), weight.shape, weight, bias, m.settings["eps"])
    return normalized.to(x.dtype)


def _rms_norm(m: Scope, x: Array) -> Array:
    mean_square = x.double().square().mean(-1, keepdim=True)
    weight = m.weight().double() * m.settings["scale"]
    normalized: Array = x * torch.rsqrt(mean_square + m.settings["eps"]) * weight
    return normalized.to(x.dtype)


def _batch_norm(m: Scope, x: Array) -> Array:
    deviation = torch.sqrt(m.weight("running_var") + m.settings["eps"])
    return (x - m.weight("running_mean")) / deviation * m.weight() + m.weight("bias")


def _embedding(m: Scope, tokens: Array) -> Array:
    rows = [read_rows(m.tensor("weight"), token, token + 1) for token in tokens.flatten().tolist()]
    return torch.cat(rows).reshape(*tokens.shape, -1)


def _position_encoder(m: Scope, x: Array) -> Array:
    (table,) = m.model.layers[m.name].own_tensors(m.name)
    return x + read_rows(m.model.tensor(table), 0, x.shape[1])


def _embedding_frontend(m: Scope, tokens: Array) -> Array:
    x: Array = m("embed", tokens) * m.settings["scale"]
    for key in filter(m.has, ("pos_encoder", "layer_norm")):
        x = m(key, x)
    return x


def _feed_forward(m: Scope, x: Array) -> Array:
    return m("output_proj", m("inner_activation", m("inner_proj", x)))


def _gated_feed_forward(m: Scope, x: Array) -> Array:
    return m("output_proj", m("gate_activation", m("gate_proj", x)) * m("inner_proj", x))


def _relative_encoding(m: Scope, x: Array) -> Array:
    centre, time = m.settings["max_seq_len"] - 1, x.shape[1]
    return read_rows(m.model.tensor(RELATIVE_POSITIONS), centre - time + 1, centre + time)


def split_heads(x: Array, num_heads: int) -> Array:
    return torch.unflatten(x, -1, (num_heads, -1)).transpose(-3, -2)


def _scores(sdpa: Scope, x: Array, q: Array, k: Array) -> Array:
    """Returns unscaled attention scores. Queries and keys are `(batch, heads, time, head_dim)`."""
    distance = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
    if sdpa.kind == "RelativePositionSDPA":
        r = split_heads(sdpa("r_proj", sdpa("pos_encoding", x)), q.shape[1])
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


def position_bias(m: Scope, length: int) -> Array:
    """Returns T5's bias on attention scores, in the shape `(heads, queries, keys)`."""
    s = m.settings
    distance = torch.arange(length) - torch.arange(length)[:, None]
    per_side = s["num_buckets"] // 2 if s["bidirectional"] else s["num_buckets"]
    size, num_exact = distance.abs(), per_side // 2
    growth = (size.clamp(min=num_exact) / num_exact).log() / math.log(s["max_distance"] / num_exact)
    far_bucket = (num_exact + (growth * (per_side - num_exact)).long()).clamp(max=per_side - 1)
    bucket = torch.where(size < num_exact, size, far_bucket)
    if s["bidirectional"]:
        bucket += per_side * (distance > 0)
    return m.weight()[bucket].permute(2, 0, 1)


def _attention(m: Scope, x: Array, memory: Array | None = None) -> Array:
    source = x if memory is None else memory
    q, k, v = (
        split_heads(m(key, given), m.settings["num_heads"])
        for key, given in (("q_proj", x), ("k_proj", source), ("v_proj", source))
    )
    scores = _scores(m.inner("sdpa"), x, q, k) * m.settings.get("scale", q.shape[-1] ** -0.5)
    if m.has("position_bias"):
        scores = scores + position_bias(m.inner("position_bias"), x.shape[1])
    if m.settings["causal"]:
        scores += torch.full(scores.shape[-2:], -torch.inf).triu(1)
    if chunk_size := m.settings.get("chunk_size"):
        chunks = torch.arange(x.shape[1]) // chunk_size
        back = chunks[:, None] - chunks
        scores[..., (back < 0) | (back > m.settings.get("left_chunks", len(chunks)))] = -torch.inf
    return m("output_proj", (scores.softmax(-1) @ v).transpose(1, 2).flatten(-2))


def _alibi_attention(m: Scope, x: Array) -> Array:
    s, qkv = m.settings, m("qkv_proj", x)
    clipped = qkv.clamp(-s["clip_qkv"], s["clip_qkv"]) if s["clip_qkv"] else qkv
    q, k, v = (split_heads(each, s["num_heads"]) for each in clipped.chunk(3, -1))
    # Heads past the largest power of two take the slopes that lie between those of the others.
    whole = 2 ** (s["num_heads"].bit_length() - 1)
    steps = [i + 1 if i < whole else i - whole + 0.5 for i in range(s["num_heads"])]
    slopes = torch.tensor([2 ** (-n * s["alibi_bias_max"] / whole) for n in steps], dtype=q.dtype)
    distance = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
    scores = q @ k.mT * q.shape[-1] ** -0.5 + slopes[:, None, None] * distance
    weights = scores.masked_fill(distance > 0, -torch.inf).softmax(-1)
    return m("output_proj", (weights @ v).transpose(1, 2).flatten(-2))


def _transformer_layer(m: Scope, x: Array, *memory: Array) -> Array:
    for key, extra in ("self_attn", ()), ("encoder_decoder_attn", memory), ("ffn", ()):
        if not m.has(key):
            continue
        if m.settings["norm_order"]:
            x = x + m(key, m(f"{key}_layer_norm", x), *extra)
        else:
            x = m(f"{key}_layer_norm", x + m(key, x, *extra))
    return x


def _stack(m: Scope, x: Array, *memory: Array) -> Array:
    for key in m.each("layers"):
        x = m(key, x, *memory)
    return m("layer_norm", x) if m.has("layer_norm") else x


KINDS: dict[str, Callable[..., Array]] = {
    "AlibiAttention": _alibi_attention,
    "BatchNorm1d": _batch_norm,
    "Conv1d": _conv1d,
    "Embedding": _embedding,
    "FeedForwardTransformer": _stack,
    "GELU": lambda m, x: functional.gelu(x),
    "GatedFeedForwardNetwork": _gated_feed_forward,
    "LayerNorm": _layer_norm,
    "LearnedPositionEncoder": _position_encoder,
    "Linear": _linear,
    "MultiheadAttention": _attention,
    "RMSNorm": _rms_norm,
    "ReLU": lambda m, x: functional.relu(x),
    "RelativePositionalEncoding": _relative_encoding,
    "SiLU": lambda m, x: functional.silu(x),
    "SinusoidalPositionEncoder": _position_encoder,
    "StandardFeedForwardNetwork": _feed_forward,
    "StandardTransformerDecoder": _stack,
    "StandardTransformerDecoderLayer": _transformer_layer,
    "StandardTransformerEncoder": _stack,
    "StandardTransformerEncoderLayer": _transformer_layer,
    "TanhGELU": lambda m, x: functional.gelu(x, approximate="tanh"),
    "TransformerEmbeddingFrontend": _embedding_frontend,
}
