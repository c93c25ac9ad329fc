"""The result of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unity_ggml.toolkit.comparison.results import (
    DIFFERENCE_FORMATS,
    FIGURES,
    Estimate,
    FileResult,
    with_interval,
)
from unity_ggml.toolkit.comparison.verdict import PASSES, Judge


@dataclass(frozen=True)
class Comparison:
    base: FileResult
    files: Sequence[FileResult]
    num_inputs: int
    num_positions: int
    has_references: bool
    language: str | None
    """Of the outputs, unless speech was transcribed or the model has no languages."""
    judge: Judge | None = None
    """None for a model that writes no text."""

    @property
    def verdicts(self) -> list[str | None]:
        """The verdict on each of `files`."""
        return [self.judge.verdict(each) if self.judge else None for each in self.files]

    @property
    def choice(self) -> FileResult | None:
        """The smallest file that passes, if any does."""
        pairs = zip(self.files, self.verdicts, strict=True)
        passing = (each for each, verdict in pairs if verdict in PASSES)
        return min(passing, key=lambda each: each.bytes, default=None)

    @property
    def conclusion(self) -> list[str]:
        """A line on what the verdicts rest on, and one that names the choice."""
        if not self.judge:
            return ["The model writes no text, so no file is judged."]
        choice = self.choice
        return [self.judge.basis(), self.judge.conclusion(choice.path if choice else None)]

    @property
    def has_decoder(self) -> bool:
        """Whether the model writes text. If it does not, its encoder's frames were compared."""
        return not any("frame_error" in each.figures for each in self.files)

    @property
    def unit(self) -> str:
        """What `num_positions` and each file's speed count."""
        return "tokens" if self.has_decoder else "frames"

    @property
    def figure_keys(self) -> list[str]:
        """The keys of `FIGURES` that some file has."""
        return [key for key in FIGURES if any(key in each.figures for each in self.files)]

    @property
    def caption(self) -> str:
        into = f", into {self.language}" if self.language else ""
        scored = ""
        if any("chrf" in each.figures or "wer" in each.figures for each in self.files):
            against = "the references" if self.has_references else "the base's output"
            scored = f" Text is scored against {against}."
        inputs = "1 input" if self.num_inputs == 1 else f"{self.num_inputs:,} inputs"
        return (
            f"{inputs}{into}, {self.num_positions:,} positions.{scored}"
            " A range under a figure is its 95% confidence interval."
        )

    def to_json(self) -> dict[str, Any]:
        pairs, choice = zip(self.files, self.verdicts, strict=True), self.choice
        return {
            "base": self.base.to_json(),
            "files": [each.to_json() | {"verdict": verdict} for each, verdict in pairs],
            "inputs": self.num_inputs,
            "positions": self.num_positions,
            "language": self.language,
            "scored_against": "references" if self.has_references else "base",
            "judged_by": self.judge.figure if self.judge else None,
            "choice": choice.path if choice else None,
            "conclusion": " ".join(self.conclusion),
        }

    def table(self) -> list[list[str]]:
        """Returns a header, and then two rows for each file: its figures, and their intervals."""
        keys = self.figure_keys
        header = ["File", "MB", "Bits", f"{self.unit.capitalize()}/s"]
        rows = [[*header, *(FIGURES[key][0] for key in keys)]]
        for each in self.base, *self.files:
            sizes = f"{each.bytes / 1e6:.1f}", f"{each.bits_per_weight:.2f}"
            values = [each.path, *sizes, f"{each.tokens_per_second:.0f}"]
            intervals = [""] * len(header)
            for key in keys:
                value, interval = _cells(each.figures.get(key), FIGURES[key][1])
                values.append(value)
                intervals.append(interval)
            rows += [values, intervals]
        return rows

    def verdict_table(self) -> list[list[str]]:
        """Returns a header, and for each file its differences from the base and its verdict."""
        keys = DIFFERENCE_FORMATS if self.has_references else {}
        titles = [FIGURES[key][0] for key in keys or ["kl"]]
        rows = [["Against the base", *titles, "Verdict"]]
        for each, verdict in zip(self.files, self.verdicts, strict=True):
            cells = [with_interval(each.differences[key], form) for key, form in keys.items()]
            cells = cells or [with_interval(each.figures["kl"], FIGURES["kl"][1])]
            rows.append([each.path, *cells, str(verdict)])
        return rows


def _cells(estimate: Estimate | None, number_format: str) -> tuple[str, str]:
    """Returns a figure and its interval, which is empty if it would only repeat the figure."""
    if estimate is None:
        return "-", ""
    value, low, high = (format(number, number_format) for number in estimate)
    return value, "" if value == low == high else f"{low}-{high}"
