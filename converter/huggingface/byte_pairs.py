"""Reads a byte-level BPE tokenizer that transformers saved."""

from __future__ import annotations

from pathlib import Path

from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.formats import UnityError, Vocabulary

FILES = ("tokenizer.json", "vocab.json", "merges.txt")
"""The first, or else the other two."""


def read_byte_pairs(repository: Repository, size: int) -> Vocabulary:
    """`size` is the number of rows in the model's table, which may leave out added tokens."""
    path = repository.find(FILES[0]) or repository.find(FILES[1])
    if not path:
        raise UnityError(f"{repository.where} has no tokenizer; it needs {FILES[0]}")
    separate = None if path.name == FILES[0] else repository.first(FILES[2:])
    try:
        ids, merges = _read_separate(path, separate) if separate else _read_combined(path)
        by_id = {index: piece for piece, index in ids.items()}
        used = {piece for merge in merges for piece in (*merge.split(" "), merge.replace(" ", ""))}
        highest = max(ids[piece] for piece in used)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UnityError(f"{path}: not a byte-level BPE tokenizer ({error})") from None
    if highest >= size or not all(index in by_id for index in range(size)):
        raise UnityError(
            f"{path}: this tokenizer has {len(ids):,} tokens, but the model has {size:,};"
            " convert with the matching tokenizer"
        )
    pieces = tuple(by_id[index] for index in range(size))
    return Vocabulary(pieces, Vocabulary.rank_scores(size), merges="\n".join(merges).encode())


def _read_combined(path: Path) -> tuple[dict[str, int], list[str]]:
    document = read_mapping(path)
    splitter = document["pre_tokenizer"]
    if (
        splitter["type"] != "ByteLevel"
        or splitter["add_prefix_space"]
        or document.get("normalizer")
    ):
        raise ValueError("it changes the text before splitting it")
    added = {token["content"]: token["id"] for token in document.get("added_tokens", [])}
    merges = [m if isinstance(m, str) else " ".join(m) for m in document["model"]["merges"]]
    return document["model"]["vocab"] | added, merges


def _read_separate(ids: Path, pairs: Path) -> tuple[dict[str, int], list[str]]:
    lines = pairs.read_text(encoding="utf-8-sig").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    return read_mapping(ids), merges
