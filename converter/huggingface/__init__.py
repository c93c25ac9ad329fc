"""Loads what transformers or PEFT saved."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from unity_ggml.converter.checkpoint import Checkpoint
from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.huggingface.byte_pairs import tokenizer_at
from unity_ggml.converter.huggingface.lora import Adapter
from unity_ggml.converter.huggingface.model_types import MODEL_TYPES, ModelType, model_type_of
from unity_ggml.converter.huggingface.repository import (
    ADAPTER_CONFIG,
    CONFIG,
    Repository,
    Shards,
    owns,
)
from unity_ggml.converter.keys import match
from unity_ggml.converter.source import Source
from unity_ggml.formats import Model, UnityError

__all__ = ["CONFIG", "Repository", "load", "owns"]


def load(source: Source, repository: Repository) -> Model:
    """Checks all that it can before it asks for the weights, which may have to be downloaded."""
    source.refuse("card", because="has its own config")
    adapter = None
    if not repository.find(CONFIG) or (repository.is_local and repository.find(ADAPTER_CONFIG)):
        repository.first([ADAPTER_CONFIG, CONFIG])
        adapter = Adapter(repository)
    else:
        source.refuse("base", because="is a whole model, not an adapter")
    base = _base_of(adapter, source) if adapter else repository

    settings = read_mapping(base.first([CONFIG]))
    kind = model_type_of(settings, base.where)
    for name in kind.more_settings:
        settings = base.settings(name) | {k: v for k, v in settings.items() if v is not None}
    if adapter and (rows := adapter.num_rows(kind.tables)):
        settings["vocab_size"] = rows
    source.selected(kind.declare(source.overridden(kind.configure(settings, ()))))
    tokens = repository if adapter and repository.find("tokenizer_config.json") else base
    if kind is MODEL_TYPES["mpt"]:
        configs = settings, base.settings("generation_config.json")
        settings["end_ids"] = [each.get("eos_token_id") for each in configs]
        tokens = tokenizer_at(source.tokenizer) if source.tokenizer else tokens
    else:
        source.refuse("tokenizer", because="has its own config")
    vocabulary = kind.read_vocabulary(tokens, settings)

    shards = Shards(base)
    prefix = "" if any(key.startswith(kind.prefix) for key in shards.keys) else kind.prefix
    config = kind.configure(settings, [prefix + key for key in shards.keys])
    declared = source.declare(kind.declare, config)
    needed = {key for name in source.selected(declared).specs for key in kind.rules.keys_for(name)}
    if needed & set(kind.tables):
        needed.update(kind.tables)
    checkpoint = {prefix + k: v for k, v in shards.read(lambda key: prefix + key in needed).items()}
    checkpoint = _with_tied_tables(checkpoint, kind)
    if adapter:
        unread = {prefix + key for key in shards.keys} - checkpoint.keys()
        checkpoint = adapter.merge(checkpoint, kind.tables, unread)
    model = source.checked(match(declared, checkpoint, kind.rules), shards.path)
    has_text = any(name.startswith(("text_", "final_proj")) for name in model.specs)
    return replace(
        model,
        vocabulary=vocabulary if has_text else None,
        name=repository.name,
        license=base.license(),
    )


def _with_tied_tables(checkpoint: Checkpoint, kind: ModelType) -> Checkpoint:
    """transformers stores a tied table once, under any of its names."""
    stored = next((checkpoint[key] for key in kind.tables if key in checkpoint), None)
    return dict.fromkeys(kind.tables, stored) | checkpoint if stored else checkpoint


def _base_of(adapter: Adapter, source: Source) -> Repository:
    name, own = source.base or adapter.base_name, adapter.repository
    # A path in an adapter from the hub is one on its author's machine.
    folders = (
        [Path(name)] if source.base else [Path(name), Path(own.where, name)] if own.is_local else []
    )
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
