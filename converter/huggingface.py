"""Folders that transformers saved: their config, and key rules for each model type."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.keys import KeyRules
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.architectures import w2v_bert
from unity_ggml.formats.architectures.config import field_names, updated

CONFIG = "config.json"
OPTIONAL_FILES = ("preprocessor_config.json", "README.md")
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""In order of preference."""


@dataclass(frozen=True)
class ModelType:
    configure: Callable[[Mapping[str, Any]], Any]
    """From the folder's settings to the architecture's config."""
    declare: Callable[[Any], Model]
    rules: KeyRules


def _w2v_bert_config(settings: Mapping[str, Any]) -> w2v_bert.W2vBertConfig:
    config = w2v_bert.W2vBertConfig()
    return updated(config, {key: settings[key] for key in field_names(config) if key in settings})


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

MODEL_TYPES = {"wav2vec2-bert": ModelType(_w2v_bert_config, w2v_bert.declare, _W2V_BERT_RULES)}


def read_config(folder: Path, where: str) -> tuple[ModelType, Any]:
    settings = read_mapping(folder / CONFIG)
    name = settings.get("model_type")
    if not isinstance(name, str) or name not in MODEL_TYPES:
        supported = ", ".join(MODEL_TYPES)
        raise UnityError(
            f"{where}: the model type {name!r} is not supported; these are: {supported}"
        )
    if (preprocessor := folder / "preprocessor_config.json").exists():
        settings = read_mapping(preprocessor) | settings
    return MODEL_TYPES[name], MODEL_TYPES[name].configure(settings)


def read_license(folder: Path) -> str:
    """The licence in the front matter of the folder's model card, if it has one."""
    if not (readme := folder / "README.md").exists():
        return ""
    text = readme.read_text(encoding="utf-8-sig", errors="replace")
    front_matter = text.split("\n---")[0] if text.startswith("---") else ""
    found = re.search(r"""^license:\s*-?\s*["']?([\w.+-]+)""", front_matter, re.MULTILINE)
    return found[1] if found else ""
