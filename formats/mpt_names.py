"""What llama.cpp and transformers call MPT's tensors. The legacy file has transformers' names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.architectures.config import from_settings, updated
from unity_ggml.formats.model import Model
from unity_ggml.formats.vocabulary import Vocabulary

# Ours, llama.cpp's and transformers'. Each replaces a part of a name, in turn.
_PARTS = (
    ("text_decoder_frontend.embed", "token_embd", "transformer.wte"),
    ("final_proj", "output", "lm_head"),
    ("text_decoder.layer_norm", "output_norm", "transformer.norm_f"),
    ("text_decoder.layers", "blk", "transformer.blocks"),
    ("self_attn_layer_norm", "attn_norm", "norm_1"),
    ("self_attn.qkv_proj", "attn_qkv", "attn.Wqkv"),
    ("self_attn.output_proj", "attn_output", "attn.out_proj"),
    ("ffn_layer_norm", "ffn_norm", "norm_2"),
    ("ffn.inner_proj", "ffn_up", "ffn.up_proj"),
    ("ffn.output_proj", "ffn_down", "ffn.down_proj"),
)
TRANSFORMERS_RULES = [(ours, theirs) for ours, _, theirs in _PARTS]


def stored_name(model: Model, name: str, is_legacy: bool = False) -> str:
    """Returns another program's name for a tensor. It stores a tied table as the embedding."""
    if name == mpt.OUTPUT and model.ties:
        name = mpt.EMBEDDING
    for ours, llama_cpp, transformers in _PARTS:
        name = name.replace(ours, transformers if is_legacy else llama_cpp)
    return name


def declared(settings: Mapping[str, Any], stored: Collection[str], vocabulary: Vocabulary) -> Model:
    """Returns the model that a file with these settings and these names of tensors holds."""
    has_bias = any(name.endswith(("attn_qkv.bias", "Wqkv.bias")) for name in stored)
    model = mpt.declare(updated(mpt.MptConfig(no_bias=not has_bias), settings))
    return replace(
        model, vocabulary=vocabulary, ties={} if "output.weight" in stored else model.ties
    )


def refusal(model: Model) -> str | None:
    """Returns why MPT's files cannot hold the model, or None if they can."""
    is_whole = model.root == mpt.declare(from_settings(mpt.MptConfig(), model.hparams)).root
    return None if is_whole and model.vocabulary else "MPT's files hold only whole models"
