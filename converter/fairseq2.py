"""Key rules for fairseq2, whose names are ours, and the card that a training run amounts to."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.cards import Card
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.fairseq2_run import MODEL_CONFIG, RUN_CONFIG, Step
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo

_W2V_BERT = KeyRules(
    rename=[(r"^speech_encoder\.inner", "encoder"), ("^speech_", "")],
    drop=[r"(masker|quantizer|final_proj|final_target_proj|final_bert_proj)\..*"],  # Pretraining's.
)


def rules_for(declared: Model) -> KeyRules:
    # A conformer with no adaptor after it is saved inside the model that pretrains it.
    if "speech_encoder" in declared.layers and "speech_encoder.proj1" not in declared.layers:
        return _W2V_BERT
    if prefix := traits_of(declared).added_prefix:
        return KeyRules(rename=[(f"^{prefix}", "", prefix)])  # A key may have it or not.
    return KeyRules()


def card_of(step: Step, given: str | Path | None) -> Card | None:
    """Returns the card of a step, or None if nothing describes it.

    What the run saved comes last, since it is what was trained. The card that is `given`, or that
    lies in the run, stands in for the tokenizer that the run names.
    """
    given = given or next(filter(None, (step.find(f"card{s}") for s in cards.SUFFIXES)), None)
    saved, recipe = step.find(MODEL_CONFIG), step.find(RUN_CONFIG)
    if not saved:
        return cards.load_card(given) if given else None
    card = cards.load_card(saved)
    settings = read_mapping(recipe) if recipe else {}
    tokenizer = _section(settings, "tokenizer")
    changes = {"tokenizer_config": tokenizer.get("config_overrides")}
    if given:
        fields = read_mapping(saved)
        changes |= {key: fields.get(key) for key in ("model_family", "model_arch", "model_config")}
        card = cards.load_card(given, changes)
    elif isinstance(card.config, NllbConfig):
        try:
            card = cards.load_card(saved, changes | _tokenizer_fields(tokenizer, step, card.config))
            if not card.langs:
                raise UnityError(f"{saved}: the run does not give the model's languages")
        except UnityError as error:
            reason = str(error).replace(str(saved), str(recipe or saved))
            raise UnityError(f"{reason}; pass the tokenizer's card with --card") from None
    started_from = _section(settings, "model")
    name = None if started_from.get("path") else started_from.get("name")
    base = cards.named_card(str(name)) if name else None
    return replace(card, licenses=(*(base.licenses if base else ()), *card.licenses))


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Returns a section of a recipe's config. A recipe is free to have none, or its own kind."""
    section = settings.get(name)
    return section if isinstance(section, dict) else {}


def _tokenizer_fields(section: dict[str, Any], step: Step, config: NllbConfig) -> dict[str, Any]:
    """Returns, as a card's fields, the tokenizer that the recipe was given."""
    if path := section.get("path"):
        # The path starts where training was started, which is often above the run's folder.
        run = step.folders[-1]
        places = (folder / str(path) for folder in (run, *run.parents[:2], Path.cwd()))
        found = next(filter(Path.is_file, places), run / str(path))
        return {"tokenizer": str(found), "tokenizer_family": section.get("family")}
    has_published_size = config.vocab_info.size == VocabularyInfo().size
    return {"tokenizer_ref": section.get("name") or ("nllb-200" if has_published_size else "")}
