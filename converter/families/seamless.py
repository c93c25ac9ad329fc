"""SeamlessM4T v1 and v2. The defaults of their settings are transformers'."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.families.nllb import TextSettings, text_config, with_language_tokens
from unity_ggml.converter.families.w2v_bert import CONFORMER_RULES
from unity_ggml.converter.family import PLAIN_TOKENIZERS, Family, Lexicon, Settings
from unity_ggml.converter.generation import GenerationConfig
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.tokenizers.multilingual import (
    CHARACTER_MAP,
    STRIP_RIGHT,
    TokenizerClass,
    read_tokenizer,
    replacing,
)
from unity_ggml.formats.architectures import unity
from unity_ggml.formats.architectures.config import fixed, from_settings, size
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo
from unity_ggml.formats.architectures.t2u import (
    DurationPredictorConfig,
    NarDecoderConfig,
    NarFrontendConfig,
    T2UConfig,
)
from unity_ggml.formats.architectures.unity import ShawConfig, SpeechEncoderConfig, UnitYConfig

log = logging.getLogger(__name__)

_TEXT = TextSettings(
    vocab_size=256102,
    encoder_layers=24,
    encoder_ffn_dim=8192,
    decoder_layers=24,
    decoder_ffn_dim=8192,
    pad_token_id=0,
    bos_token_id=2,
    eos_token_id=3,
    decoder_start_token_id=3,
)
_RULES = KeyRules(
    rename=[
        *CONFORMER_RULES,
        # These two names cross.
        (r"^speech_encoder\.inner_layer_norm", "speech_encoder.encoder.layer_norm"),
        (r"^speech_encoder\.layer_norm", "speech_encoder.inner_layer_norm"),
        (r"^speech_encoder\.proj1", "speech_encoder.intermediate_ffn.intermediate_dense"),
        (r"^speech_encoder\.proj2", "speech_encoder.intermediate_ffn.output_dense"),
        (r"\.adaptor_layers\.", ".adapter.layers."),
        (r"_attn\.output_proj", "_attn.out_proj"),
        (r"\.encoder_decoder_attn", ".cross_attention"),
        (r"\.ffn\.inner_proj", ".ffn.fc1"),
        (r"\.ffn\.output_proj", ".ffn.fc2"),
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"^final_proj", "lm_head"),
        (r"^t2u_model\.final_proj", "t2u_model.lm_head", "t2u_model.decoder.embed_tokens"),
        (r"_frontend\.(variance_adaptor\.)?", "."),
        (r"(\.conv[12])\.0\.", r"\1."),
        (r"\.conv1d\.", "."),
        (r"\.conv1d_layer_norm", ".conv_layer_norm"),
        (r"t2u_model\.(?=..coder)", "t2u_model.model."),
    ],
    drop=[
        r"shared\.weight",
        r"text_encoder\.embed_tokens\.weight",
        r"vocoder\..*",  # It is matched on its own.
        r".*\.embed_(char_)?positions\.weights",
    ],
)


@dataclass(frozen=True)
class _Speech:
    speech_encoder_layers: int = size(24)
    speech_encoder_attention_heads: int = size(16)
    speech_encoder_intermediate_size: int = size(4096)
    speech_encoder_hidden_act: str = "swish"
    speech_encoder_chunk_size: int | None = None
    speech_encoder_left_chunk_num: int | None = None
    layer_norm_eps: float = 1e-5
    feature_projection_input_dim: int = size(160)
    conv_depthwise_kernel_size: int = size(31)
    position_embeddings_type: str = "relative"
    max_source_positions: int = size(4096)
    left_max_position_embeddings: int = 64
    right_max_position_embeddings: int = 8
    add_adapter: bool = fixed(True)
    num_adapter_layers: int = size(1)
    adaptor_kernel_size: int = size(8)
    adaptor_stride: int = size(8)
    sampling_rate: int = fixed(16000)
    stride: int = size(2)


_V2_SPEECH = _Speech(
    speech_encoder_chunk_size=20000,
    speech_encoder_left_chunk_num=128,
    position_embeddings_type="relative_key",
)


@dataclass(frozen=True)
class _Units:
    t2u_vocab_size: int = size(10082)
    t2u_max_position_embeddings: int = size(2048)
    t2u_encoder_layers: int = 6
    t2u_encoder_attention_heads: int = size(16)
    t2u_encoder_ffn_dim: int = size(8192)
    t2u_decoder_layers: int = size(6)
    t2u_decoder_attention_heads: int = size(16)
    t2u_decoder_ffn_dim: int = size(8192)
    t2u_variance_predictor_embed_dim: int = size(1024)
    t2u_variance_predictor_hidden_dim: int = size(256)
    t2u_variance_predictor_kernel_size: int = size(3)
    char_vocab_size: int = size(10943)
    t2u_max_new_tokens: int = size(1024)
    t2u_pad_token_id: int = 1
    t2u_eos_token_id: int = 2
    t2u_activation_function: str = "relu"
    t2u_scale_embedding: bool = True
    vocoder_offset: int = 4


def _config(settings: Settings, keys: Collection[str]) -> UnitYConfig:
    """Returns a config with the parts that `keys` has, or with all of them if `keys` is empty."""

    def has(part: str) -> bool:
        return not keys or any(key.startswith(part) and ".layers." in key for key in keys)

    is_v2 = settings["model_type"].endswith("v2")
    text = text_config(_TEXT, settings)
    if settings.get("speech_encoder_left_chunk_num") == -1:
        settings = {**settings, "speech_encoder_left_chunk_num": None}
    defaults = _V2_SPEECH if is_v2 else _Speech()
    c = from_settings(defaults, settings)
    if c.position_embeddings_type != defaults.position_embeddings_type:
        raise UnityError(
            f"position_embeddings_type = {c.position_embeddings_type!r} is not supported"
        )
    shaw = ShawConfig(c.left_max_position_embeddings, c.right_max_position_embeddings)
    speech = SpeechEncoderConfig(
        text.model_dim,
        c.max_source_positions,
        c.feature_projection_input_dim,
        num_fbank_channels=c.feature_projection_input_dim // c.stride,
        fbank_stride=c.stride,
        pos_encoder_type="shaw_relative" if is_v2 else "relative",
        num_encoder_layers=c.speech_encoder_layers,
        num_encoder_attn_heads=c.speech_encoder_attention_heads,
        ffn_inner_dim=c.speech_encoder_intermediate_size,
        depthwise_conv_kernel_size=c.conv_depthwise_kernel_size,
        shaw_rel_pos_sdpa_config=shaw if is_v2 else None,
        pad_last_frame=True,
        activation=c.speech_encoder_hidden_act,
        outer_eps=c.layer_norm_eps,
        chunk_size=c.speech_encoder_chunk_size if is_v2 else None,
        left_chunks=c.speech_encoder_left_chunk_num,
    )
    return UnitYConfig(
        text.model_dim,
        speech,
        text,
        _t2u_config(settings, text, is_v2) if has("t2u") else None,
        use_text_encoder=has("text_encoder"),
        use_speech_encoder=has("speech_encoder"),
        num_adaptor_layers=c.num_adapter_layers,
        adaptor_kernel_size=c.adaptor_kernel_size,
        adaptor_stride=c.adaptor_stride,
        adaptor_padding=c.adaptor_stride // 2,
        adaptor_expansion_dim=c.speech_encoder_intermediate_size,
    )


def _t2u_config(settings: Settings, text: NllbConfig, is_v2: bool) -> T2UConfig:
    shared = _Units(
        t2u_activation_function=text.activation, t2u_scale_embedding=text.scale_embedding
    )
    c = from_settings(shared, {key: value for key, value in settings.items() if value is not None})
    if settings.get("t2u_decoder_start_token_id") not in (None, c.t2u_eos_token_id):
        log.warning("the runtime starts units with t2u_eos_token_id, not with their start token")
    model_dim = text.model_dim
    config = T2UConfig(
        model_dim,
        c.t2u_max_position_embeddings,
        VocabularyInfo(c.t2u_vocab_size, 3, 0, c.t2u_eos_token_id, c.t2u_pad_token_id),
        c.t2u_encoder_layers,
        c.t2u_decoder_layers,
        num_encoder_attn_heads=c.t2u_encoder_attention_heads,
        num_decoder_attn_heads=c.t2u_decoder_attention_heads,
        ffn_inner_dim=c.t2u_encoder_ffn_dim,
        decoder_ffn_inner_dim=c.t2u_decoder_ffn_dim,
        activation=c.t2u_activation_function,
        scale_embedding=c.t2u_scale_embedding,
        unit_offset=c.vocoder_offset,
        follows_transformers=True,
        max_new_tokens=c.t2u_max_new_tokens,
    )
    if not is_v2:
        return config
    duration = DurationPredictorConfig(
        c.t2u_variance_predictor_hidden_dim,
        c.t2u_variance_predictor_kernel_size,
        input_dim=c.t2u_variance_predictor_embed_dim,
    )
    return replace(
        config,
        nar_decoder_frontend_config=NarFrontendConfig(duration_predictor_config=duration),
        nar_decoder_config=NarDecoderConfig(
            char_vocabulary_size=c.char_vocab_size, conv1d_inner_dim=model_dim
        ),
    )


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    spaces = replacing(" +▁", "▁"), replacing("^▁+$", ""), replacing(" {2,}", "▁")
    kind = TokenizerClass(
        [replacing(r"[\n\r\t]", " "), CHARACTER_MAP, STRIP_RIGHT, *spaces], "first"
    )
    vocabulary = read_tokenizer(repository, text_config(_TEXT, settings).vocab_info, kind)
    return with_language_tokens(repository, vocabulary)


FAMILY = Family(
    "SeamlessM4T v1 and v2",
    ["seamless_m4t", "seamless_m4t_v2"],
    _config,
    unity.declare,
    _RULES,
    dict.fromkeys(["SeamlessM4TTokenizer", "NllbTokenizer", *PLAIN_TOKENIZERS], _lexicon),
    partial(GenerationConfig.for_translation, language_is_given=True),
    tables=(
        *("shared.weight", "text_decoder.embed_tokens.weight"),
        *("text_encoder.embed_tokens.weight", "lm_head.weight"),
    ),
    input_table="text_decoder.embed_tokens.weight",
    top_names=(
        *("shared", "speech_encoder", "text_encoder", "text_decoder"),
        *("lm_head", "t2u_model", "vocoder"),
    ),
    more_settings=["preprocessor_config.json"],
)
