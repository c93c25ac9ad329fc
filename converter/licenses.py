"""Carries a licence from a base to its fine-tunes, and never drops a non-commercial one."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from pathlib import Path

import yaml

from unity_ggml.converter.hub import cards
from unity_ggml.formats import Model

log = logging.getLogger(__name__)

_METAS_LICENSE = "cc-by-nc-4.0"
_METAS_REPOSITORY = re.compile(r"facebook/(nllb|(hf-)?seamless-m4t)", re.IGNORECASE)
_METAS_NUM_PIECES = 256_000


def is_non_commercial(license: str) -> bool:
    return bool(re.search(r"(?<![a-z])nc(?![a-z])|non.?commercial", license.lower()))


def _inheriting(model: Model, base_license: str) -> Model:
    """Returns the model as a fine-tune of one that has `base_license`."""
    if not model.license:
        return replace(model, license=base_license)
    if is_non_commercial(base_license) and not is_non_commercial(model.license):
        return replace(model, base_license=base_license)
    return model


def relicensed(model: Model, *licenses: str) -> Model:
    """Returns the model after each of `licenses` that is not empty has replaced the one before."""
    for license in filter(None, licenses):
        earlier = model.base_license or model.license
        model = _inheriting(replace(model, license=license, base_license=""), earlier)
    return model


def with_readme(model: Model, readme: Path | None) -> Model:
    """Returns the model under the licence that the front matter of its `README.md` gives."""
    text = readme.read_text(encoding="utf-8-sig", errors="replace") if readme else ""
    front_matter = text.split("\n---")[0] if text.startswith("---") else ""
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # It reads every value as text.
    except (yaml.YAMLError, RecursionError):
        log.warning("%s: its front matter is not valid YAML, so its licence is not read", readme)
        return model

    def field(key: str) -> str:
        value = fields.get(key) if isinstance(fields, dict) else None
        items = value if isinstance(value, list) else [value]
        return ", ".join(dict.fromkeys(item for item in items if isinstance(item, str)))

    if _METAS_REPOSITORY.search(field("base_model")):
        model = _inheriting(model, _METAS_LICENSE)
    name = field("license_name") if field("license") in ("", "other") else ""
    return relicensed(model, name or field("license"))


def with_license_of_vocabulary(model: Model) -> Model:
    """Takes a model with the vocabulary of NLLB or SeamlessM4T for a fine-tune of it.

    A trainer's checkpoint has no other trace of what it started from.
    """
    vocabulary = model.vocabulary
    if not vocabulary or len(vocabulary.pieces) < _METAS_NUM_PIECES:
        return model
    languages = set(model.protocol.languages)
    published = (card for card in cards.built_in_cards().values() if not card.plain_tokenizer)
    # transformers' tokenizers for SeamlessM4T lack a few of the cards' languages.
    if any(len(languages.intersection(card.langs)) > 0.9 * len(card.langs) for card in published):
        return _inheriting(model, _METAS_LICENSE)
    return model
