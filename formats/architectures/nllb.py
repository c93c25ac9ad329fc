"""NLLB: a pre-norm Transformer with one table for both embeddings and the output."""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import option, size, to_hparams
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

NAME = "nllb"
# Its layers have the names that they have inside UnitY: fairseq2's `encoder` is `text_encoder`.
TRAITS = Traits(added_prefix="text_")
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
    activation: str = option("relu")
    scale_embedding: bool = option(True)
    decoder_ffn_inner_dim: int | None = option(None)
    """None if the decoder has the encoder's `ffn_inner_dim`."""
    target_vocab_size: int | None = option(None)
    """Set for a bilingual model, whose three tables are its own."""


DENSE_1B = NllbConfig(num_encoder_layers=24, num_decoder_layers=24, ffn_inner_dim=8192)
BILINGUAL = NllbConfig(512, 1024, VocabularyInfo(10000, 3, 0, 2, 1), 4, 2, ffn_inner_dim=2048)
"""The sizes that Meta's `mt.py` fixes."""
PRESETS = {
    "dense_300m": NllbConfig(num_encoder_layers=6, num_decoder_layers=6, dropout_p=0.3),
    "dense_600m": NllbConfig(),
    "dense_1b": DENSE_1B,
    "dense_3b": NllbConfig(2048, num_encoder_layers=24, num_decoder_layers=24, ffn_inner_dim=8192),
}


def text_layers(c: NllbConfig) -> dict[str, Layer]:
    """Returns the text model's layers, under the names that they have inside UnitY."""
    dim, vocab = c.model_dim, c.vocab_info
    target_size = c.target_vocab_size or vocab.size

    def frontend(size: int) -> Layer:
        return layers.embedding_frontend(
            dim,
            size,
            vocab.pad_idx,
            c.max_seq_len,
            c.first_position,
            c.dropout_p,
            c.scale_embedding,
        )

    def stack(num_layers: int, num_heads: int, ffn_dim: int, *, decoder: bool) -> Layer:
        ffn = layers.feed_forward(dim, ffn_dim, layers.activation_kind(c.activation))
        layer = layers.transformer_layer(dim, num_heads, ffn, c.dropout_p, decoder=decoder)
        return layers.stack(layer, num_layers)

    decoder_ffn_dim = c.decoder_ffn_inner_dim or c.ffn_inner_dim
    return {
        "text_encoder_frontend": frontend(vocab.size),
        "text_encoder": stack(
            c.num_encoder_layers, c.num_encoder_attn_heads, c.ffn_inner_dim, decoder=False
        ),
        "text_decoder_frontend": frontend(target_size),
        "text_decoder": stack(
            c.num_decoder_layers, c.num_decoder_attn_heads, decoder_ffn_dim, decoder=True
        ),
        "final_proj": layers.linear(dim, target_size, bias=False),
    }


def declare(c: NllbConfig) -> Model:
    root = Layer(GROUP, {"model_dim": c.model_dim}, text_layers(c))
    if c.target_vocab_size:
        ties = {alias: owner for alias, owner in TIES.items() if "pos_encoder" in alias}
        return Model(NAME, {"multilingual": False}, root, ties=ties)
    return Model(NAME, to_hparams(c) | {"multilingual": True}, root, ties=TIES)
