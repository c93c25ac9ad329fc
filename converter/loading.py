"""Works out what a SOURCE is, and loads it as a `Model`."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from unity_ggml.base.checks import current_checks
from unity_ggml.base.inputs import InputFiles
from unity_ggml.converter import huggingface, licenses, meta, openai_whisper, speech, units
from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.hashes import rehashing
from unity_ggml.converter.hub.locations import has_file_suffix, is_hub_id
from unity_ggml.converter.hub.repository import CONFIG, WEIGHTS, Repository, owns
from unity_ggml.converter.readers.checkpoint import read_named_checkpoint
from unity_ggml.converter.readers.exports import refuse_local_export
from unity_ggml.converter.readers.fairseq2_run import is_in_run
from unity_ggml.converter.readers.live_module import read_module
from unity_ggml.converter.readers.torch_file import check_checksums
from unity_ggml.converter.source import Source
from unity_ggml.converter.supported import CHECKPOINT_SUFFIXES
from unity_ggml.converter.tokenizers.byte_pairs import with_merges
from unity_ggml.converter.tokenizers.from_card import with_sentencepiece
from unity_ggml.formats import Model, UnityError, read_file
from unity_ggml.formats.parts import select
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.formats.speech import VOCODER, has_vocoder, missing_table

log = logging.getLogger(__name__)


def load_source(source: Source) -> Model:
    """Returns the model. Only headers are read now, and tensors are read as they are used.

    Only a card or a hub id, as the source's location, base or vocoder, can cause a request.
    """
    model = _load_with_vocoder(source) if source.asks_for_vocoder else _load(source)
    if not source.is_model_file:
        model = licenses.with_license_of_vocabulary(model)
    model = licenses.relicensed(model, source.license)
    if model.base_license and (source.license or not source.is_model_file):
        log.warning(
            "%s: its licence is given as %s, but it comes from a model under %s, which does not"
            " allow commercial use; the file records both",
            *(source.location, model.license, model.base_license),
        )
    return replace(model, name=source.name or model.name)


def _load_with_vocoder(source: Source) -> Model:
    location = source.vocoder
    if card := _card_of(source):
        declared = cards.declare(card.config)
        if not location and not card.vocoder:
            select(declared, source.parts)  # This raises, with the parts that it has.
        speech.check_takes_vocoder(declared, source.location)
        location = location or card.vocoder
    vocoder = speech.find_vocoder(location) if location else None

    model = _load(source)
    if vocoder:
        model = speech.add_vocoder(model, vocoder, source.location)
    elif not has_vocoder(model):
        raise UnityError(f"{source.location} has no vocoder; name one with --vocoder")
    return select(model, [VOCODER]) if source.is_for_vocoder_alone else model


def _card_of(source: Source) -> cards.Card | None:
    """Returns the card that the source is, or is given, or has beside it."""
    path = Path(source.location)
    if source.card:
        return cards.load_card(source.card)
    if source.module is not None or source.is_model_file or owns(path) or _is_run(path):
        return None
    if path.is_file() and path.suffix.lower() in cards.SUFFIXES:
        return cards.load_card(path)
    if path.is_file() or _checkpoints_in(path):
        if source.base or any(map(owns, _checkpoints_in(path))):
            return None
        found = cards.find_card(path.parent, path.stem) if path.is_file() else cards.find_card(path)
        return cards.load_card(found) if found else None
    return cards.named_card(_card_on_hub(source.location) or source.location)


def _load(source: Source) -> Model:
    path, text = Path(source.location), source.location
    if source.module is not None:
        source.refuse("base", "revision", because="is a live module")
        return read_module(source)
    if _is_run(path):
        source.refuse("revision", because="is not on the hub")
        return meta.from_run(source, path, _base(source))
    is_card_file = path.is_file() and path.suffix.lower() in cards.SUFFIXES and not owns(path)
    if not path.is_file() and not _checkpoints_in(path) and (card := cards.named_card(text)):
        return meta.from_card(source, card, _base(source))
    if is_card_file:
        return meta.from_card(source, cards.load_card(path), _base(source))
    if path.exists():
        source.refuse("revision", because="is not on the hub")
        return _from_folder(source, path) if path.is_dir() else _from_file(source, path)
    if is_hub_id(text):
        return _from_hub(source)
    is_name = path.name == text and not has_file_suffix(text)
    hint = f", card or hub id; {cards.suggest_cards(text)}" if is_name else " or folder"
    raise UnityError(f"{text}: no such file{hint}")


def load_checked_source(source: Source, inputs: InputFiles) -> Model:
    """Returns the model once its checksums have passed, and adds its files to `inputs`."""
    with inputs.recording(), rehashing():
        model = load_source(source)
    for path in inputs.weight_files:
        check_checksums(path)
    return model


def _is_run(path: Path) -> bool:
    """Returns whether `path` names a fairseq2 run. A folder's own weights take precedence."""
    weights = _checkpoints_in(path)
    return is_in_run(weights[0] if weights else path)


