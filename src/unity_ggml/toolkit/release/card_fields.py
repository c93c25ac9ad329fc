"""What a model card tells the hub about a model: its origin, its task and its languages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unity_ggml.converter import Source
from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.repository import has_form_of_hub_id
from unity_ggml.formats import Model
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.formats.trimming import written_languages

_REPOSITORY_OF_URL = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/")
_UNKNOWN_LANGUAGE = "unk"  # Meta's name for it, which ISO 639-3 gives to a language of Brazil.


def card_fields(
    source: Source, model: Model, weight_files: Sequence[Path], base_model: str | None
) -> dict[str, Any]:
    """Returns the fields that are known, under the hub's names for them.

    `base_model` is a repository that the user named in place of the source's own.
    """
    fields = _origin(source, weight_files, base_model)
    fields["pipeline_tag"] = _pipeline_tag(model)
    fields["language"] = iso_codes(written_languages(model))
    return {key: value for key, value in fields.items() if value}


def _origin(source: Source, weight_files: Sequence[Path], named: str | None) -> dict[str, Any]:
    repository, relation = named or _repository_of(source.location), "quantized"
    if not repository and source.base:
        repository, relation = _repository_of(source.base), "finetune"
    if not repository:
        return {}
    return {
        "base_model": repository,
        "base_model_relation": relation,
        "base_model_revision": _commit_of(repository, weight_files),
    }


def _repository_of(location: str) -> str | None:
    """Returns the repository on the hub that a source's weights come from, if there is one."""
    if Path(location).exists():
        return None
    if has_form_of_hub_id(location):
        return location
    card = cards.named_card(location)
    found = _REPOSITORY_OF_URL.match(str(card.checkpoint)) if card else None
    return found[1] if found else None


def _commit_of(repository: str, weight_files: Sequence[Path]) -> str | None:
    """Returns the commit that was read. The hub's cache names a folder after it."""
    folder_name = "models--" + repository.replace("/", "--")
    for path in weight_files:
        for snapshot in path.parents:
            if snapshot.parent.parts[-2:] == (folder_name, "snapshots"):
                return snapshot.name
    return None


def _pipeline_tag(model: Model) -> str:
    """Returns the hub's name for the model's main task."""
    if model.protocol.role == LANGUAGE_MODEL:
        return "text-generation"
    if "text_decoder" not in model.layers:
        return "feature-extraction"
    if "speech_encoder" in model.layers and "text_encoder" not in model.layers:
        return "automatic-speech-recognition"
    translates = model.protocol.languages or model.target_vocabulary
    return "translation" if translates else "text-generation"


def iso_codes(languages: Sequence[str]) -> list[str]:
    """Returns the languages' ISO 639 codes as the hub lists them, such as `zh` for `cmn_Hant`.

    A tag that is not a language, of which MADLAD has some, is left out.
    """
    import langcodes  # Slow to import.

    codes = set()
    for language in languages:
        code = re.split("[_-]", language)[0].lower()
        has_iso_form = re.fullmatch("[a-z]{2,3}", code)
        if has_iso_form and code != _UNKNOWN_LANGUAGE and langcodes.tag_is_valid(code):
            codes.add(langcodes.get(code).prefer_macrolanguage().language)
    return sorted(filter(None, codes))
