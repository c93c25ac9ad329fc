"""BART, a post-norm Transformer with learned positions, and mBART, which is pre-norm."""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import NormOrder, fixed, option, size, to_hparams
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

MBART = "mbart"
MBART_TRAITS = Traits(learns_directions=True)
TIES = {
    "text_encoder_frontend.embed.weight": "final_proj.weight",
    "text_decoder_frontend.embed.weight": "final_proj.weight",
}


@dataclass(frozen=True)
class BartConfig:
    """The fields of transformers' config that affect inference."""

    vocab_size: int = size(50265)
    d_model: int = size(1024)
    max_position_embeddings: int = size(1024)
    encoder_layers: int = size(12)
    encoder_attention_heads: int = size(16)
    encoder_ffn_dim: int = size(4096)
    decoder_layers: int = size(12)
    decoder_attention_heads: int = size(16)
    decoder_ffn_dim: int = size(4096)
    activation_function: str = "gelu"
    scale_embedding: bool = False
    decoder_start_token_id: int = fixed(2)
    forced_bos_token_id: int | None = None
    has_logits_bias: bool = option(False)


@dataclass(frozen=True)
class MBartConfig(BartConfig):
    # The protocol has the tokens that start a target.
    decoder_start_token_id: int = option(2)
    forced_bos_token_id: int | None = option(None)


def declare(c: BartConfig) -> Model:
    name, order = (MBART, NormOrder.PRE) if isinstance(c, MBartConfig) else ("bart", NormOrder.POST)
    dim, activation = c.d_model, layers.activation_kind(c.activation_function)
    frontend = layers.frontend(
        layers.embedding(c.vocab_size, dim),
        c.scale_embedding,
        pos_encoder=layers.module(
            "LearnedPositionEncoder",
            {"encoding_dim": dim, "max_seq_len": c.max_position_embeddings},
        ),
        layer_norm=layers.layer_norm(dim),
    )

    def stack(num_layers: int, num_heads: int, ffn_dim: int, *, decoder: bool) -> Layer:
        ffn = layers.feed_forward(dim, ffn_dim, activation)
        layer = layers.transformer_layer(dim, num_heads, ffn, 0, decoder=decoder, norm_order=order)
        return layers.stack(layer, num_layers, order)

    root = layers.module(
        GROUP,
        {"model_dim": dim},
        text_encoder_frontend=frontend,
        text_encoder=stack(
            c.encoder_layers, c.encoder_attention_heads, c.encoder_ffn_dim, decoder=False
        ),
        text_decoder_frontend=frontend,
        text_decoder=stack(
            c.decoder_layers, c.decoder_attention_heads, c.decoder_ffn_dim, decoder=True
        ),
        final_proj=layers.linear(dim, c.vocab_size, bias=c.has_logits_bias),
    )
    return Model(name, to_hparams(c), root, ties=TIES)
