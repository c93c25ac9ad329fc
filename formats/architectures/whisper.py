"""Whisper: two convolutions over a log-mel spectrogram, and a pre-norm Transformer.

Its GGUF is in our own layout. `speech_encoder_frontend` is of the kind `LogMelFrontend`, which
takes a window's `num_mel_bins` features through `conv1`, `conv2` and `pos_encoder`. Each position
stands for 20 ms, so `max_seq_len` gives the window's length.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import whisper_facts
from unity_ggml.formats.architectures import layers
from unity_ggml.formats.architectures.config import fixed, size, to_hparams
from unity_ggml.formats.architectures.speech_layers import conv1d
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.layer import GROUP, Layer, Value
from unity_ggml.formats.model import Model
from unity_ggml.formats.protocol import FROM, SEQUENCE_TO_SEQUENCE, TASK, Direction, Protocol

NAME = "whisper"
TRAITS = Traits(has_off_centre_table=True, runs_in=("whisper.cpp",))
TIES = {"text_decoder_frontend.embed.weight": "final_proj.weight"}
_NUM_ENGLISH_TOKENS = 50256
_LANGUAGE = re.compile(r"<\|[a-z]{2,3}\|>")


@dataclass(frozen=True)
class WhisperConfig:
    """The fields of transformers' config that affect inference. The defaults are those of tiny."""

    vocab_size: int = size(51865)
    num_mel_bins: int = size(80)
    d_model: int = size(384)
    max_source_positions: int = size(1500)
    encoder_layers: int = size(4)
    encoder_attention_heads: int = size(6)
    encoder_ffn_dim: int = size(1536)
    max_target_positions: int = size(448)
    decoder_layers: int = size(4)
    decoder_attention_heads: int = size(6)
    decoder_ffn_dim: int = size(1536)
    activation_function: str = "gelu"
    scale_embedding: bool = fixed(False)


def declare(c: WhisperConfig) -> Model:
    dim, activation = c.d_model, layers.activation_kind(c.activation_function)
    norm = layers.layer_norm(dim)

    def positions(count: int) -> Layer:
        return layers.module("LearnedPositionEncoder", {"encoding_dim": dim, "max_seq_len": count})

    def attention(num_heads: int, causal: bool = False, **options: Value) -> Layer:
        plain = layers.attention(dim, num_heads, layers.plain_sdpa(0), causal=causal, **options)
        keys = layers.linear(dim, dim, bias=False)
        return replace(plain, children={**plain.children, "k_proj": keys})

    encoder_layer = {
        "self_attn": attention(c.encoder_attention_heads, long_memory=True),
        "ffn": layers.feed_forward(dim, c.encoder_ffn_dim, activation),
    }
    decoder_layer = {
        "self_attn": attention(c.decoder_attention_heads, causal=True),
        "encoder_decoder_attn": attention(c.decoder_attention_heads, long_memory=True),
        "ffn": layers.feed_forward(dim, c.decoder_ffn_dim, activation),
    }
    root = layers.module(
        GROUP,
        {"model_dim": dim},
        speech_encoder_frontend=layers.module(
            "LogMelFrontend",
            {"num_mel_bins": c.num_mel_bins, "model_dim": dim},
            conv1=conv1d(c.num_mel_bins, dim, 3, padding=1, bias=True),
            activation=layers.activation("GELU"),
            conv2=conv1d(dim, dim, 3, stride=2, padding=1, bias=True),
            pos_encoder=positions(c.max_source_positions),
        ),
        speech_encoder=layers.stack(layers.block(encoder_layer, norm, False), c.encoder_layers),
        text_decoder_frontend=layers.frontend(
            layers.embedding(c.vocab_size, dim), pos_encoder=positions(c.max_target_positions)
        ),
        text_decoder=layers.stack(layers.block(decoder_layer, norm, True), c.decoder_layers),
        final_proj=layers.linear(dim, c.vocab_size, bias=False),
    )
    return Model(NAME, to_hparams(c), root, ties=TIES)


def protocol_for(
    c: WhisperConfig, pieces: Sequence[str], *, is_multilingual: bool, name: str = ""
) -> Protocol:
    """Returns the protocol that OpenAI's code follows for a model with these sizes and tokens.

    The model's `name` tells large-v1 from large-v2, which have the same sizes.
    """
    ids = {piece: index for index, piece in enumerate(pieces)}

    def token(*names: str) -> int:
        for each in names:
            if f"<|{each}|>" in ids:
                return ids[f"<|{each}|>"]
        raise UnityError(f"the tokenizer has no <|{names[0]}|>, which Whisper needs")

    start, plain, end = token("startoftranscript"), token("notimestamps"), token("endoftext")
    markers = {"context": token("startofprev"), "no_speech": token("nospeech", "nocaptions")}
    tasks = {task: token(task) for task in ("transcribe", "translate")}
    controls = {start, token("startoflm"), *markers.values(), *tasks.values()}
    english = Protocol(
        SEQUENCE_TO_SEQUENCE,
        target=(start, plain),
        ends=(end,),
        never_written=tuple(sorted(controls | whisper_facts.symbol_tokens(ids))),
        languages={"en": None},
        directions=(Direction("en", "en"),),
        sentence_level=False,
        never_first=tuple(ids[piece] for piece in (spell(b" "), pieces[end]) if piece in ids),
        markers=markers,
        alignment_heads=whisper_facts.alignment_heads(shape_of(c, pieces), name),
    )
    if not is_multilingual:
        return english
    languages = language_tokens(pieces)
    # Turbo and the distilled models, whose decoders were cut short, learned only to transcribe.
    translates = c.decoder_layers >= c.encoder_layers and "en" in languages
    return replace(
        english,
        target=(start, FROM, TASK, plain),
        languages=languages,
        directions=(Direction("", "en"),) if translates else transcribing(languages),
        markers=markers | tasks,
    )


def has_multilingual_text(pieces: Sequence[str]) -> bool:
    """The English models have GPT-2's text tokens, which are one fewer."""
    return "<|endoftext|>" not in pieces[_NUM_ENGLISH_TOKENS : _NUM_ENGLISH_TOKENS + 1]


def shape_of(c: WhisperConfig, pieces: Sequence[str]) -> whisper_facts.Shape:
    sizes = c.num_mel_bins, c.decoder_layers, c.decoder_attention_heads
    return whisper_facts.Shape(has_multilingual_text(pieces), *sizes)


def is_distilled(c: WhisperConfig) -> bool:
    """Turbo's decoder was cut short too, but it was then trained on every language."""
    is_turbo = (c.num_mel_bins, c.encoder_layers, c.decoder_layers) == (128, 32, 4)
    return c.decoder_layers < c.encoder_layers and not is_turbo


def language_tokens(pieces: Sequence[str]) -> dict[str, int]:
    """Returns the token of each language, also of one that a fine-tune added."""
    return {piece[2:-2]: index for index, piece in enumerate(pieces) if _LANGUAGE.fullmatch(piece)}


def transcribing(codes: Iterable[str]) -> tuple[Direction, ...]:
    """Returns the directions of a model that does not translate."""
    return tuple(Direction(code, code) for code in codes)
