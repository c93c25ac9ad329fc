"""Loads a checkpoint in one of Meta's layouts, fairseq or fairseq2, as its card describes it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from unity_ggml.converter import fairseq, fairseq2
from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.cards import Card, Location
from unity_ggml.converter.keys import Match, match
from unity_ggml.converter.licenses import relicensed, with_readme
from unity_ggml.converter.readers.checkpoint import Checkpoint, read_named_checkpoint
from unity_ggml.converter.readers.fairseq2_run import (
    find_step,
    is_in_run,
    refuse_part_of_model,
)
from unity_ggml.converter.readers.wrappers import (
    refuse_unmerged_adapter,
    unwrap_keys,
    warn_of_left_out,
)
from unity_ggml.converter.source import Source
from unity_ggml.converter.supported import LONE_VOCODER, not_supported
from unity_ggml.converter.tokenizers.from_card import (
    read_plain_vocabulary,
    read_sentencepiece,
    read_vocabulary,
)
from unity_ggml.converter.units import with_characters, with_unit_languages
from unity_ggml.formats import Model, Role, UnityError
from unity_ggml.formats.architectures import nllb, unity
from unity_ggml.formats.conventions import meta_protocol
from unity_ggml.formats.parts import PARTS, part_of, select

log = logging.getLogger(__name__)

BILINGUAL_CHECKPOINT = "averaged_checkpoint.pt"
_BILINGUAL_TOKENIZERS = ("src.spm", "tgt.spm")
_SEPARABLE_PARTS = ("speech", "text_encoder", "text_decoder", "t2u", "vocoder")
_TOKENIZER = "tokenizer.model"
_NLLB_CHECKPOINT = "checkpoint.pt"  # Its cards have short links, which do not show the name.
# What a key starts with in fairseq2's layout, and then in fairseq's.
_TOP_NAMES = (
    *("speech_encoder", "speech_encoder_frontend", "text_encoder", "text_encoder_frontend"),
    *("text_decoder", "text_decoder_frontend", "final_proj", "t2u_model"),
    *("encoder", "encoder_frontend", "decoder", "decoder_frontend"),
    *("target_letter_decoder", "shared_decoder", "synthesizer_encoder"),
    *("decoder_target_letter_decoder", "final_bert_proj"),
)
# Enough to recognise a published model that has a few wrong tensors, and then to list them.
_RECOGNISED_AGREEMENT = 0.9


def from_card(source: Source, card: Card, base: Model | None) -> Model:
    """Loads the checkpoint that `card` names, and downloads any of its files that are not here."""
    if source.card:
        raise UnityError(f"{source.location} is a card already; --card goes with a checkpoint")
    if card.checkpoint is None:
        raise UnityError(f"{source.location} names no checkpoint; pass one, and this as --card")
    # Mistakes in the options should not wait for gigabytes to arrive.
    source.selected(cards.declare(source.overridden(card.config)))

    def fetch(location: Location, revision: str | None = None) -> Path:
        if isinstance(location, Path):
            return location
        from unity_ggml.converter.hub import download

        return download.download(
            download.at_revision(location, revision) if revision else location,
            f"Fetch these by hand:\n  {card.checkpoint}\n  {card.tokenizer}\nand then run:\n"
            f"  convert-unity CHECKPOINT --card {source.location} --tokenizer TOKENIZER",
        )

    if isinstance(card.checkpoint, Path):
        source.refuse("revision", because="is not on the hub")
    # A file beside the card stands for the URL that the card gives, but not for a revision of it.
    checkpoint = card.checkpoint
    if card.folder and not source.revision:
        checkpoint = local_file(checkpoint, card.folder) or checkpoint
    folders = [card.folder, checkpoint.parent if isinstance(checkpoint, Path) else None]
    tokenizer = source.tokenizer
    if not tokenizer and isinstance(card.tokenizer, str):
        tokenizer = _nearby([card.tokenizer, _TOKENIZER], folders)
    if not tokenizer and card.tokenizer:
        tokenizer = fetch(card.tokenizer)
    if source.asks_for_vocoder and not _char_tokenizer(card, folders) and card.char_tokenizer:
        fetch(card.char_tokenizer)  # It is found in the cache from then on.
    local = replace(source, card=source.location, tokenizer=tokenizer)
    path = fetch(checkpoint, source.revision)
    load = from_run if is_in_run(path) else from_checkpoint
    return replace(load(local, path, base), name=card.name)


def from_run(source: Source, path: Path, base: Model | None) -> Model:
    """Loads a step of a fairseq2 run. `path` is the run's folder, or anything inside it."""
    step = find_step(path)
    card = fairseq2.card_of(step, source.card)
    checkpoint = _bare_model(step.read(), step.model)
    return replace(
        _from_tensors(source, checkpoint, step.model, step.folders, card, base), name=step.name
    )


