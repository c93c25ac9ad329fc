"""Works out what a SOURCE is, and loads it as a `Model`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from unity_ggml.converter import cards, fairseq, fairseq2, huggingface
from unity_ggml.converter.cards import Card, Location
from unity_ggml.converter.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.keys import Match, match, settle_ties
from unity_ggml.converter.vocabulary import read_vocabulary, with_sentencepiece
from unity_ggml.formats import Model, UnityError, Value, read_file, sniff_container
from unity_ggml.formats.architectures.config import field_names, updated
from unity_ggml.formats.parts import part_of, select

log = logging.getLogger(__name__)

_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors")
_FILE_SUFFIXES = (*_CHECKPOINT_SUFFIXES, *cards.SUFFIXES, ".ggml", ".gguf")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# Enough to recognise a published model that has a few wrong tensors, and then to list them.
_RECOGNISED_AGREEMENT = 0.9


@dataclass(frozen=True)
class Source:
    """Where a model comes from, and how to read it."""

    location: str
    """A card name, a hub id, a folder, a checkpoint, a card file or a model file."""
    card: str | Path | None = None
    tokenizer: Path | None = None
    hparams: Mapping[str, Value] = field(default_factory=dict)
    parts: Collection[str] = ()
    layers: str = ""

    @staticmethod
    def of(
        location: str | os.PathLike[str],
        card: str | os.PathLike[str] | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        hparams: Mapping[str, Value] | None = None,
        parts: str | Collection[str] = (),
        layers: str = "",
    ) -> Source:
        """From arguments in the forms that the public functions accept."""
        if not os.fspath(location):
            raise UnityError("the source is empty; name a card, a hub id, a folder or a file")
        return Source(
            os.fspath(location),
            os.fspath(card) if card else None,
            Path(tokenizer) if tokenizer else None,
            hparams or {},
            parts.replace(",", " ").split() if isinstance(parts, str) else parts,
            layers,
        )

    @property
    def is_model_file(self) -> bool:
        return Path(self.location).is_file() and sniff_container(Path(self.location)) is not None


def load_source(source: Source) -> Model:
    """Reads headers only: the model's tensors are read as they are used.

    Only a card or a hub id as `source.location` can cause a request.
    """
    path, text = Path(source.location), str(source.location)
    if source.is_model_file:
        return _from_model_file(source, path)
    if path.is_file() and path.suffix.lower() not in cards.SUFFIXES:
        if path.name in huggingface.WEIGHTS and path.with_name(huggingface.CONFIG).exists():
            return _from_transformers(source, path.parent, path)
        return _from_checkpoint(source, path)
    if path.is_file() or (text in cards.built_in_cards() and not _holds_a_model(path)):
        return _from_card(source, cards.load_card(source.location))
    if path.is_dir():
        return _from_folder(source, path)
    if _HUB_ID.fullmatch(text) and path.suffix.lower() not in _FILE_SUFFIXES:
        return _from_hub(source, text)
    is_name = path.name == text and path.suffix.lower() not in _FILE_SUFFIXES
    hint = f", card or hub id; {cards.suggest_cards(text)}" if is_name else " or folder"
    raise UnityError(f"{text}: no such file{hint}")


def _checkpoints_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_SUFFIXES)


def _holds_a_model(folder: Path) -> bool:
    return folder.is_dir() and bool(_checkpoints_in(folder))


def _from_model_file(source: Source, path: Path) -> Model:
    opened = read_file(path)
    opened.check_checksums()
    model = opened.model
    if source.card or source.hparams.keys() & model.hparams.keys():
        raise UnityError(f"{path} has its config already; to change it, convert the checkpoint")
    if source.tokenizer:
        model = replace(model, vocabulary=with_sentencepiece(model.vocabulary, source.tokenizer))
    model = replace(_with_extra_hparams(model, source.hparams, ()), name=model.name or path.stem)
    return select(model, source.parts, source.layers)


def _from_folder(source: Source, folder: Path) -> Model:
    checkpoints = _checkpoints_in(folder)
    weights = [folder / name for name in huggingface.WEIGHTS if (folder / name).exists()]
    card = source.card or cards.find_card(folder)
    if (folder / huggingface.CONFIG).exists() and (weights or not card):
        return _from_transformers(source, folder, (weights or [folder / huggingface.WEIGHTS[0]])[0])
    if card and (named := _local(cards.load_card(card).checkpoint, folder)):
        return _from_checkpoint(replace(source, card=card), named)
    if len(checkpoints) != 1:
        found = ", ".join(path.name for path in checkpoints) or "no checkpoint"
        raise UnityError(f"{folder} holds {found}; name the checkpoint to convert")
    return _from_checkpoint(source, checkpoints[0])


def _from_hub(source: Source, repo: str) -> Model:
    from unity_ggml.converter import download

    def fetch(filename: str) -> Path:
        advice = (
            f"Fetch {huggingface.CONFIG} and {huggingface.WEIGHTS[0]} from"
            f" https://huggingface.co/{repo} into a folder by hand, and pass the folder instead."
        )
        return download.download(download.hub_url(repo, filename), advice)

    folder = fetch(huggingface.CONFIG).parent
    model_type, _ = huggingface.read_config(folder, repo)
    for filename in huggingface.MODEL_CARD, *model_type.optional_files:
        with suppress(download.NotFoundError):
            fetch(filename)
    try:
        weights = fetch(huggingface.WEIGHTS[0])
    except download.NotFoundError:
        weights = fetch(huggingface.WEIGHTS[1])
    return replace(_from_transformers(source, folder, weights), name=repo.partition("/")[2])


def _from_transformers(source: Source, folder: Path, weights: Path) -> Model:
    if source.card or source.tokenizer:
        raise UnityError(f"{source.location} has its own config; leave out --card and --tokenizer")
    model_type, config = huggingface.read_config(folder, str(source.location))
    checkpoint = read_checkpoint(weights)
    config = _overridden(updated(config, model_type.from_weights(checkpoint)), source)
    declared = _declare(model_type.declare, config, source)
    model = _checked(match(declared, checkpoint, model_type.rules), weights, source)
    model = replace(model, vocabulary=model_type.read_vocabulary(folder, config))
    return replace(model, name=folder.resolve().name, license=huggingface.read_license(folder))


def _from_card(source: Source, card: Card) -> Model:
    if source.card:
        raise UnityError(f"{source.location} is a card already; --card goes with a checkpoint")
    if card.checkpoint is None:
        raise UnityError(f"{source.location} names no checkpoint; pass one, and this as --card")
    # Mistakes in the options should not wait for gigabytes to arrive.
    select(cards.declare(_overridden(card.config, source)), source.parts, source.layers)

    def fetch(location: Location) -> Path:
        if isinstance(location, Path):
            return location
        from unity_ggml.converter.download import download

        return download(
            location,
            f"Fetch these by hand:\n  {card.checkpoint}\n  {card.tokenizer}\nand then run:\n"
            f"  convert-unity CHECKPOINT --card {source.location} --tokenizer TOKENIZER",
        )

    tokenizer = source.tokenizer or (fetch(card.tokenizer) if card.tokenizer else None)
    local = replace(source, card=source.location, tokenizer=tokenizer)
    return _from_checkpoint(local, fetch(card.checkpoint))


def _from_checkpoint(source: Source, path: Path) -> Model:
    checkpoint = read_checkpoint(path)
    given = source.card or cards.find_card(path.parent, path.stem)
    card = cards.load_card(given) if given else _recognise(checkpoint, path)
    config = _overridden(card.config, source)
    declared = _declare(cards.declare, config, source)
    model = _checked(_match_layout(declared, checkpoint), path, source)
    if any(part_of(name) == "text" for name in model.specs):
        info = getattr(config, "mt_model_config", config).vocab_info
        tokenizer = source.tokenizer or _find_tokenizer(card, path)
        model = replace(model, vocabulary=read_vocabulary(tokenizer, card, info))
    return replace(model, name=card.name, license=card.license)


def _match_layout(declared: Model, checkpoint: Checkpoint) -> Match:
    is_fairseq2 = sum(".ffn.inner_proj." in key for key in checkpoint) > sum(
        ".fc1." in key for key in checkpoint
    )
    return match(declared, checkpoint, (fairseq2 if is_fairseq2 else fairseq).rules_for(declared))


def _recognise(checkpoint: Checkpoint, path: Path) -> Card:
    """The published card whose shapes the checkpoint has."""
    agreement = {
        card: _match_layout(cards.declare(card.config), checkpoint).agreement
        for card in cards.built_in_cards().values()
    }
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] < _RECOGNISED_AGREEMENT:
        raise UnityError(
            f"{path}: its shapes are not those of a published model, and shapes do not show head"
            " counts or the order of languages; describe the model with --card"
        )
    return replace(best, name=path.stem)


def _local(location: Location | None, folder: Path) -> Path | None:
    """The file that a card names, if it is where the card says or in `folder` under that name."""
    if location is None:
        return None
    candidates = [location] if isinstance(location, Path) else []
    return next((p for p in [*candidates, folder / Path(location).name] if p.is_file()), None)


def _find_tokenizer(card: Card, checkpoint: Path) -> Path:
    folder = checkpoint.parent
    found = _local(card.tokenizer, folder) or _local("tokenizer.model", folder)
    if not found and isinstance(card.tokenizer, str):
        from unity_ggml.converter.download import cached

        found = cached(card.tokenizer)
    if not found:
        where = f" ({card.tokenizer})" if card.tokenizer else ""
        raise UnityError(
            f"{checkpoint}: its tokenizer{where} is missing; put it beside the checkpoint as"
            " tokenizer.model, or pass it with --tokenizer"
        )
    return found


def _overridden(config: Any, source: Source) -> Any:
    known = field_names(config)
    return updated(config, {key: value for key, value in source.hparams.items() if key in known})


def _declare(declare: Callable[[Any], Model], config: Any, source: Source) -> Model:
    return _with_extra_hparams(declare(config), source.hparams, field_names(config))


def _with_extra_hparams(
    model: Model, hparams: Mapping[str, Value], known: Collection[str]
) -> Model:
    """Records the `--hparams` that are not config, as Meta's converter does."""
    extra = {key: value for key, value in hparams.items() if key not in known}
    for key, value in extra.items():
        if type(value) not in (bool, int, float, str) or (type(value) is int and abs(value) >> 63):
            raise UnityError(f"the hparam {key} must be a boolean, a 64-bit number or text")
        close = [name for name in known if name.endswith(key)] or get_close_matches(key, known)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        log.warning("the hparam %s is recorded, but changes no layer%s", key, hint)
    return replace(model, hparams={**model.hparams, **extra})


def _checked(matched: Match, path: Path, source: Source) -> Model:
    model = select(settle_ties(matched.model), source.parts, source.layers)
    model.check_tensors(str(path), matched.unexpected, matched.keys)
    return model
