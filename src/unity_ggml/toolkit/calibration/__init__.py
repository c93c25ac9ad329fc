"""Runs users' text and audio through a model, to learn where rounding it would hurt most.

`sensitivity` imports PyTorch, so it is not imported here.
"""

from unity_ggml.toolkit.calibration.calibrate import (
    MAX_TOKENS,
    CalibrationSummary,
    PathLike,
    calibrate_model,
)
from unity_ggml.toolkit.calibration.sampling import few_examples, make_examples, speech_examples

__all__ = [
    "MAX_TOKENS",
    "CalibrationSummary",
    "PathLike",
    "calibrate_model",
    "few_examples",
    "make_examples",
    "speech_examples",
]