def from_checkpoint(source: Source, path: Path, base: Model | None) -> Model:
    """Loads the checkpoint at `path`. `base` supplies any parts that a fine-tune left out."""
    return from_saved(source, path, *read_named_checkpoint(path), base)


def from_saved(
    source: Source, path: Path, wrapped: Checkpoint, parent: str, base: Model | None
) -> Model:
    """Does the same, given what `read_named_checkpoint` found."""
    checkpoint = _bare_model(wrapped, path)
    given = source.card or cards.find_card(path.parent, path.stem)
    card = None
    if given:
        card = cards.load_card(given)
    elif parent:
        card = cards.named_card(parent)
    if all((path.parent / name).exists() for name in _BILINGUAL_TOKENIZERS):
        return _bilingual(source, path, checkpoint, card)
    if parent and not card and not base:
        raise UnityError(
            f"{path} is a fine-tune of {parent}, which is not a known card; pass --card or --base"
        )
    model = _from_tensors(source, checkpoint, path, [path.parent], card, base)
    if card and given and not parent and not _is_fine_tune(path, card):
        return replace(model, name=card.name)
    return replace(model, name=path.stem)


def _is_fine_tune(path: Path, card: Card) -> bool:
    """Returns whether the card is a published model's, and `path` is not the published file."""
    published = cards.built_in_cards().get(card.name)
    if not published or card.folder:
        return False
    name = str(published.checkpoint).rpartition("/")[2]
    return path.name != (name if name.endswith(".pt") else _NLLB_CHECKPOINT)


def _bare_model(wrapped: Checkpoint, path: Path) -> Checkpoint:
    """Returns the model's own tensors, or raises if they are of a kind that does not convert."""
    refuse_unmerged_adapter(wrapped, path)
    if any("conv_pre." in key for key in wrapped):
        raise UnityError(f"{path}: {LONE_VOCODER}")
    checkpoint, left_out = unwrap_keys(wrapped, _TOP_NAMES, path)
    warn_of_left_out(left_out, path)
    if any(".experts." in key for key in checkpoint):
        reason = not_supported("NLLB's mixture of experts")
        raise UnityError(f"{path}: {reason}")
    refuse_part_of_model(checkpoint, path)
    return checkpoint


def _from_tensors(
    source: Source,
    checkpoint: Checkpoint,
    path: Path,
    folders: Sequence[Path],
    card: Card | None,
    base: Model | None,
) -> Model:
    """Returns the model that the card or else the base describes. `folders` may hold tokenizers."""
    if base and not card:
        if source.hparams:
            raise UnityError(f"{path} takes its config from --base; --hparams needs --card")
        declared = replace(base, tensors={})
    else:
        card = card or _recognise(checkpoint, path)
        declared = source.declare(cards.declare, card.config)
    matched = _match_layout(declared, checkpoint)
    matched = replace(matched, model=_completed(matched.model, base, source, path))
    model = source.checked(matched, path, "the card" if card else "the base")
    inherited = (base.base_license, base.license) if base else ()
    model = _licensed(relicensed(model, *inherited), card, folders)
    if not card:
        return model
    model = with_card_tables(model, card, folders[0])
    if fairseq.CHARACTERS in model.tensors and not _is_fairseq2(checkpoint):
        model = _with_character_order(model, _char_tokenizer(card, [*folders, card.folder]))
    if any(part_of(name) == "text" for name in model.specs):
        model = with_card_vocabulary(model, source, card, path, base, folders)
    return model


