"""The tokens of a model."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from unity_ggml.formats.tensor import Floats

_LANGUAGE_TOKEN = re.compile(r"__([a-z].+)__")
_BLOBS = ("sentencepiece", "merges", "pipeline")


class TokenType(IntEnum):
    """llama.cpp's numbers."""

    NORMAL = 1
    CONTROL = 3
    ADDED = 4
    """Found in text before that is split into words."""
    PADDING = 5


@dataclass(frozen=True, eq=False)
class Vocabulary:
    pieces: tuple[str, ...]
    """By token id, with `▁` for a space."""
    scores: Floats
    sentencepiece: bytes = b""
    """The serialized SentencePiece model. Meta's own files have none."""
    default_language: str = ""
    source_language_token: bool = True
    """Whether a source sentence starts with its language's token."""
    merges: bytes = b""
    """For BPE, one pair of pieces to a line, in order of priority."""
    source_start: str = ""
    """A piece that starts every source. `target_start` follows the EOS that starts a target."""
    target_start: str = ""
    sentence_level: bool = True
    """Whether the model takes one sentence at a time, and not a whole document."""
    source_language_last: bool = False
    """Whether the language's token follows the EOS, as in transformers' first NLLB tokenizer."""
    token_types: bytes = b""
    """For a language model, a `TokenType` for each piece."""
    end_token: str = ""
    """For a language model, the piece that ends a text."""
    end_of_turn: str = ""
    """A second such piece, as chat models have."""
    pipeline: bytes = b""
    """For a tokenizer of `tokenizers`, its normalizers and added tokens, as `pack_steps` gives."""
    origin: Path | None = None
    """The file that it was read from, if that is a source's tokenizer. It is not stored."""

    @property
    def is_for_language_model(self) -> bool:
        """Whether texts are continued, and so get no language token and no EOS."""
        return bool(self.token_types)

    @property
    def lacks_merges(self) -> bool:
        """Whether it should have merges and does not, as when it comes from a legacy file."""
        return self.is_for_language_model and not self.merges

    @property
    def settings(self) -> dict[str, str | bool]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, str | bool)}

    @property
    def blobs(self) -> dict[str, bytes]:
        return {name: data for name in _BLOBS if (data := getattr(self, name))}

    def updated(self, stored: Mapping[str, Any]) -> Vocabulary:
        """With the settings and blobs that a file has."""
        types = {name: type(getattr(self, name)) for name in (*self.settings, *_BLOBS)}
        return replace(self, **{k: v for k, v in stored.items() if type(v) is types.get(k)})

    @staticmethod
    def rank_scores(size: int) -> Floats:
        """Minus the token id, which is what Meta's converter writes as a score."""
        return np.arange(0, -size, -1).astype(np.float32)

    @property
    def languages(self) -> list[str]:
        tokens = (_LANGUAGE_TOKEN.fullmatch(piece) for piece in self.pieces)
        return [token[1] for token in tokens if token]
