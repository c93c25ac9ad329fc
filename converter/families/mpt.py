"""MPT, as transformers and MosaicML's own code spell it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from unity_ggml.converter.family import PLAIN_TOKENIZERS, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.tokenizers.byte_pairs import read_language_model_tokens
from unity_ggml.formats import UnityError, mpt_names
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.architectures.mpt import MptConfig

# The values that we run, besides null. Other keys matter only to training.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "alibi": (True,),
    "attn_type": ("multihead_attention", "grouped_query_attention"),
    "attn_logit_softcapping": (),
    "block_overrides": (),
    "ffn_act_fn": ({"name": "gelu"}, {"name": "gelu", "approximate": "none"}),
    "ffn_type": ("mptmlp",),
    "final_logit_softcapping": (),
    "fused_qkv": (True,),
    "head_dim": (),
    "logit_scale": (1,),
    "norm_type": ("low_precision_layernorm", "layernorm"),
    "prefix_lm": (False,),
    "qk_gn": (False,),
    "qk_ln": (False,),
    "rope": (False,),
    "sliding_window_size": (-1,),
    "softmax_scale": (),
}
# MosaicML's first configs have the attention's keys at the top, under these names.
_OLD_NAMES = {
    "attn_clip_qkv": "clip_qkv",
    "attn_qk_ln": "qk_ln",
    "mlp_ratio": "expansion_ratio",
    "norm_eps": "layer_norm_epsilon",
}


def _config(settings: Settings, keys: Collection[str] = ()) -> MptConfig:
    """Returns the config that `settings` describe, or raises if we cannot run that variant."""
    flat = {_OLD_NAMES.get(key, key): value for key, value in settings.items()}
    for name in "attn_config", "ffn_config":
        inner = settings.get(name) or {}
        if not isinstance(inner, dict):
            raise UnityError(f"{name} must have keys and values")
        flat |= inner
    given = {key: value for key, value in flat.items() if value is not None}
    config = from_settings(MptConfig(), given)
    refused = [
        key for key, allowed in _SUPPORTED.items() if key in given and given[key] not in allowed
    ]
    is_grouped = given.get("attn_type") == "grouped_query_attention"
    if is_grouped and given.get("kv_n_heads", 1) != config.n_heads:
        refused.append("attn_type")  # With a group for each head, it is plain attention.
    if refused:
        raise UnityError(f"{refused[0]} = {given[refused[0]]!r} is not supported")
    size = given.get("ffn_hidden_size")
    if isinstance(size, int):
        return from_settings(config, {"expansion_ratio": size / config.d_model})
    return config


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    size = _config(settings).vocab_size
    return Lexicon(*read_language_model_tokens(repository, size, settings["end_ids"]))


FAMILY = Family(
    "MPT",
    ["mpt", "mosaic_gpt"],
    _config,
    mpt.declare,
    KeyRules(
        [(re.escape(ours), theirs) for ours, theirs in mpt_names.TRANSFORMERS_RULES]
        + [
            (r"\.norm_([12f])", r"\g<0>", r".ln_\1"),
            (r"\.ffn\.(up|down)_proj", r"\g<0>", r".mlp.mlp_\1"),
            (r"^transformer\.", ""),
        ]
    ),
    dict.fromkeys(["GPTNeoXTokenizer", "GPT2Tokenizer", *PLAIN_TOKENIZERS], _lexicon),
    lambda generation, protocol: generation.for_language_model(),
    tables=("wte.weight", "lm_head.weight"),
    input_table="wte.weight",
    top_names=("wte", "blocks", "norm_f", "ln_f", "lm_head"),
)
