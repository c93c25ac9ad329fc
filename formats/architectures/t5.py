"""T5: a pre-norm Transformer with RMS norms, no biases, and positions as a bias on attention.

T5 1.1, Flan-T5, mT5 and MADLAD-400 gate its feed-forward networks, and untie its output.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import size, to_hparams
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

NAME = "t5"
TRAITS = Traits(has_fragile_tied_output=True, runs_in=("llama.cpp", "transformers"))
SOURCE_TABLE = "text_encoder_frontend.embed.weight"
TARGET_TABLE = "text_decoder_frontend.embed.weight"
OUTPUT = "final_proj.weight"


@dataclass(frozen=True)
class T5Config:
    """The fields of transformers' config that affect inference. The defaults are t5-small's."""

    vocab_size: int = size(32128)
    d_model: int = size(512)
    d_kv: int = size(64)
    d_ff: int = size(2048)
    num_layers: int = size(6)
    num_decoder_layers: int = size(6)
    num_heads: int = size(8)
    relative_attention_num_buckets: int = size(32)
    relative_attention_max_distance: int = size(128)
    layer_norm_epsilon: float = 1e-6
    dense_act_fn: str = "relu"
    is_gated_act: bool = False
    scale_decoder_outputs: bool = True
    n_positions: int = size(512)
    """The length that it was trained on, which is no limit."""


def declare(c: T5Config) -> Model:
    """Returns the model without tensors.

    llama.cpp's files name no layers, so the native loader's `t5.cpp` declares the same ones.
    """
    num_buckets, max_distance = c.relative_attention_num_buckets, c.relative_attention_max_distance
    if num_buckets < 4 or max_distance <= num_buckets // 2:
        raise UnityError(f"{num_buckets} buckets do not fit a largest distance of {max_distance}")
    # llama.cpp's files hold this as f32, so it is rounded here to what reading one back will give.
    c = replace(c, layer_norm_epsilon=float(str(np.float32(c.layer_norm_epsilon))))

    frontend = layers.frontend(layers.embedding(c.vocab_size, c.d_model))
    root = layers.module(
        GROUP,
        {"model_dim": c.d_model},
        text_encoder_frontend=frontend,
        text_encoder=_stack(c, is_decoder=False),
        text_decoder_frontend=frontend,
        text_decoder=_stack(c, is_decoder=True),
        final_proj=layers.linear(c.d_model, c.vocab_size, bias=False),
    )
    ties = {SOURCE_TABLE: OUTPUT, TARGET_TABLE: OUTPUT}
    for stack, depth in ("text_encoder", c.num_layers), ("text_decoder", c.num_decoder_layers):
        first, *others = (
            f"{stack}.layers.{i}.self_attn.position_bias.weight" for i in range(depth)
        )
        ties |= dict.fromkeys(others, first)
    return Model(NAME, to_hparams(c), root, ties=ties)


def _stack(c: T5Config, *, is_decoder: bool) -> Layer:
    position_bias = Layer(
        "RelativePositionBias",
        {
            "num_heads": c.num_heads,
            "num_buckets": c.relative_attention_num_buckets,
            "max_distance": c.relative_attention_max_distance,
            "bidirectional": not is_decoder,
        },
    )
    sublayers = {"self_attn": _attention(c, position_bias, is_causal=is_decoder)}
    if is_decoder:
        sublayers["encoder_decoder_attn"] = _attention(c, None, is_causal=False)
    sublayers["ffn"] = _feed_forward(c)
    block = layers.block(sublayers, _norm(c), is_decoder)
    depth = c.num_decoder_layers if is_decoder else c.num_layers
    scale = c.d_model**-0.5 if is_decoder and c.scale_decoder_outputs else 1.0
    return layers.stack(block, depth, norm=_norm(c, scale))


def _norm(c: T5Config, scale: float = 1.0) -> Layer:
    return Layer(
        "RMSNorm", {"normalized_shape": c.d_model, "eps": c.layer_norm_epsilon, "scale": scale}
    )


def _attention(c: T5Config, position_bias: Layer | None, *, is_causal: bool) -> Layer:
    inner_dim = c.num_heads * c.d_kv
    into_heads = layers.linear(c.d_model, inner_dim, bias=False)
    return layers.module(
        "MultiheadAttention",
        {"model_dim": c.d_model, "num_heads": c.num_heads},
        {"causal": is_causal, "scale": 1.0},
        q_proj=into_heads,
        k_proj=into_heads,
        v_proj=into_heads,
        position_bias=position_bias,
        output_proj=layers.linear(inner_dim, c.d_model, bias=False),
    )


def _feed_forward(c: T5Config) -> Layer:
    widening = layers.linear(c.d_model, c.d_ff, bias=False)
    activation = layers.activation(layers.activation_kind(c.dense_act_fn))
    # Trained in bf16, the larger models give this matrix inputs that overflow f16.
    narrowing = layers.linear(c.d_ff, c.d_model, bias=False, large_inputs=True)
    if c.is_gated_act:
        kind = "GatedFeedForwardNetwork"
        children = {"gate_proj": widening, "gate_activation": activation, "inner_proj": widening}
    else:
        kind = "StandardFeedForwardNetwork"
        children = {"inner_proj": widening, "inner_activation": activation}
    return Layer(kind, {"model_dim": c.d_model}, children | {"output_proj": narrowing})
