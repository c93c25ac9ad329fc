"""Whisper."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from unity_ggml.converter.family import TEXT_RULES, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import GENERATION_CONFIG, Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.tokenizers.byte_pairs import read_with_control_tokens
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.architectures.config import from_settings

_RULES = KeyRules(
    [
        (r"^speech_encoder_frontend\.conv", "encoder.conv"),
        (r"^speech_", ""),
        *TEXT_RULES.rename,
        (r"^lm_head", "proj_out"),
    ]
)


def _config(settings: Settings, keys: Collection[str] = ()) -> whisper.WhisperConfig:
    return from_settings(whisper.WhisperConfig(), settings)


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    size = _config(settings).vocab_size
    vocabulary = read_with_control_tokens(repository, size)
    generation = repository.settings(GENERATION_CONFIG)
    is_multilingual = generation.get("is_multilingual", size >= 51865)
    protocol = replace(
        whisper.protocol_for(_config(settings), vocabulary.pieces, is_multilingual=is_multilingual),
        alignment_heads=tuple(map(tuple, generation.get("alignment_heads") or ())),
    )
    return Lexicon(vocabulary, protocol)


FAMILY = Family(
    "Whisper",
    ["whisper"],
    _config,
    whisper.declare,
    _RULES,
    {"WhisperTokenizer": _lexicon},
    read_defaults=lambda generation, protocol: {},
    tables=("decoder.embed_tokens.weight", "proj_out.weight"),
    input_table="decoder.embed_tokens.weight",
    top_names=("encoder", "decoder", "proj_out"),
)
