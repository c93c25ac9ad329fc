"""The tokens of a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from unity_ggml.formats.tensor import Floats

_BLOBS = ("sentencepiece", "merges", "pipeline")


class TokenType(IntEnum):
    """llama.cpp's and SentencePiece's numbers."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    ADDED = 4
    """Found in text before that is split into words."""
    PADDING = 5
    BYTE = 6


@dataclass(frozen=True, eq=False)
class Vocabulary:
    pieces: tuple[str, ...]
    """The text of each token, by id, with `▁` for a space. It may stand for any bytes."""
    scores: Floats
    sentencepiece: bytes = b""
    """The serialized SentencePiece model. Meta's own files have none."""
    merges: bytes = b""
    """For BPE, one pair of pieces to a line, in order of priority. NUL is a piece's line break."""
    token_types: bytes = b""
    """For a language model, a `TokenType` for each piece."""
    pipeline: bytes = b""
    """The normalizers and added tokens of a `tokenizer.json`, as `pack_steps` packs them."""
    origin: Path | None = None
    """The file that it was read from, if that is a source's tokenizer. It is not stored."""
    trimming: str = ""
    """If it is a part of a larger vocabulary, the JSON of how that part was chosen."""
    trimmed_to: str = ""
    """The languages that trimming was to keep, with spaces between them. Empty for all."""

    @property
    def lacks_merges(self) -> bool:
        """Whether it should have merges and does not, as when it comes from a legacy file."""
        return bool(self.token_types) and not self.merges

    @property
    def settings(self) -> dict[str, str]:
        """The fields that a file stores as text, by name."""
        return {"trimming": self.trimming, "trimmed_to": self.trimmed_to}

    @property
    def blobs(self) -> dict[str, bytes]:
        """The fields that a file stores as bytes, by name, without the empty ones."""
        return {name: data for name in _BLOBS if (data := getattr(self, name))}

    def updated(self, stored: Mapping[str, Any]) -> Vocabulary:
        """Returns a copy with those settings and blobs from `stored` that have the right type."""
        types = {name: type(getattr(self, name)) for name in (*self.settings, *_BLOBS)}
        return replace(self, **{k: v for k, v in stored.items() if type(v) is types.get(k)})

    @staticmethod
    def rank_scores(size: int) -> Floats:
        """Returns minus each token's id, which is what Meta's converter writes as its score."""
        return np.arange(0, -size, -1).astype(np.float32)
