"""Whisper."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from unity_ggml.base.errors import UnityError
from unity_ggml.converter import whisper_generation
from unity_ggml.converter.family import TEXT_RULES, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.tokenizers.whisper_tokens import published_tokenizer, read_whisper_tokens
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.parts import select
from unity_ggml.formats.protocol import Protocol

_EMBEDDING, _OUTPUT = "decoder.embed_tokens.weight", "proj_out.weight"
_RENAME = [
    (r"^speech_encoder_frontend\.conv", "encoder.conv"),
    (r"^speech_", ""),
    *TEXT_RULES.rename,
    (r"^lm_head", "proj_out"),
]
_POSITIONS_PER_SECOND = 50


def _config(settings: Settings, keys: Collection[str] = ()) -> whisper.WhisperConfig:
    config = from_settings(whisper.WhisperConfig(), settings)
    # transformers 5 saves a processor's settings in one file.
    nested = settings.get("feature_extractor")
    _check_features({**settings, **nested} if isinstance(nested, dict) else settings, config)
    return config


def _check_features(settings: Settings, config: whisper.WhisperConfig) -> None:
    """Raises unless the model was given the features that the runtime computes."""
    computed = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "feature_size": config.num_mel_bins,
        "chunk_length": config.max_source_positions / _POSITIONS_PER_SECOND,
        "sampling_rate": 16000,
        "n_fft": 400,
        "hop_length": 160,
        "padding_side": "right",
        "padding_value": 0,
        "dither": 0,
    }
    for key, value in computed.items():
        if settings.get(key) not in (None, value):
            raise UnityError(
                f"the preprocessor's config has {key} = {settings[key]!r:.40}, but for this model"
                f" the runtime computes {value!r}; correct it, if training did not use it"
            )


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    """The protocol depends on the generation config, and so comes later."""
    return Lexicon(read_whisper_tokens(repository, _config(settings).vocab_size), Protocol())


def _variant(settings: Settings) -> Family | None:
    classes = str(settings.get("architectures"))
    if "ForCausalLM" in classes:
        raise UnityError("Whisper's decoder alone hears nothing; convert the whole model")
    return _ENCODER_ALONE if "Classification" in classes or "Encoder" in classes else None


FAMILY = Family(
    "Whisper",
    ["whisper"],
    _config,
    whisper.declare,
    KeyRules(_RENAME),
    {"WhisperTokenizer": _lexicon},
    usual_tokenizer=lambda settings: published_tokenizer(_config(settings).vocab_size),
    read_protocol=whisper_generation.read_protocol,
    read_defaults=whisper_generation.read_defaults,
    tables=(_EMBEDDING, _OUTPUT),
    input_table=_EMBEDDING,
    output_table=_OUTPUT,
    top_names=("encoder", "decoder", "proj_out"),
    more_settings=["preprocessor_config.json", "processor_config.json"],
    variant=_variant,
)
_ENCODER_ALONE = replace(
    FAMILY,
    declare=lambda config: select(whisper.declare(config), ["speech"]),
    rules=KeyRules([*_RENAME, (r"^encoder\.", "")]),
    tokenizers={},
    tables=(),
    top_names=("conv1", "conv2", "embed_positions", "layers", "layer_norm"),
)
