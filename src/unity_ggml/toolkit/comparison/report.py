"""The result of a comparison."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple


class Estimate(NamedTuple):
    value: float
    low: float
    """With `high`, the 95% interval from resampling the inputs."""
    high: float


@dataclass(frozen=True)
class Change:
    """An input for which a file's output is not the base's."""

    source: str
    base: str
    output: str
    chrf: float


@dataclass(frozen=True)
class FileResult:
    path: str
    bytes: int
    bits_per_weight: float
    seconds: float
    """To produce every output, once the weights are loaded."""
    tokens_per_second: float
    """Of generated tokens or, with no decoder, of frames."""
    figures: Mapping[str, Estimate]
    """The measures in `FIGURES` that apply to this model and these inputs."""
    layer_errors: Mapping[str, float]
    """The median relative error that each block adds, given the base's input to it."""
    changes: Sequence[Change]
    """The outputs that differ most from the base's, worst first."""

    def to_json(self) -> dict[str, Any]:
        found = self.figures
        values = {name: found[name].value if name in found else None for name in FIGURES}
        fields = {key: value for key, value in asdict(self).items() if key != "figures"}
        return {**fields, **values, "intervals": {name: each[1:] for name, each in found.items()}}


FIGURES = {
    "kl": ("Mean KL", ".2g"),
    "kl_p99": ("99% KL", ".2g"),
    "top1_agreement": ("Top-1", ".1%"),
    "coverage": ("Coverage", ".2%"),
    "frame_error": ("Frame error", ".2g"),
    "identical": ("Identical", ".1%"),
    "chrf": ("chrF", ".1f"),
    "bleu": ("BLEU", ".1f"),
    "wer": ("WER", ".1%"),
    "unit_agreement": ("Units", ".1%"),
    "spectral_distance": ("Spectral dB", ".2g"),
}
"""Each figure's title in a table, and the format of its numbers."""


@dataclass(frozen=True)
class Comparison:
    base: FileResult
    files: Sequence[FileResult]
    num_inputs: int
    num_positions: int
    has_references: bool
    language: str | None
    """Of the outputs, unless speech was transcribed or the model has no languages."""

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
        return {
            "base": self.base.to_json(),
            "files": [each.to_json() for each in self.files],
            "inputs": self.num_inputs,
            "positions": self.num_positions,
            "language": self.language,
            "scored_against": "references" if self.has_references else "base",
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


def _cells(estimate: Estimate | None, number_format: str) -> tuple[str, str]:
    """Returns a figure and its interval, which is empty if it would only repeat the figure."""
    if estimate is None:
        return "-", ""
    value, low, high = (format(number, number_format) for number in estimate)
    return value, "" if value == low == high else f"{low}-{high}"
