"""Scores the pairs of lines of two files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.jobs.inputs import Input
from unity_ggml.jobs.items import Done, Item, Items, Result, reading_flags
from unity_ggml.jobs.worker import Worker
from unity_ggml.native_loader import NativeError, PairScore


class Scoring(Worker):
    def run_texts(self, items: Sequence[Item]) -> list[Result]:
        sources, targets = [item.source or "" for item in items], [item.target for item in items]
        return [
            Result(error=str(each))
            if isinstance(each, NativeError)
            else Result([self._spell(each)], reading_flags(each.is_truncated, each.has_unknown))
            for each in self.model.score_each(sources, targets, **self.settings.options)
        ]

    def _spell(self, score: PairScore) -> str:
        if self.settings.as_json:
            return json.dumps(asdict(score))
        return f"{score.log_prob:.4f}\t{score.mean_log_prob:.4f}\t{len(score.tokens)}"


@dataclass(frozen=True)
class Scores:
    """The part that has a line for each pair."""

    sources: Input
    targets: Input
    state: InputFiles
    """Of both files."""
    outputs: Sequence[Path]
    as_json: bool

    def items(self) -> Items:
        """Raises at the end if a file has text after the other's last line."""
        num_sources = num_targets = 0
        has_unpaired_text = False
        sides = (filter(None, each.items()) for each in (self.sources, self.targets))
        for source, target in zip_longest(*sides):
            num_sources += source is not None
            num_targets += target is not None
            if source and target:
                pair = Item(f"line {num_sources}", {"line": num_sources}, self.state)
                problem = source.problem or target.problem
                yield pair._replace(
                    source=source.source, target=target.source or "", problem=problem
                )
            elif any((each.source or "").strip() for each in (source, target) if each):
                has_unpaired_text = True
        if has_unpaired_text:
            raise UnityError(
                f"the files must have equally many lines, but {self.sources.name} has"
                f" {num_sources:,} and {self.targets.name} has {num_targets:,}"
            )

    def line(self, result: Result) -> str:
        missing = json.dumps({"error": result.error}) if self.as_json else "nan\tnan\t0"
        return f"{result.texts[0] if result.texts else missing}\n"

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        with paths[0].open("wb") as file:
            file.writelines(self.line(result).encode() for _, result in done)
