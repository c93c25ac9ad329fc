"""Marian: BART's stacks, with sinusoidal positions and no norm after the embedding."""

from __future__ import annotations

from dataclasses import dataclass, replace

from unity_ggml.formats.architectures import bart, layers, nllb
from unity_ggml.formats.architectures.config import option, size
from unity_ggml.formats.layer import Layer
from unity_ggml.formats.model import Model


@dataclass(frozen=True)
class MarianConfig(bart.BartConfig):
    vocab_size: int = size(58101)
    decoder_vocab_size: int = size(58101)
    share_encoder_decoder_embeddings: bool = True
    # The protocol has the tokens that start a target.
    decoder_start_token_id: int = option(58100)
    forced_bos_token_id: int | None = option(None)


def declare(c: MarianConfig) -> Model:
    def frontend(num_tokens: int) -> Layer:
        usual = layers.embedding_frontend(
            c.d_model, num_tokens, None, c.max_position_embeddings, 0, 0, c.scale_embedding
        )
        positions = usual.children["pos_encoder"]
        positions = replace(positions, options={**positions.options, "vaswani_frequencies": True})
        return replace(usual, children={**usual.children, "pos_encoder": positions})

    model = bart.declare(c)
    own = {
        "text_encoder_frontend": frontend(c.vocab_size),
        "text_decoder_frontend": frontend(c.decoder_vocab_size),
        "final_proj": layers.linear(c.d_model, c.decoder_vocab_size, bias=c.has_logits_bias),
    }
    ties = dict(nllb.TIES)
    if not c.share_encoder_decoder_embeddings:
        del ties["text_encoder_frontend.embed.weight"]
    root = replace(model.root, children={**model.root.children, **own})
    return replace(model, architecture="marian", root=root, ties=ties)
