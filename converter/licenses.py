"""Carries a licence from a base to its fine-tunes, and never drops a non-commercial one."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from unity_ggml.converter.hub import cards
from unity_ggml.converter.readers.readme import read_front_matter
from unity_ggml.formats import Model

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
    fields = read_front_matter(readme) if readme else {}
    if _METAS_REPOSITORY.search(fields.get("base_model", "")):
        model = _inheriting(model, _METAS_LICENSE)
    license = fields.get("license", "")
    name = fields.get("license_name") if license in ("", "other") else ""
    return relicensed(model, name or license)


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
