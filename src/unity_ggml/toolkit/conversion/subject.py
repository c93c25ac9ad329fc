"""The model that is being quantized, with what choosing its types and measuring it both need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.formats import Model
from unity_ggml.quantize import Calibration
from unity_ggml.toolkit.calibration.examples import Example
from unity_ggml.toolkit.calibration.working_copy import temporary_copy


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

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """Yields a file of `model` for the runtime: the source, or a copy if it is trimmed."""
        if not self.is_trimmed:
            yield self.source
            return
        with temporary_copy(self.model, None, self.target.parent, self.threads) as path:
            yield path
