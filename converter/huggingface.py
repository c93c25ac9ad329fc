"""Loads what transformers or PEFT saved."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.converter.families import family_of, tokenizer_reader
from unity_ggml.converter.family import Family, Lexicon
from unity_ggml.converter.generation import GenerationConfig
from unity_ggml.converter.hub.repository import (
    ADAPTER_CONFIG,
    CONFIG,
    GENERATION_CONFIG,
    Repository,
    tokenizer_repository,
)
from unity_ggml.converter.keys import match
from unity_ggml.converter.licenses import with_readme
from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.lora import Adapter, AdapterWeights
from unity_ggml.converter.readers.shards import Shards
from unity_ggml.converter.readers.wrappers import refuse_unmerged_adapter, warn_of_left_out
from unity_ggml.converter.source import Source
from unity_ggml.converter.transformers_speech import read_vocoder, unit_tables
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.speech import T2U, VOCODER, with_options, with_vocoder

log = logging.getLogger(__name__)

# Every model type has a layer of one of these names, and neither of Meta's layouts has.
_TELLING_LAYER = re.compile(r"(^|\.)(shared|lm_head|wte|feature_projection|encoder\.conv1)\.")


def load(source: Source, repository: Repository) -> Model:
    """Loads a whole model, or an adapter with its base."""
    source.refuse("card", because="has its own config")
    if not repository.find(CONFIG) or (repository.is_local and repository.find(ADAPTER_CONFIG)):
        repository.model_file([ADAPTER_CONFIG, CONFIG])
        adapter = Adapter(repository)
        model = _load(source, _base_of(adapter, source), adapter)
        return with_readme(replace(model, name=repository.name), repository.find("README.md"))
    source.refuse("base", because="is a whole model, not an adapter")
    return _load(source, repository)


def has_own_layout(keys: Collection[str]) -> bool:
    """Returns whether a checkpoint, such as one that Lightning saved, has transformers' keys."""
    return any(map(_TELLING_LAYER.search, keys))


def load_checkpoint(source: Source, path: Path) -> Model:
    """Loads a checkpoint with transformers' keys, using the config and tokenizer beside it."""
    folder = Repository.folder(path.parent)
    if not folder.find(CONFIG):
        refuse_unmerged_adapter(read_checkpoint(path), path)
        raise UnityError(
            f"{path} has transformers' keys, and needs its {CONFIG} beside it;"
            " `model.config.save_pretrained(DIR)` writes one"
        )
    source.refuse("card", "base", because="is a whole model of transformers'")
    return _load(source, replace(folder, name=path.stem, weights=[path.name]))


def _load(source: Source, base: Repository, adapter: Adapter | None = None) -> Model:
    """Loads `base`, and merges `adapter` into it if there is one.

    Everything that can be checked is checked before the weights are asked for, because they may
    have to be downloaded.
    """
    settings = read_mapping(base.model_file([CONFIG]))
    if "model_type" not in settings:
        base.refuse_export()
    family = family_of(settings, base.where)
    for name in family.more_settings:
        settings = base.settings(name) | {k: v for k, v in settings.items() if v is not None}
    has_own_defaults = adapter and adapter.repository.find(GENERATION_CONFIG)
    generation = GenerationConfig(
        adapter.repository if adapter and has_own_defaults else base, settings
    )
    # The protocol holds these tokens, so they are needed before the other settings.
    settings["forced_bos_token_id"] = generation.get("forced_bos_token_id")
    if (start := generation.get("decoder_start_token_id")) is not None:
        settings["decoder_start_token_id"] = start
    settings["end_ids"] = [settings.get("eos_token_id"), generation.get("eos_token_id")]
    updates = AdapterWeights(adapter, family) if adapter else None
    if updates and (rows := updates.num_rows(settings.get("vocab_size"))):
        settings["vocab_size"] = rows
    config = source.overridden(family.configure(settings, ()))
    source.selected(family.declare(config))
    lexicon = _read_lexicon(source, family, settings, base, adapter)
    if lexicon:
        lexicon = lexicon._replace(protocol=family.read_protocol(generation, lexicon, config))
    vocabulary = lexicon.vocabulary if lexicon else None
    defaults = family.read_defaults(generation, lexicon.protocol) if lexicon else {}

    shards = Shards(base, family)
    declared = source.declare(family.declare, family.configure(settings, shards.keys))
    declared = with_options(declared, T2U, unit_tables(generation.given, vocabulary))
    wanted_names: Collection[str] = ()
    if source.vocoder or not source.is_for_vocoder_alone:
        wanted_names = source.selected(declared).specs
    needed = {key for name in wanted_names for key in family.rules.keys_for(name)}
    vocoder_keys = _wanted_vocoder_keys(source, shards.keys)
    needed.update(vocoder_keys)
    tables = family.tables if needed & set(family.tables) else ()
    if family.output_table in needed and family.output_table not in shards.keys:
        _check_output_is_tied(settings, family.output_table, shards.path)
    checkpoint = _with_tied_tables(shards.read({*needed, *tables}), family)
    if updates:
        unread = set(shards.keys) - checkpoint.keys()
        is_tied = bool(settings.get("tie_word_embeddings", True))
        checkpoint = updates.merge(checkpoint, unread, needed, is_tied=is_tied)
    matched = match(declared, checkpoint, family.rules)
    if vocoder_keys:
        tensors = {key: checkpoint[key] for key in vocoder_keys}
        try:
            vocoder = read_vocoder(tensors, settings, generation.given, shards.path)
            matched = replace(matched, model=with_vocoder(matched.model, vocoder))
        except UnityError as error:
            if source.asks_for_vocoder:
                raise
            log.warning("the vocoder is left out, as it cannot be converted: %s", error)
    elif VOCODER in source.parts and not source.vocoder:
        raise UnityError(f"{shards.path} has no vocoder; name one with --vocoder")
    model = source.checked(matched, shards.path, CONFIG)
    warn_of_left_out(shards.left_out + (updates.left_out if updates else []), source.location)
    if vocabulary and "text_decoder" not in declared.layers:
        _warn_of_sentence_modules(base)
    model = with_readme(replace(model, name=base.name), base.find("README.md"))
    if not lexicon or not any(name.startswith(("text_", "final_proj")) for name in model.specs):
        return model
    return replace(model, generation=defaults, **lexicon._asdict())


