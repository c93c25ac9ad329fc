"""Reads a byte-level BPE tokenizer that transformers saved."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.converter.hub.repository import TOKENIZER, Repository, tokenizer_repository
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.tokenizers import added_tokens, pipeline
from unity_ggml.converter.tokenizers.pipeline import Document, UnsupportedError, all_pieces
from unity_ggml.formats import Model, UnityError, Vocabulary
from unity_ggml.formats.byte_spelling import spell, unspell
from unity_ggml.formats.conventions import language_model_protocol
from unity_ggml.formats.pipeline import Step
from unity_ggml.formats.protocol import LANGUAGE_MODEL, Protocol
from unity_ggml.formats.vocabulary import TokenType

log = logging.getLogger(__name__)

_BART_CONTROL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")


def read_document(repository: Repository) -> tuple[Document, Path]:
    """Returns the tokenizer as transformers loads it from its files, and the main one of those."""
    path = repository.find(TOKENIZER)
    document: Document = read_mapping(path) if path else _from_separate_files(repository)
    origin = path or repository.first(["vocab.json"])
    with pipeline.reading(origin):
        return _with_other_files(repository, document), origin


def read_byte_pairs(repository: Repository, size: int) -> Vocabulary:
    """Reads BART's tokenizer. `size` is the number of rows in the model's table."""
    document, origin = read_document(repository)
    with pipeline.reading(origin):
        frame = pipeline.framing_tokens(document)
        if frame not in ((["<s>"], ["</s>"]), ([], [])):
            raise _unsupported_frame(frame)
        document = _with_control_tokens(_without_rowless_mask(document, size))
        added = [
            pipeline.added_step(token, token["content"] in _BART_CONTROL_TOKENS)
            for token in document["added_tokens"]
        ]
        added_tokens.check_rows(all_pieces(document), size, added_tokens.MAX_SPARE_ROWS)
        return vocabulary_of(document, size, added, origin)


def read_language_model_tokens(
    repository: Repository, size: int, end_ids: Sequence[object] = ()
) -> tuple[Vocabulary, Protocol]:
    """Reads a language model's tokenizer. `size` is the number of rows in the model's table.

    Each of `end_ids` is a config's `eos_token_id`: a number, a list or None.
    """
    if not (path := repository.find(TOKENIZER)):
        raise UnityError(f"{repository.where} has no {TOKENIZER}; name one with --tokenizer")
    document: Document = read_mapping(path)
    with pipeline.reading(path):
        document = _with_other_files(repository, document)
        added_tokens.check_rows(all_pieces(document), size)
        tokens = document.get("added_tokens", [])
        added = [pipeline.added_step(token, token["special"]) for token in tokens]
        vocabulary = vocabulary_of(document, size, [*added, *_start_steps(document)], path)
        num_tokens = len(all_pieces(document))
        types = bytearray([TokenType.NORMAL] * num_tokens)
        types.extend([TokenType.PADDING] * (size - num_tokens))
        for token in tokens:
            # An added word may share its id with a piece that means something else: the piece `é`
            # stands for one byte, not for that letter. Such a piece keeps its type.
            if vocabulary.pieces[token["id"]] == spell(token["content"].encode()):
                types[token["id"]] = TokenType.CONTROL if token["special"] else TokenType.ADDED
        ends = _end_tokens(repository, vocabulary.pieces[:num_tokens], end_ids)
    if len(ends) > 2:
        extra = ", ".join(vocabulary.pieces[token] for token in ends[2:])
        log.warning("%s: the runtime ignores the end tokens after the first two: %s", path, extra)
    return replace(vocabulary, token_types=bytes(types)), language_model_protocol(ends[:2])


def _with_other_files(repository: Repository, document: Document) -> Document:
    """Returns `tokenizer.json` with what the other files change in it, as in transformers."""
    document = added_tokens.with_unlisted(repository, document)
    configured = repository.settings("tokenizer_config.json").get("add_prefix_space")
    # The only step that `byte_level_steps` can yield is the one that adds a leading space.
    if configured is None or configured == any(pipeline.byte_level_steps(document)):
        return document
    log.warning(
        "%s: tokenizer_config.json and tokenizer.json disagree on add_prefix_space;"
        " the runtime follows the first, as transformers does",
        repository.where,
    )
    return {**document, "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": configured}}


def vocabulary_of(
    document: Document, size: int, more_steps: list[Step], origin: Path
) -> Vocabulary:
    pipeline.check_sections(document, ["BPE"], origin)
    steps = [*pipeline.normalizer_steps(document), *pipeline.byte_level_steps(document)]
    pieces, merges = all_pieces(document), pipeline.merge_lines(document)
    base = document["model"]["vocab"]
    spelled = [pieces[index] for index in range(len(pieces))]
    for token in document.get("added_tokens", []):
        content = token["content"]
        # A word that was added although the vocabulary had it keeps the spelling that merges make.
        if base.get(content) != token["id"] or spell(unspell(content)) != content:
            spelled[token["id"]] = spell(content.encode())
    merged = set()
    for merge in merges:
        merged.update(merge.split(" "))
        merged.add(merge.replace(" ", ""))
    if absent := sorted(merged - base.keys()):
        raise UnityError(f"its merges use {absent[0]!r}, which its vocabulary lacks")
    spelled += [f"[PAD{index}]" for index in range(len(pieces), size)]
    packed = "\n".join(merges).encode()
    return pipeline.vocabulary(spelled, len(pieces), [*steps, *more_steps], origin, merges=packed)


def _from_separate_files(repository: Repository) -> Document:
    """Returns the `tokenizer.json` that transformers makes of `vocab.json` and `merges.txt`."""
    ids, merges = read_mapping(repository.first(["vocab.json"])), repository.first(["merges.txt"])
    has_prefix_space = repository.settings("tokenizer_config.json").get("add_prefix_space", False)
    with pipeline.reading(merges):
        lines = merges.read_text(encoding="utf-8-sig").split("\n")
        added = added_tokens.from_separate_files(repository, ids)
    if "<mask>" in ids and all(token["content"] != "<mask>" for token in added):
        added.append(added_tokens.MASK | {"id": ids["<mask>"]})
    return {
        "added_tokens": added,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": has_prefix_space},
        "model": {
            "vocab": ids,
            "merges": [line for line in lines if line and not line.startswith("#version")],
        },
    }


def _without_rowless_mask(document: Document, size: int) -> Document:
    """Returns the tokenizer without `<mask>`, if that is the one token that has no row.

    The published summarizers have no row for it, because only pretraining used it.
    """
    if max(all_pieces(document).items(), default=None) != (size, "<mask>"):
        return document
    vocab = {piece: index for piece, index in document["model"]["vocab"].items() if index != size}
    added = [token for token in document.get("added_tokens", []) if token["id"] != size]
    return {**document, "added_tokens": added, "model": document["model"] | {"vocab": vocab}}


def _with_control_tokens(document: Document) -> Document:
    """Returns the tokenizer with BART's control tokens added, as transformers does on loading."""
    ids, added = document["model"]["vocab"], document.get("added_tokens", [])
    unlisted = set(_BART_CONTROL_TOKENS) - {token["content"] for token in added}
    if absent := sorted(unlisted - ids.keys()):
        raise UnityError(f"it has no {absent[0]}, which BART needs; use the matching tokenizer")
    control = [{"id": ids[content], "content": content} for content in sorted(unlisted)]
    return {**document, "added_tokens": [*added, *control]}


