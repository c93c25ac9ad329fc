"""NLLB: a pre-norm Transformer with one table for both embeddings and the output."""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import option, size, to_hparams
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

TIES = {
    "text_encoder_frontend.embed.weight": "final_proj.weight",
    "text_decoder_frontend.embed.weight": "final_proj.weight",
    "text_encoder_frontend.pos_encoder": "text_decoder_frontend.pos_encoder",
}


@dataclass(frozen=True)
class VocabularyInfo:
    size: int = size(256206)
    unk_idx: int | None = 1
    bos_idx: int | None = 2
    eos_idx: int | None = 3
    pad_idx: int | None = 0


@dataclass(frozen=True)
class NllbConfig:
    """fairseq2's config. The defaults are those of the 600M model."""

    model_dim: int = size(1024)
    max_seq_len: int = size(1024)
    vocab_info: VocabularyInfo = VocabularyInfo()
    num_encoder_layers: int = size(12)
    num_decoder_layers: int = size(12)
    num_encoder_attn_heads: int = size(16)
    num_decoder_attn_heads: int = size(16)
    ffn_inner_dim: int = size(4096)
    dropout_p: float = 0.1
    first_position: int = option(2)


DENSE_1B = NllbConfig(num_encoder_layers=24, num_decoder_layers=24, ffn_inner_dim=8192)
PRESETS = {
    "dense_600m": NllbConfig(),
    "dense_1b": DENSE_1B,
    "dense_3b": NllbConfig(2048, num_encoder_layers=24, num_decoder_layers=24, ffn_inner_dim=8192),
}


def text_layers(c: NllbConfig, activation: str = "ReLU") -> dict[str, Layer]:
    """The text model, under the names that it has inside UnitY."""
    ffn = layers.feed_forward(c.model_dim, c.ffn_inner_dim, activation)
    vocab = c.vocab_info
    frontend = layers.embedding_frontend(
        c.model_dim, vocab.size, vocab.pad_idx, c.max_seq_len, c.first_position, c.dropout_p
    )
    encoder_layer = layers.transformer_layer(
        c.model_dim, c.num_encoder_attn_heads, ffn, c.dropout_p, decoder=False
    )
    decoder_layer = layers.transformer_layer(
        c.model_dim, c.num_decoder_attn_heads, ffn, c.dropout_p, decoder=True
    )
    return {
        "text_encoder_frontend": frontend,
        "text_encoder": layers.stack(encoder_layer, c.num_encoder_layers),
        "text_decoder_frontend": frontend,
        "text_decoder": layers.stack(decoder_layer, c.num_decoder_layers),
        "final_proj": layers.linear(c.model_dim, vocab.size, bias=False),
    }


def declare(c: NllbConfig) -> Model:
    root = Layer(GROUP, {"model_dim": c.model_dim}, text_layers(c))
    return Model("nllb", to_hparams(c) | {"multilingual": True}, root, ties=TIES)
