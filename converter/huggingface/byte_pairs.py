"""Reads a byte-level BPE tokenizer that transformers saved."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.vocabulary import TokenType

log = logging.getLogger(__name__)

FILES = ("tokenizer.json", "vocab.json", "merges.txt")
"""The first, or else the other two."""


def read_byte_pairs(repository: Repository, size: int) -> Vocabulary:
    """`size` is the number of rows in the model's table, which may leave out added tokens."""
    path = repository.find(FILES[0]) or repository.find(FILES[1])
    if not path:
        raise UnityError(f"{repository.where} has no tokenizer; it needs {FILES[0]}")
    separate = None if path.name == FILES[0] else repository.first(FILES[2:])
    try:
        ids, merges = (
            _read_separate(path, separate) if separate else _from_combined(read_mapping(path))
        )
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


def _from_combined(
    document: Mapping[str, Any], allows_nfc: bool = False
) -> tuple[dict[str, int], list[str]]:
    splitter = document["pre_tokenizer"]
    if (
        splitter["type"] != "ByteLevel"
        or splitter["add_prefix_space"]
        or document.get("normalizer") not in (None, {"type": "NFC"} if allows_nfc else None)
    ):
        raise ValueError("it changes the text before splitting it")
    added = {token["content"]: token["id"] for token in document.get("added_tokens", [])}
    merges = [m if isinstance(m, str) else " ".join(m) for m in document["model"]["merges"]]
    return document["model"]["vocab"] | added, merges


def _read_separate(ids: Path, pairs: Path) -> tuple[dict[str, int], list[str]]:
    lines = pairs.read_text(encoding="utf-8-sig").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    return read_mapping(ids), merges


def read_language_model_tokens(
    repository: Repository, size: int, end_ids: Sequence[object] = ()
) -> Vocabulary:
    """With every added token, and with padding for the rows of the table that no token has.

    Each of `end_ids` is a config's `eos_token_id`: a number, a list or None.
    """
    if not (path := repository.find(FILES[0])):
        raise UnityError(f"{repository.where} has no {FILES[0]}; name one with --tokenizer")
    try:
        document = read_mapping(path)
        ids, merges = _from_combined(document, allows_nfc=True)
        added = {token["id"]: token for token in document.get("added_tokens", [])}
        by_id = {index: piece for piece, index in ids.items()}
        by_id |= {index: spell(token["content"].encode()) for index, token in added.items()}
        is_numbered = sorted(by_id) == list(range(len(by_id)))
        kinds = {
            i: TokenType.CONTROL if t["special"] else TokenType.ADDED for i, t in added.items()
        }
        types = [kinds.get(index, TokenType.NORMAL) for index in range(len(by_id))]
        ends = _end_tokens(repository, by_id, end_ids)
        for what in _ignored_settings(document, ends):
            log.warning("%s: the runtime ignores %s", path, what)
    except UnityError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UnityError(f"{path}: not a byte-level BPE tokenizer ({error})") from None
    if not is_numbered or not 0 < len(by_id) <= size:
        raise UnityError(
            f"{path}: this tokenizer has {len(by_id):,} tokens, which do not fit the model's"
            f" {size:,}; use the matching tokenizer"
        )
    return Vocabulary(
        tuple(by_id.get(index, f"[PAD{index}]") for index in range(size)),
        Vocabulary.rank_scores(size),
        merges="\n".join(merges).encode(),
        token_types=bytes(types).ljust(size, bytes([TokenType.PADDING])),
        end_token=ends[0],
        end_of_turn="".join(ends[1:2]),
    )


def _end_tokens(
    repository: Repository, by_id: Mapping[int, str], end_ids: Sequence[Any]
) -> list[str]:
    ids = (i for each in end_ids for i in (each if isinstance(each, list) else [each]))
    named = repository.settings("tokenizer_config.json").get("eos_token") or "<|endoftext|>"
    fallback = named if isinstance(named, str) else named["content"]
    return list(dict.fromkeys(by_id[i] for i in ids if i in by_id)) or [fallback]


def _ignored_settings(document: Mapping[str, Any], ends: Sequence[str]) -> Iterator[str]:
    outer = document.get("post_processor") or {}
    steps = (step for each in outer.get("processors", [outer]) for step in each.get("single", ()))
    for step in steps:
        if "SpecialToken" in step:
            yield f"that it adds {step['SpecialToken']['id']} to each text"
    for option in "lstrip", "rstrip", "single_word":
        if token := next((t for t in document.get("added_tokens", []) if t.get(option)), None):
            yield f"`{option}` on {token['content']!r}"
    if ends[2:]:
        yield f"the end tokens after the first two: {', '.join(ends[2:])}"


def tokenizer_at(path: Path) -> Repository:
    """`path` is a tokenizer's `.json` file, or the folder of a `tokenizer.json`."""
    if path.is_dir():
        return Repository.folder(path)
    if path.suffix.lower() != ".json":
        raise UnityError(f"{path}: a language model's tokenizer is a {FILES[0]}, or its folder")
    folder = Repository.folder(path.parent)
    return replace(folder, find=lambda name: path if name == FILES[0] else folder.find(name))


def with_merges(vocabulary: Vocabulary | None, path: Path) -> Vocabulary:
    """The tokenizer at `path`, a `tokenizer.json` or its folder, if it has these pieces."""
    if not vocabulary or not vocabulary.token_types:
        raise UnityError(f"{path}: only a language model takes this tokenizer")
    found = read_language_model_tokens(tokenizer_at(path), len(vocabulary.pieces))
    if found.pieces != vocabulary.pieces:
        raise UnityError(f"{path}: this tokenizer's pieces are not those in the model file")
    if vocabulary.end_token not in vocabulary.pieces:
        return found
    return replace(found, end_token=vocabulary.end_token, end_of_turn=vocabulary.end_of_turn)