def _licensed(model: Model, card: Card | None, folders: Sequence[Path]) -> Model:
    """Returns the model under its card's licence, or that of a `README.md` in one of `folders`."""
    readme = next(filter(Path.is_file, (folder / "README.md" for folder in folders)), None)
    return with_readme(relicensed(model, *(card.licenses if card else ())), readme)


def _is_fairseq2(checkpoint: Checkpoint) -> bool:
    num_fairseq2_keys = sum(".inner_proj." in key for key in checkpoint)
    num_fairseq_keys = sum(".fc1." in key for key in checkpoint)
    return num_fairseq2_keys > num_fairseq_keys


def _match_layout(declared: Model, checkpoint: Checkpoint) -> Match:
    layout = fairseq2 if _is_fairseq2(checkpoint) else fairseq
    return match(declared, checkpoint, layout.rules_for(declared))


def _recognise(checkpoint: Checkpoint, path: Path) -> Card:
    """Returns the published card whose shapes the checkpoint has."""
    agreement = {}
    for card in cards.built_in_cards().values():
        matched = _match_layout(cards.declare(card.config), checkpoint)
        present, _ = _parts(matched.model)
        agreement[card] = replace(matched, model=select(matched.model, present)).agreement
        if agreement[card] == 1:
            break  # No later card can agree better, and each takes a while to try.
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] < _RECOGNISED_AGREEMENT:
        raise _needs_card(path)
    return best


def _needs_card(path: Path) -> UnityError:
    return UnityError(
        f"{path}: its shapes are not those of a published model, and shapes do not show head"
        " counts or the order of languages; describe the model with --card"
    )


def _parts(model: Model) -> tuple[list[str], list[str]]:
    """Returns the declared parts of which the checkpoint has something, and then the rest."""
    stored = [
        name
        for name in model.tensors
        # Meta's fine-tuner deletes the text encoder, but leaves its frontend: the decoder's table.
        if model.specs[name].role is not Role.POSITIONS
        and not name.startswith("text_encoder_frontend")
    ]
    declared = [p for p in _SEPARABLE_PARTS if any(n.startswith(PARTS[p]) for n in model.specs)]
    present = [p for p in declared if any(name.startswith(PARTS[p]) for name in stored)]
    return present, [part for part in declared if part not in present]


def _completed(model: Model, base: Model | None, source: Source, path: Path) -> Model:
    """Takes the parts that a fine-tune left out from `base`, or else does without them."""
    present, absent = _parts(model)
    if not present or not absent:
        return model
    if base is None:
        if not source.parts and not source.layers:
            log.warning("%s has no %s; --base supplies missing parts", path, " or ".join(absent))
        return select(model, present)
    prefixes = tuple(prefix for part in absent for prefix in PARTS[part])
    borrowed = {
        name: base.tensor(name)
        for name, spec in model.specs.items()
        if name.startswith(prefixes)
        and spec.role is not Role.POSITIONS
        and base.has_tensor(name)
        # A table that the fine-tune resized stays tied to the fine-tune's.
        and (name not in model.ties or base.tensor(name).shape == spec.shape)
    }
    tensors = dict(model.tensors) | borrowed
    model = replace(model, tensors={name: tensors[name] for name in model.specs if name in tensors})
    present, _ = _parts(model)
    return select(model, present)


