"""Chooses the tokens that some languages and texts need, and cuts a model down to those."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unity_ggml.base.inputs import PathLike
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.trimming import check_trimmable, keep_tokens
from unity_ggml.packages import require
from unity_ggml.text_encodings import find_encoding
from unity_ggml.toolkit.trimming.summary import TrimSummary, describe_trimming

__all__ = ["TrimSummary", "Trimmed", "Trimming", "describe_trimming"]


@dataclass(frozen=True)
class Trimmed:
    """A model before and after trimming. With no options, the two are the same."""

    whole: Model
    model: Model
    summary: TrimSummary | None = None
    """It has no samples yet."""
    own_lines: Sequence[str] = ()
    """A few lines from all over the user's texts."""

    def judged(self, folder: Path, threads: int | None) -> TrimSummary | None:
        """Returns the summary with how many translations changed. `folder` gets temporary files."""
        if not self.summary:
            return None
        from unity_ggml.toolkit.trimming.sample import (
            translate_samples,  # As slow to import as `choice`.
        )

        try:
            samples = translate_samples(self.whole, self.model, self.own_lines, folder, threads)
        except UnityError as error:
            return replace(self.summary, why_no_samples=str(error))
        return replace(self.summary, samples=samples)


@dataclass(frozen=True)
class Trimming:
    """The options that ask for trimming. The object is false if none is given."""

    languages: Sequence[str]
    texts: Sequence[Path]
    max_size: int | None
    encoding: str | None

    @staticmethod
    def of(
        languages: str | Sequence[str],
        texts: PathLike | Sequence[PathLike],
        max_size: int | None,
        encoding: str | None = None,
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
        if encoding is not None:
            find_encoding(encoding)  # Raises if there is no such encoding.
        if max_size is not None and (type(max_size) is not int or max_size < 1):
            raise UnityError(f"--vocabulary-size must be a number of tokens, not {max_size!r}")
        if names or (max_size and not paths):
            require("trimming by languages", "wordfreq")
        return Trimming(names, paths, max_size, encoding)

    def __bool__(self) -> bool:
        return bool(self.languages or self.texts or self.max_size)

    def applied_to(self, model: Model) -> Trimmed:
        if not self:
            return Trimmed(model, model)
        from unity_ggml.toolkit.trimming.choice import (
            choose_tokens,  # Its tables are slow to import.
        )

        check_trimmable(model)
        vocabulary = model.vocabularies[0]
        choice = choose_tokens(model, self.languages, self.texts, self.max_size, self.encoding)
        coverage = {name: round(share, 5) for name, share in choice.coverage.items()}
        trimmed_to = " ".join(choice.languages) or vocabulary.trimmed_to
        trimmed = keep_tokens(model, choice.kept, "", trimmed_to)
        removed = model.num_parameters - trimmed.num_parameters
        sizes = len(vocabulary.pieces), len(choice.kept.source)
        summary = TrimSummary(*sizes, removed, coverage, choice.by_script)
        summary = summary.since_the_original(vocabulary)
        recorded = replace(trimmed.vocabularies[0], trimming=json.dumps(summary.to_record()))
        return Trimmed(model, replace(trimmed, vocabulary=recorded), summary, choice.own_lines)
