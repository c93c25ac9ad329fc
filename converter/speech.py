"""Gives a model the vocoder that `--vocoder` or its card names, and the tables that it lacks."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.converter import transformers_speech
from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.locations import is_hub_id
from unity_ggml.converter.hub.repository import CONFIG, GENERATION_CONFIG, Repository, owns
from unity_ggml.converter.meta import local_file
from unity_ggml.converter.meta_vocoder import (
    VocoderCard,
    built_in_vocoders,
    is_vocoder_card,
    load_meta_vocoder,
    read_vocoder_card,
)
from unity_ggml.converter.units import CHARACTERS, is_carried
from unity_ggml.formats import Model, UnityError, read_file, sniff_container
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.speech import (
    T2U,
    has_vocoder,
    missing_table,
    table_entries,
    with_options,
    with_vocoder,
)

log = logging.getLogger(__name__)

_HOW_TO_ADD = {
    "languages": (
        "a card's `num_units` and `unit_langs` give it, as in --card seamlessM4T_medium, and so"
        " does `t2u_lang_code_to_id` in transformers' generation config"
    ),
    "characters": (
        "convert the checkpoint again with the card's `char_tokenizer` beside it, or from"
        " transformers' files with `char_to_id` and `id_to_text`"
    ),
}


@dataclass(frozen=True)
class _Checkpoint:
    """One of Meta's vocoders. Its card or its path may be unknown until it is loaded."""

    card: VocoderCard | None
    path: Path | None


VocoderSource = _Checkpoint | Repository | Model


def find_vocoder(location: str) -> VocoderSource:
    """Works out what `location` is, without downloading any weights."""
    path = Path(location)
    if not path.is_file() and location in built_in_vocoders():
        return _Checkpoint(built_in_vocoders()[location], None)
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        return _from_file(path)
    if is_hub_id(location):
        return Repository.on_hub(location, None)
    raise UnityError(
        f"--vocoder {location}: no such file, folder, card or hub id;"
        f" the built-in cards are {', '.join(built_in_vocoders())}"
    )


def _in_folder(folder: Path) -> VocoderSource:
    if (folder / CONFIG).exists():
        return Repository.folder(folder)
    files = sorted(folder.iterdir())
    found = [path for path in files if is_vocoder_card(path)]
    if not found:
        found = [path for path in files if path.suffix == ".pt"]
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "no vocoder"
        raise UnityError(f"--vocoder {folder} holds {names}; name the card or the checkpoint")
    return _from_file(found[0])


def _from_file(path: Path) -> VocoderSource:
    if sniff_container(path):
        opened = read_file(path)
        if not has_vocoder(opened.model):
            raise UnityError(f"--vocoder {path}: this model file has no vocoder")
        opened.check_checksums()
        return opened.model
    if owns(path):
        return Repository.folder(path.parent, path.name)
    if path.suffix.lower() in cards.SUFFIXES:
        card = read_vocoder_card(path)
        if card.checkpoint is None:
            raise UnityError(f"{path} names no checkpoint")
        return _Checkpoint(card, local_file(card.checkpoint, path.parent))
    return _Checkpoint(_card_beside(path), path)


def _card_beside(checkpoint: Path) -> VocoderCard | None:
    """Returns the card that has the checkpoint's name or mentions it, or else a built-in one."""
    stems = checkpoint.stem, "card"
    candidates = [checkpoint.with_name(stem + end) for stem in stems for end in cards.SUFFIXES]
    if found := next(filter(is_vocoder_card, candidates), None):
        return read_vocoder_card(found)
    for path in sorted(checkpoint.parent.glob("*.y*ml")):
        if checkpoint.name.encode() in path.read_bytes() and is_vocoder_card(path):
            return read_vocoder_card(path)
    return built_in_vocoders().get(checkpoint.stem)


def check_takes_vocoder(model: Model, where: object) -> None:
    if not traits_of(model).takes_vocoder:
        raise UnityError(f"{where} is not a SeamlessM4T model, and takes no vocoder")


def add_vocoder(model: Model, source: VocoderSource, where: object) -> Model:
    """Returns the model with the vocoder from `source`, or raises if it could not speak with it."""
    check_takes_vocoder(model, where)
    if is_carried(model):
        raise UnityError(f"{where} cannot speak until its source is converted again")
    # Meta's v2 numbers its characters in its own way, so transformers' tables would not fit it.
    # It is the only model that gives durations.
    is_metas_v2 = T2U in model.layers and model.layers[T2U].options.get("gives_durations")
    if isinstance(source, Repository) and missing_table(model) and not is_metas_v2:
        generation = source.settings(GENERATION_CONFIG)
        tables = transformers_speech.unit_tables(generation, model.vocabulary)
        model = with_options(model, T2U, tables)
        _check_tables_fit(model, source.where)
    if problem := describe_missing_table(model):
        raise UnityError(f"{where}: {problem}")
    return with_vocoder(model, _load(source, model))


def _check_tables_fit(model: Model, where: str) -> None:
    """Raises if the tables, which came with the vocoder, name rows that the model lacks."""
    for key, layer in ("characters", CHARACTERS), ("languages", f"{T2U}.decoder_frontend.embed"):
        if layer in model.layers:
            num_rows = model.layers[layer].settings["num_embeddings"]
            if any(int(row) >= num_rows for _, row in table_entries(model.layers[T2U], key)):
                raise UnityError(
                    f"{where} is another model's source: it has more {key} than {T2U} has rows for"
                )


def describe_missing_table(model: Model) -> str | None:
    """Returns a message that says which table speaking needs and how to add it, or None."""
    if table := missing_table(model):
        return f"{T2U} has no table of {table}, which speaking needs; {_HOW_TO_ADD[table]}"
    return None


def _load(source: VocoderSource, model: Model) -> Model:
    if isinstance(source, Model):
        return source
    if isinstance(source, Repository):
        return transformers_speech.load_vocoder(source)
    usual = "vocoder_v2" if CHARACTERS in model.layers else "vocoder_36langs"
    card = source.card or built_in_vocoders()[usual]
    vocoder = load_meta_vocoder(card, source.path or _fetch(card))
    if not source.card:
        log.warning(
            "%s has no card, so it gets the languages and speakers of %s", source.path, usual
        )
    return vocoder


def _fetch(card: VocoderCard) -> Path:
    if not isinstance(card.checkpoint, str):
        raise UnityError(f"{card.checkpoint}: no such file; the card {card.name} names it")
    from unity_ggml.converter.hub import download

    advice = f"Fetch this by hand:\n  {card.checkpoint}\nand then pass the file as --vocoder."
    return download.download(card.checkpoint, advice)
