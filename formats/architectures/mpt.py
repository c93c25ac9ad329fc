"""MPT: a decoder-only Transformer with ALiBi, whose output projection is its embedding."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import size, to_hparams
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

NAME = "mpt"
TRAITS = Traits(runs_in=("llama.cpp",))
EMBEDDING, OUTPUT = "text_decoder_frontend.embed.weight", "final_proj.weight"


@dataclass(frozen=True)
class MptConfig:
    """The fields of transformers' config, and of its `attn_config`, that affect inference."""

    d_model: int = size(2048)
    n_heads: int = size(16)
    n_layers: int = size(24)
    expansion_ratio: float = 4.0
    max_seq_len: int = size(2048)
    vocab_size: int = size(50368)
    layer_norm_epsilon: float = 1e-5
    no_bias: bool = True
    alibi_bias_max: float = 8.0
    clip_qkv: float = 0.0
    """0 for no clipping."""


def declare(c: MptConfig) -> Model:
    """Returns the model without tensors.

    MPT's files name no layers, so the native loader's `mpt.cpp` declares the same ones.
    """
    dim = c.d_model
    inner_dim = round(c.expansion_ratio * dim)
    bias = not c.no_bias
    if dim % c.n_heads or inner_dim < 1:
        raise UnityError(f"a width of {dim} does not fit n_heads and expansion_ratio")
    if c.alibi_bias_max <= 0:
        raise UnityError("MPT without ALiBi is not supported")
    # A file holds these as f32, so they are rounded here to what reading it back will give.
    eps, bias_max, clip = (
        float(str(np.float32(x))) for x in (c.layer_norm_epsilon, c.alibi_bias_max, c.clip_qkv)
    )
    c = replace(
        c,
        expansion_ratio=inner_dim / dim,
        layer_norm_epsilon=eps,
        alibi_bias_max=bias_max,
        clip_qkv=clip,
    )

    norm = Layer("LayerNorm", {"normalized_shape": dim, "eps": eps}, options={"bias": bias})
    attention = layers.module(
        "AlibiAttention",
        {"model_dim": dim, "num_heads": c.n_heads, "alibi_bias_max": bias_max, "clip_qkv": clip},
        qkv_proj=layers.linear(dim, 3 * dim, bias=bias),
        output_proj=layers.linear(dim, dim, bias=bias),
    )
    ffn = layers.feed_forward(dim, inner_dim, "GELU", bias=bias)
    block = layers.block({"self_attn": attention, "ffn": ffn}, norm, decoder=True)
    root = layers.module(
        GROUP,
        {"model_dim": dim},
        text_decoder_frontend=layers.frontend(layers.embedding(c.vocab_size, dim)),
        text_decoder=layers.stack(block, c.n_layers, norm=norm),
        final_proj=layers.linear(dim, c.vocab_size, bias=False),
    )
    return Model(NAME, to_hparams(c), root, ties={EMBEDDING: OUTPUT})