def _checkpoints_in(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in files if path.suffix in CHECKPOINT_SUFFIXES)


def _base(source: Source) -> Model | None:
    return load_source(Source(source.base)) if source.base else None


def _from_file(source: Source, path: Path) -> Model:
    if source.is_model_file:
        return _from_model_file(source, path)
    refuse_local_export(path)
    if owns(path):
        return huggingface.load(source, Repository.folder(path.parent, path.name))
    return _from_checkpoint(source, path)


def _from_checkpoint(source: Source, path: Path) -> Model:
    saved, parent = read_named_checkpoint(path)
    if openai_whisper.has_own_layout(saved.keys()):
        return openai_whisper.load(source, path)
    if huggingface.has_own_layout(saved.keys()):
        return huggingface.load_checkpoint(source, path)
    return meta.from_saved(source, path, saved, parent, _base(source))


def _from_model_file(source: Source, path: Path) -> Model:
    source.refuse("base", because="is a converted model")
    opened = read_file(path)
    current_checks().add(opened.check_checksums)
    model = opened.model
    needs_card = missing_table(model) == "languages"
    if (source.card and not needs_card) or source.hparams.keys() & model.hparams.keys():
        raise UnityError(f"{path} has its config already; to change it, convert the checkpoint")
    if source.tokenizer:
        model = _with_tokenizer(model, source, source.tokenizer)
    model = source.selected(replace(source.with_extra_hparams(model), name=model.name or path.stem))
    return _with_runnable_units(model, source)


def _with_tokenizer(model: Model, source: Source, path: Path) -> Model:
    """Adds what MPT's legacy files and Meta's files lack of their tokenizers."""
    if model.protocol.role == LANGUAGE_MODEL:
        return with_merges(model, path)
    if model.vocabulary and (model.vocabulary.merges or model.vocabulary.pipeline):
        source.refuse("tokenizer", because="has its whole tokenizer already")
    return with_sentencepiece(model, path)


def _with_runnable_units(model: Model, source: Source) -> Model:
    """Completes the text-to-unit model of an earlier file, as far as that can be done."""
    was_carried = units.is_carried(model)
    if was_carried:
        model = units.made_runnable(model, source.location)
    if units.is_carried(model) or not missing_table(model):
        return model
    card = cards.load_card(source.card) if source.card else cards.built_in_cards().get(model.name)
    if card:
        model = units.with_unit_languages(model, card)
    problem = speech.describe_missing_table(model)
    if problem and (was_carried or source.card) and not source.asks_for_vocoder:
        log.warning("%s: %s", source.location, problem)
    return model


def _from_folder(source: Source, folder: Path) -> Model:
    refuse_local_export(folder)
    card, checkpoints = source.card or cards.find_card(folder), _checkpoints_in(folder)
    has_config = (folder / CONFIG).exists()
    has_other_weights = checkpoints and not any((folder / name).exists() for name in WEIGHTS)
    if any(map(owns, checkpoints)) or (has_config and not card and not has_other_weights):
        return huggingface.load(source, Repository.folder(folder))
    location = cards.load_card(card).checkpoint if card else meta.BILINGUAL_CHECKPOINT
    is_outside = isinstance(location, Path) and folder.resolve() not in location.resolve().parents
    if source.card and checkpoints and is_outside:
        location = Path(str(location)).name  # The card may be the base's, and name its weights.
    if named := meta.local_file(location, folder):
        return meta.from_checkpoint(replace(source, card=card), named, _base(source))
    if len(checkpoints) != 1:
        found = ", ".join(path.name for path in checkpoints) or "no checkpoint"
        raise UnityError(f"{folder} holds {found}; name the checkpoint to convert")
    return _from_checkpoint(source, checkpoints[0])


def _card_on_hub(hub_id: str) -> str | None:
    """Returns the name of the built-in card whose checkpoint is in the repository `hub_id`.

    The repositories of Meta's v1 checkpoints need it, as they have no files for transformers.
    """
    for name in "seamlessM4T_medium", "seamlessM4T_large":
        if f"/{hub_id}/" in str(cards.built_in_cards()[name].checkpoint):
            return name
    return None


def _from_hub(source: Source) -> Model:
    if name := _card_on_hub(source.location):
        return _load(replace(source, location=name))
    return huggingface.load(source, Repository.on_hub(source.location, source.revision))


def own_vocoder(source: Source) -> str | None:
    """Returns the vocoder that the source's card names."""
    card = _card_of(source)
    return card.vocoder if card and card.vocoder else None
