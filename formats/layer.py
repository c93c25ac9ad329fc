"""The tree of layers that describes a model, and the tensors that each kind of layer owns.

Besides `kind`, a file may give a layer the options `bias`, `causal`, `chunk_size`, `left_chunks`,
`first_position`, `pad_last_frame`, `reads_features`, and these:

- `scale`: that of attention's scores, if it is not one over the root of a head's size.
- `vaswani_frequencies`: this table of positions has Marian's frequencies, 10000^(-2i/dim).
- `large_inputs`: the inputs of this product may overflow f16.
- `long_memory`: this attention has so many keys and values that, if its weights are quantized, a
  runtime may round them to q8_0.
- `reads_padding`: this convolution does not zero padded frames.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from unity_ggml.formats.tensor import Shape

Value = bool | int | float | str
Config = Mapping[str, Value]

MAX_LAYERS = 1 << 16

GROUP = "Module"
"""The kind of a layer that only holds config or other layers, and cannot be run."""

RELATIVE_POSITIONS = "speech_encoder.pos_enc"
"""The one table that every `RelativePositionalEncoding` reads."""


class Role(Enum):
    """What a tensor is for, which decides how it may be stored."""

    MATRIX = "matrix"
    FEATURE_PROJECTION = "feature_projection"
    EMBEDDING = "embedding"
    CONVOLUTION = "convolution"
    DEPTHWISE = "depthwise"
    POSITIONS = "positions"
    LEARNED_POSITIONS = "learned_positions"
    VECTOR = "vector"
    COUNTER = "counter"
    VOCODER = "vocoder"
    """In a recipe, this stands for each of the vocoder's matrices, whatever its own role."""


@dataclass(frozen=True)
class TensorSpec:
    shape: Shape
    role: Role


def is_value(value: Any) -> bool:
    """Returns whether both containers can hold `value`."""
    return type(value) in (bool, float, str) or (type(value) is int and -(2**63) <= value < 2**63)


def join(*names: str) -> str:
    """Returns the names joined with dots, leaving out empty ones."""
    return ".".join(filter(None, names))


@dataclass(frozen=True)
class Layer:
    """A layer and the layers inside it, under fairseq2's names."""

    kind: str = GROUP
    config: Config = field(default_factory=dict)
    """The attributes of fairseq2's module: what Meta's converter records as the layer config."""
    children: Mapping[str, Layer] = field(default_factory=dict)
    options: Config = field(default_factory=dict)
    """What a runtime needs beyond `config`, such as whether attention is causal."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """`config` and `options` together."""
        return ChainMap(dict(self.config), dict(self.options))

    def walk(self, name: str = "") -> Iterator[tuple[str, Layer]]:
        """Yields every layer with its full name, parents first, in the order of execution."""
        yield name, self
        for key, child in self.children.items():
            yield from child.walk(join(name, key))

    def own_tensors(self, name: str) -> dict[str, TensorSpec]:
        """Returns the tensors that this layer reads itself, given its full name."""
        if self.kind == "SinusoidalPositionEncoder":
            s = self.settings
            shape = (s["max_seq_len"], s["encoding_dim"])
            return {name or "weight": TensorSpec(shape, Role.POSITIONS)}
        if self.kind == "RelativePositionalEncoding":
            s = self.settings
            shape = (2 * s["max_seq_len"] - 1, s["encoding_dim"])
            return {RELATIVE_POSITIONS: TensorSpec(shape, Role.POSITIONS)}
        weights = _weights(self.kind, self.settings)
        return {join(name, key): spec for key, spec in weights.items()}

    def tensor_specs(self, name: str = "") -> dict[str, TensorSpec]:
        """Returns every tensor under this layer in Meta's order: weights, then positions."""
        specs = {}
        for inner_name, layer in self.walk(name):
            specs.update(layer.own_tensors(inner_name))
        tables = [tensor for tensor, spec in specs.items() if spec.role is Role.POSITIONS]
        for table in reversed(tables):  # Moves each to the end.
            specs[table] = specs.pop(table)
        return specs

    def flat_config(self, name: str = "") -> dict[str, Value]:
        """Returns `config` under dotted keys, in Meta's order: the last child comes first."""
        flat = {join(name, key): value for key, value in self.config.items()}
        for key, child in reversed(list(self.children.items())):
            flat.update(child.flat_config(join(name, key)))
        return flat

    def flat_options(self) -> dict[str, Value]:
        """Returns each layer's kind and `options`, under dotted keys."""
        flat: dict[str, Value] = {}
        for name, layer in self.walk():
            if layer.kind != GROUP:
                flat[join(name, "kind")] = layer.kind
            flat.update({join(name, key): value for key, value in layer.options.items()})
        return flat

    @staticmethod
    def from_flat(config: Config, options: Config) -> Layer:
        """Returns the tree of layers whose `flat_config` and `flat_options` these are."""
        configs, all_options = group_by_layer(config), group_by_layer(options)
        children: dict[str, dict[str, str]] = {}
        placed: set[str] = set()
        for name in [*reversed(configs), *all_options]:
            while name and name not in placed:
                placed.add(name)
                parent, _, key = name.rpartition(".")
                children.setdefault(parent, {})[key] = name
                name = parent
            if len(placed) > MAX_LAYERS:
                raise ValueError(f"it has over {MAX_LAYERS:,} layers")

        def build(name: str) -> Layer:
            own = all_options.get(name, {})
            inner = {key: build(child) for key, child in children.get(name, {}).items()}
            return Layer(str(own.pop("kind", GROUP)), configs.get(name, {}), inner, own)

        return build("")


