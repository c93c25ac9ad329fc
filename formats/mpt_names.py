"""What llama.cpp and transformers call MPT's tensors. The legacy file has transformers' names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.architectures.config import updated
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Tensor

Dialect = Literal["llama.cpp", "transformers"]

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


def stored_name(model: Model, name: str, dialect: Dialect) -> str:
    """Returns another program's name for a tensor. It stores a tied table as the embedding."""
    if name == mpt.OUTPUT and model.ties:
        name = mpt.EMBEDDING
    for ours, llama_cpp, transformers in _PARTS:
        name = name.replace(ours, transformers if dialect == "transformers" else llama_cpp)
    return name


def restore(
    file: MappedFile, settings: Mapping[str, Any], stored: Mapping[str, Tensor], dialect: Dialect
) -> tuple[Model, dict[str, str]]:
    """Returns the model, and our name for each stored tensor. An unknown one keeps its name."""
    has_bias = any(name.endswith(("attn_qkv.bias", "Wqkv.bias")) for name in stored)
    try:
        model = mpt.declare(updated(mpt.MptConfig(no_bias=not has_bias), settings))
    except UnityError as error:
        raise file.error(f"the file is damaged or not supported: {error}") from None
    if "output.weight" in stored:
        model = replace(model, ties={})
    known = {stored_name(model, n, dialect): n for n in model.specs if n not in model.ties}
    names = {name: known.get(name, name) for name in stored}
    # The tensors go in their declared order, and any unknown ones follow.
    in_order = [name for name in (*known, *stored) if name in stored]
    tensors = {names[n]: replace(stored[n], rounded_to=stored[n].type) for n in in_order}
    return replace(model, tensors=tensors), names


def refusal(model: Model) -> str | None:
    """Returns why MPT's files cannot hold the model, or None if they can."""
    is_whole = model.root == mpt.declare(updated(mpt.MptConfig(), _config(model))).root
    return None if is_whole and model.vocabulary else "MPT's files hold only whole models"


def _config(model: Model) -> dict[str, Any]:
    return {key: model.hparams[key] for key in vars(mpt.MptConfig())}
