"""The tokens that were added to a vocabulary, and whether they fit the model's table."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers.pipeline import all_pieces

Token = dict[str, Any]
"""An entry of `added_tokens` in a `tokenizer.json`."""

log = logging.getLogger(__name__)

# Data tags and padding to a round size leave rows that no token has. More mean a wrong tokenizer.
MAX_SPARE_ROWS = 1024
MASK: Token = {"content": "<mask>", "special": True, "lstrip": True}
_SPECIAL_KEYS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token")


def from_separate_files(repository: Repository, ids: Mapping[str, int]) -> list[Token]:
    """Returns the added tokens of a tokenizer that has no `tokenizer.json`.

    `ids` is its base vocabulary.
    """
    special, by_content = _listed_special_tokens(repository), _numbered_tokens(repository)
    # Before transformers 4.34, NLLB's languages were only listed, and took the next ids in order.
    next_id = len(ids)
    for content, token in special.items():
        if content not in by_content:
            by_content[content] = token | {"id": ids.get(content, next_id)}
            if content not in ids:
                next_id += 1
    return list(by_content.values())


def _numbered_tokens(repository: Repository) -> dict[str, Token]:
    """Returns the tokens to which files other than `tokenizer.json` give an id, by their text."""
    special = _listed_special_tokens(repository)
    by_content: dict[str, Token] = {}
    for content, index in repository.settings("added_tokens.json").items():
        plain = {"content": content, "special": False, "normalized": True}
        by_content[content] = special.get(content, plain) | {"id": index}
    described = repository.settings("tokenizer_config.json").get("added_tokens_decoder", {})
    for index, token in described.items():
        by_content[token["content"]] = token | {"id": int(index)}
    return by_content


def _listed_special_tokens(repository: Repository) -> dict[str, Token]:
    settings = {
        **repository.settings("tokenizer_config.json"),
        **repository.settings("special_tokens_map.json"),
    }
    extra = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    listed = [*(settings.get(key) for key in _SPECIAL_KEYS), *extra, settings.get("mask_token")]
    tokens = [{"content": each} if isinstance(each, str) else each for each in listed if each]
    return {token["content"]: token | {"special": True} for token in tokens}


def with_unlisted(repository: Repository, document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a `tokenizer.json` with the tokens that only the tokenizer's other files add.

    transformers adds them too, when it loads the folder.
    """
    added = list(document.get("added_tokens", []))
    ids = {piece: index for index, piece in all_pieces(document).items()}
    known, next_id = {token["content"] for token in added}, max(ids.values()) + 1
    misplaced = []
    for token in sorted(_numbered_tokens(repository).values(), key=lambda token: token["id"]):
        if token["content"] in known:
            continue
        if token["id"] != ids.get(token["content"], next_id):
            misplaced.append(token["content"])
            continue
        added.append({"special": False} | token)
        next_id = max(next_id, token["id"] + 1)
    if misplaced:
        log.warning(
            "%s: its other files add %s, which tokenizer.json lacks, under ids that do not follow"
            " its own; they belong to another tokenizer, and are left out",
            repository.where,
            ", ".join(map(repr, misplaced[:5])),
        )
    return {**document, "added_tokens": added}


def check_ids(pieces: Mapping[int, str], configured: Mapping[str, object]) -> None:
    """Raises unless each piece that the config gives an id has that id."""
    for name, index in configured.items():
        if not isinstance(index, int) or pieces.get(index) != name:
            raise UnityError(f"the config has {name} at id {index}, but this tokenizer does not")


def check_rows(pieces: Mapping[int, str], num_rows: int, max_spare_rows: int | None = None) -> None:
    """Raises unless the tokens in `pieces` take the first rows of the model's table."""
    sizes = f"its tokenizer has {len(pieces):,} tokens, but the model has {num_rows:,} rows"
    if beyond := [index for index in pieces if index >= num_rows]:
        raise UnityError(
            f"{sizes}, and so none for {pieces[min(beyond)]!r} (id {min(beyond):,}); resize the"
            " embeddings with `resize_token_embeddings`, or use the matching tokenizer"
        )
    if gaps := [index for index in range(len(pieces)) if index not in pieces]:
        raise UnityError(
            f"its tokenizer has no token of id {gaps[0]:,}; use the matching tokenizer"
        )
    if not pieces or (max_spare_rows is not None and num_rows - len(pieces) > max_spare_rows):
        raise UnityError(f"{sizes}; use the matching tokenizer")
