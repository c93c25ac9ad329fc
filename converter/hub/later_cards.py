"""Restates a card of a later fairseq2, up to 0.8, in the fields of 0.2 that `cards.py` reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from unity_ggml.base.errors import UnityError

Fields = dict[str, Any]

_VOCABULARY_INFO = {"vocab_size": "size", "pad_idx": "pad_idx"}
_FOR_TRAINING = ("num_bert_encoder_layers", "num_target_codebooks", "ffn_inner_dropout_p")


def restated(card: Mapping[str, Any]) -> Fields:
    """Returns the card under the earlier names. One that has those already stays as it is."""
    fields = dict(card)
    if family := fields.pop("model_family", None):
        fields["model_type"] = family
    if (family := fields.pop("tokenizer_family", None)) not in (None, "nllb"):
        raise UnityError(f"the tokenizer family {family!r} is not supported; it must be 'nllb'")
    tokenizer = _changes(card, "tokenizer_config")
    if unknown := tokenizer.keys() - {"langs", "default_lang"}:
        raise UnityError(f"the tokenizer option {min(map(str, unknown))} is not supported")
    config = _changes(card, "model_config")
    # w2v-BERT's encoder is built from this part alone. The rest describes its pretraining.
    config |= _settings(_settings(config, "w2v2_config"), "encoder_config")
    for key in "w2v2_config", *_FOR_TRAINING:
        config.pop(key, None)
    for theirs, ours in _VOCABULARY_INFO.items():
        if theirs in config:
            config[f"vocab_info__{ours}"] = config.pop(theirs)
    return fields | tokenizer | {"model_config": config}


def _changes(card: Mapping[str, Any], key: str) -> Fields:
    """Returns the settings under any of the names that `key` has had."""
    names = key, f"{key}_override", f"{key}_overrides"
    return {option: value for name in names for option, value in _settings(card, name).items()}


def _settings(fields: Mapping[str, Any], key: str) -> Fields:
    settings = fields.get(key) or {}
    if not isinstance(settings, dict):
        raise UnityError(f"`{key}` must have keys and values")
    own = {option: value for option, value in settings.items() if option != "_set_"}
    return own | _settings(settings, "_set_") if "_set_" in settings else own
