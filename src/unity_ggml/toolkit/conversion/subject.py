"""The model that is being quantized, with what choosing its types and measuring it both need."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from unity_ggml.formats import Model
from unity_ggml.quantize import Calibration
from unity_ggml.toolkit.calibration.examples import Example


@dataclass(frozen=True)
class Subject:
    source: Path
    """The file that it was read from."""
    model: Model
    """That file's model, after any trimming."""
    is_trimmed: bool
    target: Path
    calibration: Calibration | None
    threads: int | None

    def calibration_examples(self) -> list[Example]:
        """Returns the few inputs that the calibration kept, in the tokens of `source`."""
        if not self.calibration:
            return []
        with self.calibration.reading():
            return [Example.from_json(each) for each in self.calibration.examples]
