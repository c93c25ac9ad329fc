"""What a comparison runs each file on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.native_loader import TranslateOptions


@dataclass(frozen=True)
class Cases:
    texts: Sequence[str]
    audio: Sequence[Path]
    references: Sequence[str] | None
    options: TranslateOptions

    @property
    def labels(self) -> list[str]:
        return [*self.texts, *(path.name for path in self.audio)]
