"""The tokens of a model."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from unity_ggml.formats.tensor import Floats

_LANGUAGE_TOKEN = re.compile(r"__([a-z]{2,3}(?:_[A-Za-z]+)?)__")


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

    @staticmethod
    def rank_scores(size: int) -> Floats:
        """Minus the token id, which is what Meta's converter writes as a score."""
        return np.arange(0, -size, -1).astype(np.float32)

    @property
    def languages(self) -> list[str]:
        tokens = (_LANGUAGE_TOKEN.fullmatch(piece) for piece in self.pieces)
        return [token[1] for token in tokens if token]
