"""Chooses the tokens that some languages and texts need, and cuts a model down to those."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.trimming import is_table, keep_tokens, trimmable_vocabulary
from unity_ggml.packages import require

__all__ = ["TrimSummary", "Trimming", "describe_trimming"]

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class TrimSummary:
    source_tokens: int
    tokens: int
    removed_parameters: int
    coverage: Mapping[str, float]
    """The share of tokens that is kept: of each language's word list, and of the given `text`."""
    by_script: Sequence[str]
    """The languages that have no word list, so that their tokens were chosen by script."""
    saved_bytes: int = 0
    """How much smaller the file is than one of the same types that has every token."""


@dataclass(frozen=True)
class Trimming:
    """The options that ask for trimming. The object is false if none is given."""

    languages: Sequence[str]
    texts: Sequence[Path]
    max_size: int | None

    @staticmethod
    def of(
        languages: str | Sequence[str], texts: PathLike | Sequence[PathLike], max_size: int | None
    ) -> Trimming:
        """Returns the options, checked as far as they can be before the model is downloaded."""
        listed = [languages] if isinstance(languages, str) else languages
        names = [name.strip() for each in listed for name in each.split(",") if name.strip()]
        if languages and not names:
            raise UnityError("--languages must name one or more, as in eng,deu")
        paths = [Path(texts)] if isinstance(texts, str | os.PathLike) else [*map(Path, texts)]
        for path in paths:
            if str(path) != "-":
                path.stat()  # Raises if there is no such file.
        if max_size is not None and (type(max_size) is not int or max_size < 1):
            raise UnityError(f"--vocabulary-size must be a number of tokens, not {max_size!r}")
        if names or (max_size and not paths):
            require("trimming by languages", "wordfreq")
        return Trimming(names, paths, max_size)

    def __bool__(self) -> bool:
        return bool(self.languages or self.texts or self.max_size)

    def applied_to(self, model: Model) -> tuple[Model, TrimSummary | None]:
        """Returns the trimmed model and a summary or, with no options, `model` and None."""
        if not self:
            return model, None
        from unity_ggml.trimming.choice import choose_tokens  # Its tables are slow to import.

        vocabulary = trimmable_vocabulary(model)
        choice = choose_tokens(vocabulary, self.languages, self.texts, self.max_size)
        coverage = {name: round(share, 5) for name, share in choice.coverage.items()}
        num_tokens, num_kept = len(vocabulary.pieces), len(choice.kept)
        tables = (
            t for name, t in model.tensors.items() if is_table(name) and name not in model.ties
        )
        removed = sum(table.size // num_tokens for table in tables) * (num_tokens - num_kept)
        summary = TrimSummary(num_tokens, num_kept, removed, coverage, choice.by_script)
        record = {key: value for key, value in asdict(summary).items() if key != "saved_bytes"}
        trimmed_to = " ".join(choice.languages) or vocabulary.trimmed_to
        return keep_tokens(model, choice.kept, json.dumps(record), trimmed_to), summary


def describe_trimming(model: Model) -> dict[str, Any] | None:
    """Returns the `languages` and the `TrimSummary` fields that a trimmed model records."""
    vocabulary = model.vocabulary
    if not vocabulary:
        return None
    try:
        record = json.loads(vocabulary.trimming)
        sizes = {key: int(record[key]) for key in ("source_tokens", "tokens", "removed_parameters")}
        coverage = {name: float(share) for name, share in record["coverage"].items()}
        by_script = [str(code) for code in record["by_script"]]
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return None
    languages = vocabulary.trimmed_to.split()
    return {"languages": languages, **sizes, "coverage": coverage, "by_script": by_script}