def _wanted_vocoder_keys(source: Source, keys: Collection[str]) -> list[str]:
    if source.vocoder or (source.parts and VOCODER not in source.parts):
        return []
    return [key for key in keys if key.startswith(f"{VOCODER}.")]


def _read_lexicon(
    source: Source,
    family: Family,
    settings: dict[str, Any],
    base: Repository,
    adapter: Adapter | None,
) -> Lexicon | None:
    """Reads the tokenizer that `--tokenizer` names, or else the adapter's, or else the base's."""
    if not family.tokenizers:
        source.refuse("tokenizer", because="converts to a speech encoder, which has no tokens")
        return None
    if source.tokenizer:
        repository = tokenizer_repository(source.tokenizer)
    elif adapter and (
        adapter.repository.find("tokenizer_config.json") or adapter.repository.has_tokenizer()
    ):
        repository = adapter.repository
    else:
        repository = base
    read = tokenizer_reader(family, settings, repository)
    if not repository.has_tokenizer():
        if usual := family.usual_tokenizer(settings):
            raise UnityError(f"{repository.lacks(['tokenizer'])}; add --tokenizer {usual}")
        raise UnityError(
            f"{repository.lacks(['tokenizer'])}; name one with --tokenizer, which takes a folder,"
            " a hub id or a tokenizer.json"
        )
    return read(repository, settings)


def _check_output_is_tied(settings: dict[str, Any], key: str, path: Path) -> None:
    """Raises if the embedding cannot stand for an output projection that was not saved."""
    # transformers 5 calls every T5 tied. A class that can generate saves an untied output anyway.
    is_later_t5 = settings["model_type"] == "mt5" or settings.get("scale_decoder_outputs") is False
    classes = str(settings.get("architectures") or "ForConditionalGeneration")
    if settings.get("tie_word_embeddings") is False or (
        is_later_t5 and "ForConditionalGeneration" not in classes
    ):
        raise UnityError(
            f"{path} has no {key}, and this model does not share it with its embedding; save"
            " a class that can generate, or leave it out, as --parts text_encoder does"
        )


def _warn_of_sentence_modules(repository: Repository) -> None:
    """Warns of the steps that sentence-transformers runs after the encoder."""
    if repository.find("modules.json"):
        log.warning(
            "%s: left out the modules of sentence-transformers, such as Dense and Normalize, so"
            " `embed` gives the vectors of transformers' encoder",
            repository.where,
        )


def _with_tied_tables(checkpoint: Checkpoint, family: Family) -> Checkpoint:
    """Returns the checkpoint with a tied table under all its names. transformers stores one."""
    stored = next((checkpoint[key] for key in family.tables if key in checkpoint), None)
    return dict.fromkeys(family.tables, stored) | checkpoint if stored else checkpoint


def _base_of(adapter: Adapter, source: Source) -> Repository:
    """Returns the repository of the model that `adapter` was trained on."""
    name, own = source.base or adapter.base_name, adapter.repository
    if source.base:
        folders = [Path(name)]
    elif own.is_local:
        folders = [Path(name), Path(own.where, name)]
    else:
        folders = []  # A path in an adapter from the hub is one on its author's machine.
    if name and (folder := next(filter(Path.is_dir, folders), None)):
        return Repository.folder(folder)
    if name.count("/") == 1 and name[0] not in "./":
        may_download = bool(source.base) or not own.is_local
        revision = None if source.base else adapter.base_revision
        base = Repository.on_hub(name, revision, cached_only=not may_download)
        if may_download or (base.find(CONFIG) and any(map(base.find, base.weights))):
            return base
        raise UnityError(
            f"{own.where} is an adapter for {name}; to download that, add --base {name}"
        )
    raise UnityError(
        f"{own.where} is an adapter, and its base {name!r} is not a transformers folder or a hub"
        " id; name one with --base"
    )