def _bilingual(source: Source, path: Path, checkpoint: Checkpoint, card: Card | None) -> Model:
    source.refuse("base", "tokenizer", because="is a bilingual model")
    vocabulary, target = (read_plain_vocabulary(path.parent / n) for n in _BILINGUAL_TOKENIZERS)
    config = card.config if card else nllb.BILINGUAL
    if not isinstance(config, nllb.NllbConfig):
        raise UnityError(f"{path}: the card of a bilingual model must have the `model_type` nllb")
    info = replace(config.vocab_info, size=len(vocabulary.pieces))
    config = replace(config, vocab_info=info, target_vocab_size=len(target.pieces))
    matched = _match_layout(source.declare(nllb.declare, config), checkpoint)
    if not card and matched.agreement < _RECOGNISED_AGREEMENT:
        raise _needs_card(path)
    model = source.checked(
        matched, f"{path} with {' and '.join(_BILINGUAL_TOKENIZERS)}", "the card"
    )
    return replace(
        _licensed(model, card, [path.parent]),
        vocabulary=vocabulary,
        target_vocabulary=target,
        protocol=meta_protocol(vocabulary.pieces, target.pieces),
        name=card.name if card else path.resolve().parent.name,
    )


def with_card_tables(model: Model, card: Card, folder: Path) -> Model:
    """Adds what the card has for the text-to-unit model. `folder` is the checkpoint's."""
    tokenizer = _char_tokenizer(card, [folder, card.folder])
    if tokenizer:
        model = with_characters(model, tokenizer)
    return with_unit_languages(model, card)


def _char_tokenizer(card: Card, folders: list[Path | None]) -> Path | None:
    """Returns the card's tokenizer of characters, if it is in one of `folders` or in the cache."""
    return _nearby([card.char_tokenizer], folders) or _cached(card.char_tokenizer)


def _with_character_order(model: Model, tokenizer: Path | None) -> Model:
    table = model.tensors[fairseq.CHARACTERS]
    if not tokenizer:
        log.warning(
            "%s keeps fairseq's order of rows; for fairseq2's, put the card's `char_tokenizer`"
            " beside the checkpoint",
            fairseq.CHARACTERS,
        )
        return model
    pieces = read_sentencepiece(tokenizer)[1]
    reordered = {fairseq.CHARACTERS: fairseq.to_character_ids(table, pieces)}
    return replace(model, tensors={**model.tensors, **reordered})


def local_file(location: Location | None, folder: Path) -> Path | None:
    """Returns the file that a card names, if it is where the card says or is in `folder`."""
    if location is None:
        return None
    if isinstance(location, Path):
        candidates = [location, folder / location.name]
    else:
        candidates = [folder / Path(unquote(urlsplit(location).path)).name]
    return next((path for path in candidates if path.is_file()), None)


def _nearby(locations: Sequence[Location | None], folders: Sequence[Path | None]) -> Path | None:
    """Returns the first of a card's files that is found, in the nearest folder that has one."""
    found = (local_file(each, folder) for folder in folders if folder for each in locations)
    return next(filter(None, found), None)


def _cached(location: Location | None) -> Path | None:
    if not isinstance(location, str):
        return None
    from unity_ggml.converter.hub.download import cached

    return cached(location)


def with_card_vocabulary(
    model: Model,
    source: Source,
    card: Card,
    checkpoint: Path,
    base: Model | None = None,
    nearby: Sequence[Path] = (),
) -> Model:
    """Returns the model with the tokens of `--tokenizer`, the card's tokenizer, or else `base`."""
    config = source.overridden(card.config)
    if isinstance(config, unity.SpeechEncoderConfig):
        raise UnityError(f"the card {card.name} is a speech encoder's, and has no tokens")
    info = getattr(config, "mt_model_config", config).vocab_info
    folders = [*(nearby or [checkpoint.parent]), card.folder]
    path = (
        source.tokenizer
        or _nearby([card.tokenizer, _TOKENIZER], folders)
        or _cached(card.tokenizer)
    )
    if path:
        vocabulary, protocol = read_vocabulary(path, card, info)
        return replace(model, vocabulary=vocabulary, protocol=protocol)
    if base and base.vocabulary and len(base.vocabulary.pieces) == info.size:
        return replace(model, vocabulary=base.vocabulary, protocol=base.protocol)
    where = f" ({card.tokenizer})" if card.tokenizer else ""
    raise UnityError(
        f"{checkpoint}: its tokenizer{where} is missing; put it beside the checkpoint as"
        " tokenizer.model, or pass it with --tokenizer"
    )
