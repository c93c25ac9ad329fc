"""For each of transformers' model types: its config, its key rules and its tokenizer."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from unity_ggml.converter import fairseq
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.huggingface import seamless
from unity_ggml.converter.huggingface.generation import GenerationConfig
from unity_ggml.converter.huggingface.mpt import mpt_config
from unity_ggml.converter.huggingface.t5 import RULES as _T5_RULES
from unity_ggml.converter.huggingface.t5 import is_encoder_alone, t5_config
from unity_ggml.converter.keys import KeyRules, Rule
from unity_ggml.converter.readers.wrappers import unwrap_keys
from unity_ggml.converter.supported import LONE_VOCODER, not_supported
from unity_ggml.converter.tokenizers.byte_pairs import read_byte_pairs, read_language_model_tokens
from unity_ggml.converter.tokenizers.multilingual import read_tokenizer
from unity_ggml.converter.tokenizers.unigram import read_t5_tokenizer
from unity_ggml.formats import Model, Tensor, UnityError, Vocabulary, mpt_names
from unity_ggml.formats.architectures import bart, mpt, nllb, t5, unity, w2v_bert
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.layer import Config
from unity_ggml.formats.parts import select

Settings = Mapping[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class ModelType:
    configure: Callable[[Settings, Collection[str]], Any]
    """Returns the architecture's config, given the settings and the checkpoint's keys."""
    declare: Callable[[Any], Model]
    rules: KeyRules
    """The rules for the keys that `unwrap` returns."""
    read_vocabulary: Callable[[Repository, Settings], Vocabulary] | None = None
    tables: Sequence[str] = ()
    """The keys of the tied tables. A missing one is the first that is there."""
    more_settings: Sequence[str] = ()
    top_names: Collection[str] = ()
    """What a key starts with, after any `model.` or `transformer.` that a task's class adds."""
    input_table: str = ""
    """The one of the `tables` that `get_input_embeddings` gives."""
    heads: Collection[str] = ()
    """The `top_names` of layers that come after all that we run."""
    read_defaults: Callable[[GenerationConfig, Vocabulary], Config] = (
        GenerationConfig.for_translation
    )
    """Returns the defaults of the runtime's options."""

    def unwrap(self, entries: Mapping[str, T], where: object) -> tuple[dict[str, T], list[str]]:
        """Returns the entries under the bare model's keys, and the keys that are left out."""
        bare, outside = unwrap_keys(entries, self.top_names, where)
        heads = [key for key in bare if key.partition(".")[0] in self.heads]
        return {key: entry for key, entry in bare.items() if key not in heads}, outside + heads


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
        r"vocoder\..*",  # It is matched on its own.
        r".*\.embed_(char_)?positions\.weights",
    ],
)

_TEXT_TABLES = (
    "shared.weight",
    "decoder.embed_tokens.weight",
    "encoder.embed_tokens.weight",
    "lm_head.weight",
)
_TEXT_TOP_NAMES = ("shared", "encoder", "decoder", "lm_head", "final_logits_bias")
_TEXT_RULES = KeyRules(
    rename=[
        *fairseq.TRANSFORMER_LAYER,
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"_frontend\.pos_encoder", ".embed_positions"),
        (r"_frontend\.layer_norm", ".layernorm_embedding"),
        (r"^text_", ""),
        (r"^final_proj\.weight", "lm_head.weight"),
        (r"^final_proj\.bias", "final_logits_bias"),
    ],
    drop=[r"shared\.weight", r"(en|de)coder\.(version|embed_positions\.weights)"],
)


def _without_reserved_rows(table: Tensor) -> Tensor:
    """Returns BART's table of positions without the two rows before that of position 0."""
    if len(table.shape) != 2:
        return table
    shape = (table.num_rows - 2, table.row_size)
    return replace(table, shape=shape, read=lambda start, stop: table.read(start + 2, stop + 2))


def _bart_config(settings: Settings, keys: Collection[str] = ()) -> bart.BartConfig:
    config = from_settings(bart.BartConfig(), settings)
    return replace(config, has_logits_bias="final_logits_bias" in keys)


def _bart_vocabulary(repository: Repository, settings: Settings) -> Vocabulary:
    config = _bart_config(settings)
    vocabulary = read_byte_pairs(repository, config.vocab_size)
    forced = config.forced_bos_token_id
    start = ""
    if forced is not None and forced < len(vocabulary.pieces):
        start = vocabulary.pieces[forced]
    return replace(vocabulary, source_start="<s>", target_start=start, sentence_level=False)


def _multilingual_vocabulary(repository: Repository, settings: Settings) -> Vocabulary:
    return read_tokenizer(repository, seamless.text_config(settings).vocab_info)


def _w2v_bert_config(settings: Settings, keys: Collection[str] = ()) -> w2v_bert.W2vBertConfig:
    # The layers that these two options add follow the encoder, and are left out with the head.
    encoder_only = {"add_adapter": False, "use_intermediate_ffn_before_adapter": False}
    return from_settings(w2v_bert.W2vBertConfig(), {**settings, **encoder_only})


