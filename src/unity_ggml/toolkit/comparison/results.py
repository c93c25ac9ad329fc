"""What is measured of one file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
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
    differences: Mapping[str, Estimate] = field(default_factory=dict)
    """Its chrF, BLEU and WER minus the base's, if there are references."""

    def to_json(self) -> dict[str, Any]:
        found = self.figures
        values = {name: found[name].value if name in found else None for name in FIGURES}
        fields = {key: value for key, value in asdict(self).items() if key != "figures"}
        fields["differences"] = {name: each._asdict() for name, each in self.differences.items()}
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


DIFFERENCE_FORMATS = {"chrf": "+.2f", "bleu": "+.2f", "wer": "+.2%"}


def with_interval(estimate: Estimate, number_format: str) -> str:
    value, low, high = (format(number, number_format) for number in estimate)
    return value if value == low == high else f"{value} ({low} to {high})"
