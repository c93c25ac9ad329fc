"""What `convert` and `quantize` report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unity_ggml.toolkit.trimming import TrimSummary
from unity_ggml.toolkit.verify import Report


@dataclass(frozen=True)
class Summary:
    """What was written. It can be used as the file's path."""

    path: Path
    size_bytes: int
    num_parameters: int
    fallbacks: Mapping[str, str]
    """The tensors that got a wider type than was asked for, and why."""
    errors: Mapping[str, float]
    """The relative error of each rounded tensor, worst first. Empty for a dry run."""
    gguf_size_bytes: int | None = None
    """For a quantized `.ggml`, the size that the same model has in GGUF."""
    input_size_bytes: int | None = None
    verification: Report | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    """The type of each stored tensor."""
    uncalibrated: Sequence[str] = ()
    """The matrices that were rounded plainly because the calibration never reached them."""
    left_out: Sequence[str] = ()
    """The parts of the model that the container cannot hold."""
    trimming: TrimSummary | None = None

    @property
    def bits_per_weight(self) -> float:
        """The whole file's bits for each trained weight, counting a tied table once."""
        return 8 * self.size_bytes / max(1, self.num_parameters)

    def __fspath__(self) -> str:
        return str(self.path)