_W2V_BERT_HEADS = ("intermediate_ffn", "adapter")
_PREPROCESSOR = ["preprocessor_config.json"]
_SEAMLESS = ModelType(
    seamless.unity_config,
    unity.declare,
    _SEAMLESS_RULES,
    _multilingual_vocabulary,
    _SEAMLESS_TABLES,
    top_names=(
        *("shared", "speech_encoder", "text_encoder", "text_decoder"),
        *("lm_head", "t2u_model", "vocoder"),
    ),
    input_table="text_decoder.embed_tokens.weight",
    read_defaults=partial(GenerationConfig.for_translation, language_is_given=True),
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
            (r"^transformer\.", ""),
        ]
    ),
    lambda repository, settings: read_language_model_tokens(
        repository, mpt_config(settings).vocab_size, settings["end_ids"]
    ),
    ("wte.weight", "lm_head.weight"),
    top_names=("wte", "blocks", "norm_f", "ln_f", "lm_head"),
    input_table="wte.weight",
    read_defaults=lambda generation, vocabulary: generation.for_language_model(),
)
_T5 = ModelType(
    t5_config,
    t5.declare,
    _T5_RULES,
    read_t5_tokenizer,
    _TEXT_TABLES,
    top_names=_TEXT_TOP_NAMES,
    input_table="shared.weight",
    read_defaults=GenerationConfig.for_translation_tasks,
)
_T5_ENCODER = replace(
    _T5,
    declare=lambda config: select(t5.declare(config), ["text_encoder"]),
    rules=replace(_T5_RULES, drop=[*_T5_RULES.drop, r"(decoder|lm_head)\..*"]),
    read_vocabulary=lambda repository, settings: read_t5_tokenizer(
        repository, {**settings, "task_specific_params": None}
    ),
    read_defaults=lambda generation, vocabulary: {},
)
_OTHER_TOKENIZERS = {
    "ByT5Tokenizer": "ByT5, which reads bytes in place of tokens,",
    "MyT5Tokenizer": "MyT5, which reads bytes in place of tokens,",
    "SMALL100Tokenizer": "SMaLL-100, which is told the target language in its source,",
    "BertTokenizer": "a model with BERT's WordPiece tokenizer",
}
MODEL_TYPES = {
    "seamless_m4t": _SEAMLESS,
    "seamless_m4t_v2": _SEAMLESS,
    "m2m_100": ModelType(
        seamless.text_config,
        nllb.declare,
        _TEXT_RULES,
        _multilingual_vocabulary,
        _TEXT_TABLES,
        top_names=_TEXT_TOP_NAMES,
        input_table="shared.weight",
    ),
    "wav2vec2-bert": ModelType(
        _w2v_bert_config,
        w2v_bert.declare,
        KeyRules([*_CONFORMER, (r"^speech_encoder\.", "")], ["masked_spec_embed"]),
        top_names=("feature_projection", "encoder", "masked_spec_embed", *_W2V_BERT_HEADS),
        heads=_W2V_BERT_HEADS,
        more_settings=_PREPROCESSOR,
    ),
    "bart": ModelType(
        _bart_config,
        bart.declare,
        replace(
            _TEXT_RULES,
            fix={
                "text_encoder_frontend.pos_encoder.weight": _without_reserved_rows,
                "text_decoder_frontend.pos_encoder.weight": _without_reserved_rows,
            },
        ),
        _bart_vocabulary,
        _TEXT_TABLES,
        top_names=_TEXT_TOP_NAMES,
        input_table="shared.weight",
    ),
    "t5": _T5,
    "mt5": _T5,
    "mpt": _MPT,
    "mosaic_gpt": _MPT,
}


def model_type_of(settings: Settings, where: str) -> ModelType:
    """Returns the model type that a config names, or raises if we cannot convert it."""
    name = settings.get("model_type")
    classes = str(settings.get("architectures"))
    if name is None:
        raise UnityError(f"{where}: its config.json has no model_type, so it is not transformers'")
    if "hifigan" in f"{name}{classes}".lower():
        raise UnityError(f"{where}: {LONE_VOCODER}")
    if what := _unsupported_kind(name, classes):
        raise UnityError(
            f"{where}: {not_supported(what)} (the model types {', '.join(MODEL_TYPES)})"
        )
    for key in "quantization_config", "quantization":  # The second is MLX's.
        if settings.get(key):
            raise UnityError(
                f"{where}: a quantized checkpoint (it has a {key}) is not supported;"
                " convert the model that it came from, in f32, f16 or bf16"
            )
    kind = MODEL_TYPES[str(name)]
    return _T5_ENCODER if kind is _T5 and is_encoder_alone(settings) else kind


def refuse_other_tokenizers(kind: ModelType, settings: Settings, repository: Repository) -> None:
    """Raises for a model that has a supported type's layers, but another kind of tokenizer."""
    name = repository.settings("tokenizer_config.json").get("tokenizer_class")
    name = str(name or settings.get("tokenizer_class")).removesuffix("Fast")
    # The published SMaLL-100 names M2M-100's tokenizer, and brings its own as code.
    if settings["model_type"] == "m2m_100" and repository.find("tokenization_small100.py"):
        name = "SMALL100Tokenizer"
    what = _OTHER_TOKENIZERS.get(name)
    if name == "RobertaTokenizer" and kind in (_T5, _T5_ENCODER):
        what = "a T5 with a byte-level BPE tokenizer, such as CodeT5,"
    if what:
        raise UnityError(f"{repository.where}: {not_supported(what)}")


def _unsupported_kind(model_type: object, classes: str) -> str | None:
    if model_type == "nllb-moe":
        return "NLLB's mixture of experts"
    if "TextToUnit" in classes:
        return "a text-to-unit model alone"
    if str(model_type) not in MODEL_TYPES:
        return f"the model type {model_type!r}"
    return None
