"""Reads a byte-level BPE tokenizer that transformers saved."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.vocabulary import TokenType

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


def _read_combined(path: Path, allows_nfc: bool = False) -> tuple[dict[str, int], list[str]]:
    document = read_mapping(path)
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
    repository: Repository, size: int, end_id: object = None
) -> Vocabulary:
    """With every added token, and with padding for the rows of the table that no token has."""
    path = repository.first(FILES[:1])
    try:
        ids, merges = _read_combined(path, allows_nfc=True)
        added = {token["id"]: token for token in read_mapping(path).get("added_tokens", [])}
        by_id = {index: piece for piece, index in ids.items()}
        by_id |= {index: spell(token["content"].encode()) for index, token in added.items()}
        is_numbered = sorted(by_id) == list(range(len(by_id)))
        types = [
            TokenType.NORMAL
            if i not in added
            else TokenType.CONTROL
            if added[i]["special"]
            else TokenType.ADDED
            for i in range(len(by_id))
        ]
        end = repository.settings("tokenizer_config.json").get("eos_token") or "<|endoftext|>"
        end = (
            by_id.get(end_id)
            if isinstance(end_id, int)
            else end
            if isinstance(end, str)
            else end["content"]
        )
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
        end_token=end or "",
    )


def with_merges(vocabulary: Vocabulary | None, path: Path) -> Vocabulary:
    """The tokenizer at `path`, a `tokenizer.json` or its folder, if it has these pieces."""
    if not vocabulary or not vocabulary.token_types:
        raise UnityError(f"{path}: only a language model takes this tokenizer")
    folder = Repository.folder(path if path.is_dir() else path.parent)
    if not path.is_dir():
        folder = replace(folder, find=lambda name: path if name == FILES[0] else None)
    found = read_language_model_tokens(folder, len(vocabulary.pieces))
    if found.pieces != vocabulary.pieces:
        raise UnityError(f"{path}: this tokenizer's pieces are not those in the model file")
    return replace(found, end_token=vocabulary.end_token)
