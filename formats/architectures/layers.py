"""Declarations of the layers that architectures share.

Names, attributes and their order are those of fairseq2 0.2's modules, so that a tree built from
these gives the layer config and the tensor order of Meta's converter.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures.config import NormOrder
from unity_ggml.formats.layer import GROUP, Config, Layer, Value

EPS = 1e-5


def module(
    kind: str, config: Config, options: Config | None = None, **children: Layer | None
) -> Layer:
    """Returns a layer with those of `children` that are not None."""
    present = {name: child for name, child in children.items() if child}
    return Layer(kind, config, present, options or {})


def layer_list(layers: Sequence[Layer], drop_p: float = 0.0) -> Layer:
    return Layer(GROUP, {"drop_p": drop_p}, {str(i): layer for i, layer in enumerate(layers)})


def dropout(p: float) -> Layer | None:
    return module(GROUP, {"p": p, "inplace": False}) if p > 0 else None


def activation_kind(name: str) -> str:
    """Returns the kind of layer for an activation, given transformers' name for it."""
    kinds = {"swish": "SiLU", "silu": "SiLU", "relu": "ReLU", "gelu": "GELU"}
    kinds |= {"gelu_new": "TanhGELU", "gelu_pytorch_tanh": "TanhGELU"}
    if name not in kinds:
        raise UnityError(f"the activation {name!r} is not one of {', '.join(kinds)}")
    return kinds[name]


def activation(kind: str) -> Layer:
    return module(kind, {"approximate": "none"} if kind == "GELU" else {"inplace": False})


def linear(input_dim: int, output_dim: int, *, bias: bool = True, **options: Value) -> Layer:
    config = {"input_dim": input_dim, "output_dim": output_dim}
    return module("Linear", config, {"bias": bias, **options})


def layer_norm(dim: int, eps: float = EPS) -> Layer:
    return module("LayerNorm", {"normalized_shape": dim, "eps": eps, "elementwise_affine": True})


def feed_forward(
    model_dim: int, inner_dim: int, activation_kind: str, *, bias: bool = True
) -> Layer:
    return module(
        "StandardFeedForwardNetwork",
        {"model_dim": model_dim},
        inner_proj=linear(model_dim, inner_dim, bias=bias),
        inner_activation=activation(activation_kind),
        output_proj=linear(inner_dim, model_dim, bias=bias),
    )


def plain_sdpa(dropout_p: float) -> Layer:
    return module(GROUP, {"attn_dropout_p": dropout_p})


def attention(
    model_dim: int, num_heads: int, sdpa: Layer, *, causal: bool = False, **options: Value
) -> Layer:
    if model_dim % num_heads:
        raise UnityError(f"a width of {model_dim} cannot be split into {num_heads} heads")
    return module(
        "MultiheadAttention",
        {"model_dim": model_dim, "num_heads": num_heads, "num_key_value_heads": num_heads},
        {"causal": causal, **options},
        q_proj=linear(model_dim, model_dim),
        k_proj=linear(model_dim, model_dim),
        v_proj=linear(model_dim, model_dim),
        sdpa=sdpa,
        output_proj=linear(model_dim, model_dim),
    )


def transformer_layer(
    model_dim: int,
    num_heads: int,
    ffn: Layer,
    dropout_p: float,
    *,
    decoder: bool,
    norm_order: NormOrder = NormOrder.PRE,
) -> Layer:
    sdpa = plain_sdpa(dropout_p)
    blocks = {"self_attn": attention(model_dim, num_heads, sdpa, causal=decoder)}
    if decoder:
        blocks["encoder_decoder_attn"] = attention(model_dim, num_heads, sdpa)
    return block({**blocks, "ffn": ffn}, layer_norm(model_dim), decoder, norm_order, dropout_p)


def sublayers(named: Mapping[str, Layer], norm: Layer, dropout_p: float) -> dict[str, Layer | None]:
    """Returns each of the layers between a norm and a dropout that are named after it."""
    children: dict[str, Layer | None] = {}
    for name, layer in named.items():
        children[f"{name}_layer_norm"] = norm
        children[name] = layer
        children[f"{name}_dropout"] = dropout(dropout_p)
    return children


def block(
    named: Mapping[str, Layer],
    norm: Layer,
    decoder: bool,
    norm_order: NormOrder = NormOrder.PRE,
    dropout_p: float = 0.0,
) -> Layer:
    """Returns a Transformer's layer that has these layers inside it."""
    kind = "StandardTransformerDecoderLayer" if decoder else "StandardTransformerEncoderLayer"
    config = {"model_dim": norm.config["normalized_shape"], "norm_order": int(norm_order)}
    return module(kind, config, None, **sublayers(named, norm, dropout_p))


def stack(
    layer: Layer,
    num_layers: int,
    norm_order: NormOrder = NormOrder.PRE,
    drop_p: float = 0.0,
    norm: Layer | None = None,
) -> Layer:
    """Returns a stack of `num_layers` copies of `layer`, with a final norm if it is pre-norm."""
    model_dim = int(layer.config["model_dim"])
    decoder = layer.kind == "StandardTransformerDecoderLayer"
    return module(
        "StandardTransformerDecoder" if decoder else "StandardTransformerEncoder",
        {"model_dim": model_dim, "norm_order": int(norm_order)},
        layers=layer_list([layer] * num_layers, drop_p),
        layer_norm=(norm or layer_norm(model_dim)) if norm_order is NormOrder.PRE else None,
    )


def embedding(num_embeddings: int, dim: int) -> Layer:
    return module("Embedding", {"num_embeddings": num_embeddings, "embedding_dim": dim})


def frontend(embed: Layer, scaled: bool = False, **after: Layer | None) -> Layer:
    dim = int(embed.config["embedding_dim"])
    config = {"model_dim": dim, "scale": math.sqrt(dim) if scaled else 1.0}
    return module("TransformerEmbeddingFrontend", config, None, embed=embed, **after)


def sinusoidal_positions(dim: int, max_seq_len: int, first_position: int) -> Layer:
    config = {"encoding_dim": dim, "max_seq_len": max_seq_len}
    return module("SinusoidalPositionEncoder", config, {"first_position": first_position})


def embedding_frontend(
    model_dim: int,
    vocab_size: int,
    pad_idx: int | None,
    max_seq_len: int,
    first_position: int,
    dropout_p: float,
    scaled: bool = True,
) -> Layer:
    if model_dim % 2 or model_dim < 4:
        raise UnityError(f"sinusoidal positions need an even width of 4 or more, not {model_dim}")
    embed: dict[str, Value] = {"num_embeddings": vocab_size, "embedding_dim": model_dim}
    if pad_idx is not None:
        embed |= {"pad_idx": pad_idx, "padding_idx": pad_idx}
    positions = sinusoidal_positions(model_dim, max_seq_len, first_position)
    return frontend(
        module("Embedding", embed), scaled, pos_encoder=positions, dropout=dropout(dropout_p)
    )
