"""Folders that transformers saved: their config, and key rules for each model type."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.converter import byte_pairs, fairseq
from unity_ggml.converter.checkpoint import Checkpoint
from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.keys import KeyRules
from unity_ggml.formats import Model, Tensor, UnityError, Vocabulary
from unity_ggml.formats.architectures import bart, w2v_bert
from unity_ggml.formats.architectures.config import field_names, updated

CONFIG = "config.json"
MODEL_CARD = "README.md"
_PREPROCESSOR, _GENERATION = "preprocessor_config.json", "generation_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""In order of preference."""


@dataclass(frozen=True)
class ModelType:
    defaults: Any
    """The architecture's config, whose fields have transformers' names."""
    declare: Callable[[Any], Model]
    rules: KeyRules
    optional_files: Sequence[str] = ()
    read_vocabulary: Callable[[Path, Any], Vocabulary | None] = lambda folder, config: None
    from_weights: Callable[[Checkpoint], Mapping[str, Any]] = lambda checkpoint: {}
    """Config that only the checkpoint shows."""


_W2V_BERT_RULES = KeyRules(
    rename=[
        (r"^speech_encoder_frontend\.post_extract_layer_norm", "feature_projection.layer_norm"),
        (r"^speech_encoder_frontend\.model_dim_proj", "feature_projection.projection"),
        (r"^speech_encoder\.inner\.", "encoder."),
        (r"(\.layers\.\d+)\.layer_norm", r"\1.final_layer_norm"),
        (r"\.self_attn\.([qkv])_proj", r".self_attn.linear_\1"),
        (r"\.self_attn\.output_proj", ".self_attn.linear_out"),
        (r"\.sdpa\.rel_k_embed", ".distance_embedding"),
        (r"\.inner_proj", ".intermediate_dense"),
        (r"\.output_proj", ".output_dense"),
        (r"\.conv\.layer_norm", ".conv.depthwise_layer_norm"),
        (r"\.conv\.", ".conv_module."),
        (r"\.conv_layer_norm", ".conv_module.layer_norm"),
    ],
    drop=["masked_spec_embed"],
)


def _without_reserved_rows(table: Tensor) -> Tensor:
    """BART's table has two rows before that of position 0."""
    if len(table.shape) != 2:
        return table
    shape = (table.num_rows - 2, table.row_size)
    return replace(table, shape=shape, read=lambda start, stop: table.read(start + 2, stop + 2))


_BART_TABLES = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")
_BART_RULES = KeyRules(
    rename=[
        *fairseq.TRANSFORMER_LAYER,
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"_frontend\.pos_encoder", ".embed_positions"),
        (r"_frontend\.layer_norm", ".layernorm_embedding"),
        (r"^text_", "model.", ""),
        (
            r"^final_proj\.weight",
            "lm_head.weight",
            *(f"model.{k}" for k in _BART_TABLES),
            *_BART_TABLES,
        ),
        (r"^final_proj\.bias", "final_logits_bias"),
    ],
    drop=[r"(model\.)?shared\.weight", r"(model\.)?(en|de)coder\.version"],
    fix={
        f"text_{side}_frontend.pos_encoder.weight": _without_reserved_rows
        for side in ("encoder", "decoder")
    },
)


def _bart_vocabulary(folder: Path, config: bart.BartConfig) -> Vocabulary:
    vocabulary = byte_pairs.read_byte_pairs(folder, config.vocab_size)
    forced = config.forced_bos_token_id
    start = "".join(vocabulary.pieces[forced : forced + 1]) if forced is not None else ""
    return replace(vocabulary, source_start="<s>", target_start=start, sentence_level=False)


MODEL_TYPES = {
    "wav2vec2-bert": ModelType(
        w2v_bert.W2vBertConfig(), w2v_bert.declare, _W2V_BERT_RULES, [_PREPROCESSOR]
    ),
    "bart": ModelType(
        bart.BartConfig(),
        bart.declare,
        _BART_RULES,
        [_GENERATION, *byte_pairs.FILES],
        _bart_vocabulary,
        lambda checkpoint: {"has_logits_bias": "final_logits_bias" in checkpoint},
    ),
}


def read_config(folder: Path, where: str) -> tuple[ModelType, Any]:
    settings = read_mapping(folder / CONFIG)
    name = settings.get("model_type")
    if not isinstance(name, str) or name not in MODEL_TYPES:
        supported = ", ".join(MODEL_TYPES)
        raise UnityError(
            f"{where}: the model type {name!r} is not supported; these are: {supported}"
        )
    for other in folder / _PREPROCESSOR, folder / _GENERATION:
        if other.exists():
            settings = read_mapping(other) | {k: v for k, v in settings.items() if v is not None}
    defaults = MODEL_TYPES[name].defaults
    given = {key: settings[key] for key in field_names(defaults) if key in settings}
    return MODEL_TYPES[name], updated(defaults, given)


def read_license(folder: Path) -> str:
    """The licence in the front matter of the folder's model card, if it has one."""
    if not (readme := folder / MODEL_CARD).exists():
        return ""
    text = readme.read_text(encoding="utf-8-sig", errors="replace")
    front_matter = text.split("\n---")[0] if text.startswith("---") else ""
    found = re.search(r"""^license:\s*-?\s*["']?([\w.+-]+)""", front_matter, re.MULTILINE)
    return found[1] if found else ""
