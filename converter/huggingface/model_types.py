"""For each of transformers' model types: its config, its key rules and its tokenizer."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unity_ggml.converter import fairseq
from unity_ggml.converter.huggingface import seamless
from unity_ggml.converter.huggingface.byte_pairs import read_byte_pairs, read_language_model_tokens
from unity_ggml.converter.huggingface.mpt import mpt_config
from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.converter.huggingface.tokenizer import read_tokenizer
from unity_ggml.converter.keys import KeyRules, Rule
from unity_ggml.formats import Model, Tensor, UnityError, Vocabulary, mpt_names
from unity_ggml.formats.architectures import bart, mpt, nllb, unity, w2v_bert
from unity_ggml.formats.architectures.config import from_settings

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class ModelType:
    configure: Callable[[Settings, Collection[str]], Any]
    """The architecture's config, from the settings and the checkpoint's keys."""
    declare: Callable[[Any], Model]
    rules: KeyRules
    read_vocabulary: Callable[[Repository, Settings], Vocabulary | None] = lambda *_: None
    tables: Sequence[str] = ()
    """The keys of the tied tables. A missing one is the first that is there."""
    prefix: str = ""
    """What every key lacks if the model was saved without its head."""
    more_settings: Sequence[str] = ()


_CONFORMER: list[Rule] = [
    (r"^speech_encoder_frontend\.post_extract_", "speech_encoder.feature_projection."),
    (r"^speech_encoder_frontend\.model_dim_proj", "speech_encoder.feature_projection.projection"),
    (r"(\.inner\.layers\.\d+)\.layer_norm", r"\1.final_layer_norm"),
    (r"^speech_encoder\.inner\.", "speech_encoder.encoder."),
    (r"^(speech.*\.self_attn)\.([qkv])_proj", r"\1.linear_\2"),
    (r"^(speech.*\.self_attn)\.output_proj", r"\1.linear_out"),
    (r"^(speech.*)\.inner_proj", r"\1.intermediate_dense"),
    (r"^(speech.*)\.output_proj", r"\1.output_dense"),
    (r"\.sdpa\.rel_k_embed", ".distance_embedding"),
    (r"\.sdpa\.([uv])_bias", r".pos_bias_\1"),
    (r"\.sdpa\.r_proj", ".linear_pos"),
    (r"\.conv\.layer_norm", ".conv.depthwise_layer_norm"),
    (r"\.conv\.", ".conv_module."),
    (r"\.conv_layer_norm", ".conv_module.layer_norm"),
]

_SEAMLESS_TABLES = (
    "shared.weight",
    "text_decoder.embed_tokens.weight",
    "text_encoder.embed_tokens.weight",
    "lm_head.weight",
)
_SEAMLESS_RULES = KeyRules(
    rename=[
        *_CONFORMER,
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
        r"vocoder\..*",
        r".*\.embed_(char_)?positions\.weights",
    ],
)

_TEXT_TABLES = (
    "model.shared.weight",
    "model.decoder.embed_tokens.weight",
    "model.encoder.embed_tokens.weight",
    "lm_head.weight",
)
_TEXT_RULES = KeyRules(
    rename=[
        *fairseq.TRANSFORMER_LAYER,
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"_frontend\.pos_encoder", ".embed_positions"),
        (r"_frontend\.layer_norm", ".layernorm_embedding"),
        (r"^text_", "model."),
        (r"^final_proj\.weight", "lm_head.weight"),
        (r"^final_proj\.bias", "final_logits_bias"),
    ],
    drop=[r"model\.shared\.weight", r"model\...coder\.(version|embed_positions\.weights)"],
)


def _without_reserved_rows(table: Tensor) -> Tensor:
    """BART's table has two rows before that of position 0."""
    if len(table.shape) != 2:
        return table
    shape = (table.num_rows - 2, table.row_size)
    return replace(table, shape=shape, read=lambda start, stop: table.read(start + 2, stop + 2))


def _bart_config(settings: Settings, keys: Collection[str] = ()) -> bart.BartConfig:
    config = from_settings(bart.BartConfig(), settings)
    return replace(config, has_logits_bias="final_logits_bias" in keys)


def _bart_vocabulary(repository: Repository, settings: Settings) -> Vocabulary:
    config = _bart_config(settings)
    vocabulary, forced = read_byte_pairs(repository, config.vocab_size), config.forced_bos_token_id
    start = "".join(vocabulary.pieces[forced : forced + 1]) if forced is not None else ""
    return replace(vocabulary, source_start="<s>", target_start=start, sentence_level=False)


def _multilingual_vocabulary(repository: Repository, settings: Settings) -> Vocabulary:
    return read_tokenizer(repository, seamless.text_config(settings).vocab_info)


_PREPROCESSOR = ["preprocessor_config.json"]
_SEAMLESS = ModelType(
    seamless.unity_config,
    unity.declare,
    _SEAMLESS_RULES,
    _multilingual_vocabulary,
    _SEAMLESS_TABLES,
    more_settings=_PREPROCESSOR,
)
_MPT = ModelType(
    mpt_config,
    mpt.declare,
    KeyRules(
        [(re.escape(ours), theirs) for ours, theirs in mpt_names.TRANSFORMERS_RULES]
        + [
            (r"\.norm_([12f])", r"\g<0>", r".ln_\1"),
            (r"\.ffn\.(up|down)_proj", r"\g<0>", r".mlp.mlp_\1"),
        ]
    ),
    lambda repository, settings: read_language_model_tokens(
        repository, mpt_config(settings).vocab_size, settings["end_ids"]
    ),
    ("transformer.wte.weight", "lm_head.weight"),
    "transformer.",
)
MODEL_TYPES = {
    "seamless_m4t": _SEAMLESS,
    "seamless_m4t_v2": _SEAMLESS,
    "m2m_100": ModelType(
        seamless.text_config,
        nllb.declare,
        _TEXT_RULES,
        _multilingual_vocabulary,
        _TEXT_TABLES,
        "model.",
    ),
    "wav2vec2-bert": ModelType(
        lambda settings, keys: from_settings(w2v_bert.W2vBertConfig(), settings),
        w2v_bert.declare,
        KeyRules([*_CONFORMER, (r"^speech_encoder\.", "")], ["masked_spec_embed"]),
        more_settings=_PREPROCESSOR,
    ),
    "bart": ModelType(
        _bart_config,
        bart.declare,
        replace(
            _TEXT_RULES,
            fix={
                f"text_{side}coder_frontend.pos_encoder.weight": _without_reserved_rows
                for side in ("en", "de")
            },
        ),
        _bart_vocabulary,
        _TEXT_TABLES,
        "model.",
        ["generation_config.json"],
    ),
    "mpt": _MPT,
    "mosaic_gpt": _MPT,
}


def model_type_of(settings: Settings, where: str) -> ModelType:
    name, classes = settings.get("model_type"), str(settings.get("architectures"))
    refusals = {
        "NLLB's mixture of experts is not supported": name == "nllb-moe",
        "a vocoder is not supported": "hifigan" in f"{name}{classes}".lower(),
        "a text-to-unit model alone is not supported": "TextToUnit" in classes,
        "a quantized checkpoint (it has a quantization_config) is not supported; convert the"
        " model that it came from": settings.get("quantization_config"),
        f"the model type {name!r} is not supported; these are: {', '.join(MODEL_TYPES)}": str(name)
        not in MODEL_TYPES,
    }
    if refusal := next((message for message, applies in refusals.items() if applies), None):
        raise UnityError(f"{where}: {refusal}")
    return MODEL_TYPES[str(name)]
