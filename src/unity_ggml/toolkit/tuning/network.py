"""The reference, made fast enough to tune: it holds its weights, and runs packed rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch.nn import functional

from unity_ggml.formats import Model, Tensor
from unity_ggml.formats.layer import join
from unity_ggml.native_loader import decode_rows
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH
from unity_ggml.toolkit.tuning.divergence import States
from unity_ggml.toolkit.tuning.products import multiply, narrowed
from unity_ggml.toolkit.tuning.rows import PADDING, Rows
from unity_ggml.toolkit.verify.reference import Array, Reference
from unity_ggml.toolkit.verify.reference.layers import position_bias, split_heads


class Weights(dict[str, Array]):
    """A model's tensors, each read when it is first used. Tied names give one array."""

    def __init__(self, model: Model, rounded: Collection[str]) -> None:
        """The matrices `rounded` are held in the type that products take, and the rest in f32."""
        super().__init__()
        self._model, self._rounded = model, rounded

    def __missing__(self, name: str) -> Array:
        if name in self._model.ties:
            return self[self._model.ties[name]]
        self[name] = _read_whole(self._model.tensor(name), name in self._rounded)
        return self[name]


def _read_whole(tensor: Tensor, is_narrowed: bool) -> Array:
    like = narrowed(torch.empty(0)) if is_narrowed else torch.empty(0)
    whole = like.new_empty(tensor.num_rows, tensor.row_size)
    for start, stop in tensor.chunks():
        if tensor.type.is_quantized:  # The native decoder is many times as fast as gguf's.
            rows = decode_rows(tensor.read(start, stop), tensor.type.value, tensor.row_size)
        else:
            rows = tensor.floats(start, stop)
        whole[start:stop] = torch.tensor(rows) / tensor.scale
    return whole.view(tensor.shape)


@dataclass(frozen=True)
class Layout:
    """Where a stack's sequences lie in its rows. Speech needs none."""

    positions: Array
    own_mask: Array
    """What self-attention adds to its scores, as `(rows, 1, queries, keys)`."""
    memory_mask: Array | None = None


def _mask(queries: Array, keys: Array, is_causal: bool = False) -> Array:
    """Lets each query see the keys of its own sequence. Padding sees anything."""
    is_seen = (queries[:, :, None] == keys[:, None]) | (queries[:, :, None] == PADDING)
    return torch.where(is_seen.tril() if is_causal else is_seen, 0.0, -torch.inf)[:, None]


def _encoder_layout(rows: Rows) -> Layout | None:
    _, positions, sequences = rows.source
    return None if rows.encoder == SPEECH else Layout(positions, _mask(sequences, sequences))


def _decoder_layout(rows: Rows) -> Layout:
    _, positions, sequences = rows.target
    has_own_sources = rows.source.sequences.shape[1] > 0
    memory_mask = _mask(sequences, rows.source.sequences) if has_own_sources else None
    return Layout(positions, _mask(sequences, sequences, is_causal=True), memory_mask)


def _attention(m: Network, x: Array, memory: Array | None = None) -> Array:
    if "RelativePosition" in m.inner("sdpa").kind or m.settings.get("chunk_size"):
        return Reference.kinds["MultiheadAttention"](m, x)
    source = x if memory is None else memory
    q, k, v = (
        split_heads(m(key, given), m.settings["num_heads"])
        for key, given in (("q_proj", x), ("k_proj", source), ("v_proj", source))
    )
    mask = None
    if m.layout:
        mask = m.layout.own_mask if memory is None else m.layout.memory_mask
    if mask is not None and m.has("position_bias"):
        mask = mask + position_bias(m.inner("position_bias"), x.shape[1])
    heads = functional.scaled_dot_product_attention(q, k, v, mask, scale=m.settings.get("scale"))
    return m("output_proj", heads.transpose(1, 2).flatten(-2))


def _position_encoder(m: Network, x: Array) -> Array:
    (name,) = m.model.layers[m.name].own_tensors(m.name)
    table = m.weights[name]
    return x + (table[m.layout.positions] if m.layout else table[: x.shape[1]])


def _layer_norm(m: Network, x: Array) -> Array:
    bias = m.weight("bias") if m.settings.get("bias", True) else None
    return functional.layer_norm(x, x.shape[-1:], m.weight(), bias, m.settings["eps"])


def _rms_norm(m: Network, x: Array) -> Array:
    factors = torch.rsqrt(x.square().mean(-1, keepdim=True) + m.settings["eps"])
    return x * factors * (m.weight() * float(m.settings["scale"]))


@dataclass(frozen=True)
class Network(Reference):
    kinds: ClassVar[dict[str, Callable[..., Array]]] = {
        **Reference.kinds,
        "Embedding": lambda m, tokens: m.look_up(tokens),
        "LayerNorm": _layer_norm,
        "LearnedPositionEncoder": _position_encoder,
        "MultiheadAttention": _attention,
        "RMSNorm": _rms_norm,
        "SinusoidalPositionEncoder": _position_encoder,
    }

    weights: Mapping[str, Array] = field(default_factory=dict)
    layout: Layout | None = None

    @property
    def weight_name(self) -> str:
        """The name under which this layer's matrix is stored."""
        name = join(self.name, "weight")
        return self.model.ties.get(name, name)

    def weight(self, key: str = "weight") -> Array:
        return self.weights[join(self.name, key)]

    def product(self, x: Array) -> Array:
        return multiply(x, self.weight().flatten(1).T)

    def look_up(self, tokens: Array) -> Array:
        return self.weight()[tokens].float()

    def _run_stack(self, part: str, layout: Layout | None, values: Array, *memory: Array) -> Array:
        placed = replace(self, layout=layout)
        return placed(part, placed(f"{part}_frontend", values), *memory)

    def states(self, rows: Rows) -> States:
        """Returns the decoder's last states where it chooses a token, or else the encoder's."""
        memory = []  # It stays empty for a language model.
        if rows.encoder:
            memory.append(self._run_stack(rows.encoder, _encoder_layout(rows), rows.source.values))
        if not rows.target.values.shape[1]:
            is_real = ... if rows.encoder == SPEECH else rows.source.sequences != PADDING
            return States(memory[0][is_real].flatten(0, -2), None, None)
        last = self._run_stack(DECODER, _decoder_layout(rows), rows.target.values, *memory)
        output = self.inner("final_proj")
        bias = output.weight("bias") if output.settings["bias"] else None
        return States(last[rows.is_scored], output.weight(), bias)