def group_by_layer(flat: Config) -> dict[str, dict[str, Value]]:
    """Returns the values under dotted keys, grouped by the name of their layer."""
    groups: dict[str, dict[str, Value]] = {}
    for dotted, value in flat.items():
        name, _, key = dotted.rpartition(".")
        groups.setdefault(name, {})[key] = value
    return groups


def _weights(kind: str, s: Mapping[str, Any]) -> dict[str, TensorSpec]:
    def vectors(shape: Shape, *names: str) -> dict[str, TensorSpec]:
        return dict.fromkeys(names, TensorSpec(shape, Role.VECTOR))

    def affine(shape: Shape, role: Role) -> dict[str, TensorSpec]:
        bias = vectors(shape[:1], "bias") if s["bias"] else {}
        return {"weight": TensorSpec(shape, role), **bias}

    match kind:
        case "Linear":
            role = Role.FEATURE_PROJECTION if s.get("reads_features") else Role.MATRIX
            return affine((s["output_dim"], s["input_dim"]), role)
        case "Conv1d" if s["groups"] > 1:
            return affine((s["out_channels"], s["kernel_size"]), Role.DEPTHWISE)
        case "Conv1d" if s["kernel_size"] == 1:
            return affine((s["out_channels"], s["in_channels"]), Role.MATRIX)
        case "Conv1d":
            return affine((s["out_channels"], s["in_channels"], s["kernel_size"]), Role.CONVOLUTION)
        case "DilatedConv1d":
            shape = (s["out_channels"], s["in_channels"], s["kernel_size"])
            return {"weight": TensorSpec(shape, Role.CONVOLUTION), **vectors(shape[:1], "bias")}
        case "ConvTranspose1d":
            matrix = TensorSpec(
                (s["kernel_size"] * s["out_channels"], s["in_channels"]), Role.MATRIX
            )
            return {"weight": matrix, **vectors((s["out_channels"],), "bias")}
        case "LayerNorm":
            names = ("weight", "bias") if s.get("bias", True) else ("weight",)
            return vectors((s["normalized_shape"],), *names)
        case "RMSNorm":
            return vectors((s["normalized_shape"],), "weight")
        case "BatchNorm1d":
            stats = vectors((s["num_features"],), "weight", "bias", "running_mean", "running_var")
            return {**stats, "num_batches_tracked": TensorSpec((1,), Role.COUNTER)}
        case "Embedding":
            return {"weight": TensorSpec((s["num_embeddings"], s["embedding_dim"]), Role.EMBEDDING)}
        case "LearnedPositionEncoder":
            table = (s["max_seq_len"], s["encoding_dim"])
            return {"weight": TensorSpec(table, Role.LEARNED_POSITIONS)}
        case "RelativeKeyEmbedding":
            return vectors((s["num_embeddings"], s["embedding_dim"]), "weight")
        case "RelativePositionBias":
            return vectors((s["num_buckets"], s["num_heads"]), "weight")
        case "RelativePositionSDPA":
            return vectors((s["num_heads"], s["model_dim"] // s["num_heads"]), "u_bias", "v_bias")
        case "NARDecoderFrontend":
            return vectors((1,), "pos_emb_alpha", "pos_emb_alpha_char")
        case _:
            return {}
