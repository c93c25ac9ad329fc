"""Chooses the tokens that some languages and texts need, and cuts a model down to those."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.trimming import keep_tokens, trimmable_vocabulary

__all__ = ["TrimSummary", "Trimming"]

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class TrimSummary:
    source_tokens: int
    tokens: int
    removed_parameters: int
    coverage: Mapping[str, float]
    """The share of tokens that is kept: of each language's word list, and of the given `text`."""
    by_script: Sequence[str]
    """The languages that no word list serves, and that were chosen for by their script."""
    saved_bytes: int = 0
    """Against a file of the same types that has every token."""


@dataclass(frozen=True)
class Trimming:
    """The options that ask for it. It is false if none does."""

    languages: Sequence[str]
    texts: Sequence[Path]
    max_size: int | None

    @staticmethod
    def of(
        languages: str | Sequence[str], texts: PathLike | Sequence[PathLike], max_size: int | None
    ) -> Trimming:
        """Checks what it can without the model, which may have to be downloaded."""
        listed = [languages] if isinstance(languages, str) else languages
        names = [name.strip() for each in listed for name in each.split(",") if name.strip()]
        if languages and not names:
            raise UnityError("--languages must name one or more, as in eng,deu")
        paths = [Path(texts)] if isinstance(texts, str | os.PathLike) else [*map(Path, texts)]
        for path in paths:
            if str(path) != "-":
                path.stat()
        if max_size is not None and (type(max_size) is not int or max_size < 1):
            raise UnityError(f"--vocabulary-size must be a number of tokens, not {max_size!r}")
        return Trimming(names, paths, max_size)

    def __bool__(self) -> bool:
        return bool(self.languages or self.texts or self.max_size)

    def applied_to(self, model: Model) -> tuple[Model, TrimSummary | None]:
        if not self:
            return model, None
        from unity_ggml.trimming.choice import choose_tokens  # Its tables are slow to import.

        vocabulary = trimmable_vocabulary(model)
        choice = choose_tokens(vocabulary, self.languages, self.texts, self.max_size)
        coverage = {name: round(share, 5) for name, share in choice.coverage.items()}
        record = {
            "source_tokens": len(vocabulary.pieces),
            "vocabulary_size": self.max_size,
            "coverage": coverage,
            "by_script": choice.by_script,
        }
        trimmed_to = " ".join(choice.languages) or vocabulary.trimmed_to
        trimmed = keep_tokens(model, choice.kept, json.dumps(record), trimmed_to)
        removed = model.num_parameters - trimmed.num_parameters
        sizes = len(vocabulary.pieces), len(choice.kept), removed
        return trimmed, TrimSummary(*sizes, coverage, choice.by_script)
