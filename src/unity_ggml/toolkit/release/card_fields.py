"""What a model card tells the hub about a model: its origin, its task and its languages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unity_ggml.converter import Source
from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.repository import ADAPTER_CONFIG, ADAPTER_WEIGHTS, has_form_of_hub_id
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.readme import read_front_matter
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.protocol import LANGUAGE_MODEL, TASK
from unity_ggml.formats.trimming import written_languages

RELATIONS = FINE_TUNED, QUANTIZED = "finetune", "quantized"
_REPOSITORY_OF_URL = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/")
_UNKNOWN_LANGUAGE = "unk"  # Meta's name for it, which ISO 639-3 gives to a language of Brazil.


def card_fields(
    source: Source,
    model: Model,
    weight_files: Sequence[Path],
    base_model: str | None,
    relation: str | None = None,
    num_learned: int = 0,
) -> dict[str, Any]:
    """Returns the fields that are known, under the hub's names for them.

    `base_model` and `relation` are what the user said of the origin, and `num_learned` is how many
    directions they declared.
    """
    repository, found_relation = _origin(source, weight_files, base_model)
    if relation and not repository:
        raise UnityError("--base-relation needs --base-model, as the source does not name its base")
    fields: dict[str, Any] = {}
    if repository:
        fields["base_model"] = repository
        fields["base_model_relation"] = relation or found_relation
        fields["base_model_revision"] = _commit_of(repository, weight_files)
    fields["pipeline_tag"] = _pipeline_tag(model)
    fields["language"] = iso_codes(_languages(model, num_learned))
    return {key: value for key, value in fields.items() if value}


def _origin(
    source: Source, weight_files: Sequence[Path], named: str | None
) -> tuple[str | None, str]:
    """Returns the repository that the model comes from, if it is known, and how."""
    own = _repository_of(source.location)
    adapter = next((path for path in weight_files if path.name in ADAPTER_WEIGHTS), None)
    if adapter or (source.base and not own):
        base = source.base or (_base_of_adapter(adapter) if adapter else "")
        return named or _repository_of(base) or _stated_origin(source)[0], FINE_TUNED
    if named:
        # Files from that very repository are its weights. Any others are taken to be trained.
        is_same = named == own or _commit_of(named, weight_files)
        return named, QUANTIZED if is_same else FINE_TUNED
    return (own, QUANTIZED) if own else _stated_origin(source)


def _base_of_adapter(weights: Path) -> str:
    """Returns the base's name, or that of its folder if it has one beside the adapter."""
    name = str(read_mapping(weights.with_name(ADAPTER_CONFIG)).get("base_model_name_or_path"))
    return str(weights.parent / name) if (weights.parent / name).is_dir() else name


def _stated_origin(source: Source) -> tuple[str | None, str]:
    """Returns the origin that a local folder's own card gives, as a trainer writes it."""
    readme = Path(source.location, "README.md")
    fields = read_front_matter(readme) if readme.is_file() else {}
    name = fields.get("base_model", "")
    is_repository = has_form_of_hub_id(name) and not Path(name).exists()
    is_copy = fields.get("base_model_relation") == QUANTIZED
    return name if is_repository else None, QUANTIZED if is_copy else FINE_TUNED


def _languages(model: Model, num_learned: int) -> Sequence[str]:
    """A fine-tune may still take its base's languages, but only its own are listed."""
    protocol = model.protocol
    if num_learned and TASK in protocol.source:  # Those that were declared come first.
        learned = protocol.directions[:num_learned]
        return [code for each in learned for code in (each.source, each.target)]
    if num_learned and not protocol.directions:
        return [protocol.default_language, str(model.generation["tgt_lang"])]
    return written_languages(model)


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
