"""Reads Whisper's tokenizer, as transformers saves it or as a file of tiktoken's."""

from __future__ import annotations

import base64
from dataclasses import replace
from pathlib import Path

from unity_ggml.base.inputs import note_input
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers import added_tokens, byte_pairs, pipeline
from unity_ggml.converter.tokenizers.pipeline import Document, all_pieces
from unity_ggml.formats import UnityError, Vocabulary, whisper_vocabulary
from unity_ggml.formats.architectures.whisper import has_multilingual_text

_ENGLISH_SIZE = 51864
_PUBLISHED = {
    _ENGLISH_SIZE: "openai/whisper-tiny.en",
    51865: "openai/whisper-tiny",
    51866: "openai/whisper-large-v3",
}
_NUM_TIMES = 1501


def published_tokenizer(size: int) -> str:
    """Returns a hub id that has the tokenizer for a table of this size, or "" if none has."""
    return _PUBLISHED.get(size, "")


def tiktoken_name(size: int) -> str:
    """Returns the file of OpenAI's package that has the text tokens for a table of this size."""
    return "gpt2.tiktoken" if size == _ENGLISH_SIZE else "multilingual.tiktoken"


def read_whisper_tokens(repository: Repository, size: int) -> Vocabulary:
    """Each added token of the form `<|...|>` is no text. `size` is that of the model's table."""
    document, origin = byte_pairs.read_document(repository)
    with pipeline.reading(origin):
        # The first tokenizers on the hub name the empty text as their unknown token.
        tokens = [token for token in document.get("added_tokens", []) if token["content"]]
        document = _with_unlisted_controls({**document, "added_tokens": tokens}, size)
        pieces = all_pieces(document)
        # The published vocabularies differ by one token, which shifts the ids of all the controls.
        if size in _PUBLISHED and len(pieces) != size:
            raise UnityError(
                f"it has {len(pieces):,} tokens, but the model has {size:,} rows, so it is another"
                f" Whisper's; use the model's own, or --tokenizer {_PUBLISHED[size]}"
            )
        added_tokens.check_rows(pieces, size, added_tokens.MAX_SPARE_ROWS)
        steps = [
            pipeline.added_step(token, _is_control(token["content"]))
            for token in document["added_tokens"]
        ]
        return byte_pairs.vocabulary_of(document, size, steps, origin)


def _is_control(piece: str) -> bool:
    return piece.startswith("<|") and piece.endswith("|>")


def _with_unlisted_controls(document: Document, size: int) -> Document:
    """Adds `<|endoftext|>` if only the base has it, and the times, which older tokenizers lack."""
    pieces, added = all_pieces(document), list(document["added_tokens"])
    ids = {piece: index for index, piece in pieces.items()}
    for piece in "<|endoftext|>", "<|notimestamps|>":
        if piece not in ids:
            raise UnityError(f"it has no {piece}, which Whisper needs; use the matching tokenizer")
    if all(token["content"] != "<|endoftext|>" for token in added):
        added.append({"id": ids["<|endoftext|>"], "content": "<|endoftext|>"})
    first = ids["<|notimestamps|>"] + 1
    for step, index in enumerate(range(first, min(size, first + _NUM_TIMES))):
        if index not in pieces:
            added.append({"id": index, "content": f"<|{0.02 * step:.2f}|>", "normalized": True})
    return {**document, "added_tokens": sorted(added, key=lambda token: token["id"])}


def read_tiktoken(path: Path, size: int) -> Vocabulary:
    """Reads lines of a token in base64 and its rank. The controls follow from `size`."""
    note_input(path)
    with pipeline.reading(path):
        lines = (line.split() for line in path.read_text(encoding="utf-8-sig").splitlines())
        by_rank = {int(rank): base64.b64decode(token) for token, rank in filter(None, lines)}
        tokens = [by_rank[rank] for rank in range(len(by_rank))]
        vocabulary = whisper_vocabulary.from_ranks(tokens, size)
        if has_multilingual_text(vocabulary.pieces) == (size == _ENGLISH_SIZE):
            raise UnityError(f"a model of {size:,} tokens needs {tiktoken_name(size)}")
        return replace(vocabulary, origin=path)
