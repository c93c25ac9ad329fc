"""Runs users' text and audio through a model, to learn where rounding it would hurt most.

`sensitivity` imports PyTorch, so it is not imported here.
"""

from unity_ggml.toolkit.calibration.calibrate import MAX_TOKENS, calibrate_model

__all__ = ["MAX_TOKENS", "calibrate_model"]