def _start_steps(document: Document) -> list[Step]:
    before, after = pipeline.framing_tokens(document)
    if after or len(before) > 1:
        raise _unsupported_frame((before, after))
    ids = {piece: index for index, piece in all_pieces(document).items()}
    return [Step("start_token", str(ids[token])) for token in before]


def _unsupported_frame(frame: tuple[list[str], list[str]]) -> UnsupportedError:
    before, after = frame
    template = " ".join([*before, "$A", *after])
    return UnsupportedError(f"the post_processor's template `{template}`")


def _end_tokens(repository: Repository, pieces: Sequence[str], end_ids: Sequence[Any]) -> list[int]:
    """Returns the tokens that `end_ids` name or, if they name none, the tokenizer's own."""
    ids = []
    for setting in end_ids:
        ids += setting if isinstance(setting, list) else [setting]
    if listed := [int(i) for i in ids if i in range(len(pieces))]:
        return list(dict.fromkeys(listed))
    named: str | Mapping[str, str] = (
        repository.settings("tokenizer_config.json").get("eos_token") or "<|endoftext|>"
    )
    piece = named if isinstance(named, str) else named["content"]
    return [pieces.index(piece)] if piece in pieces else []


def with_merges(model: Model, path: Path) -> Model:
    """Returns the model with the tokenizer at `path`, which must have the same pieces.

    `path` is a `tokenizer.json` or its folder.
    """
    if not model.vocabulary or model.protocol.role != LANGUAGE_MODEL:
        raise UnityError(f"{path}: only a language model takes this tokenizer")
    pieces = model.vocabulary.pieces
    found, protocol = read_language_model_tokens(tokenizer_repository(path), len(pieces))
    if found.pieces != pieces:
        raise UnityError(f"{path}: this tokenizer's pieces are not those in the model file")
    return replace(
        model, vocabulary=found, protocol=model.protocol if model.protocol.ends else protocol
    )
