"""Convert, quantize, verify and run SeamlessM4T and NLLB as ggml files."""

from __future__ import annotations

import logging
import os

from unity_ggml.calibration import calibrate_model
from unity_ggml.comparison import Comparison, compare_models
from unity_ggml.conversion import Summary, convert_model, quantize_model
from unity_ggml.converter import read_layer_config
from unity_ggml.formats import UnityError
from unity_ggml.inspection import inspect_model
from unity_ggml.native_loader import NativeError, State, Translation, beam_search
from unity_ggml.release import CheckReport, check_model, gather_releases, release_model
from unity_ggml.runtime import Model
from unity_ggml.verify import Report, VerificationError, verify_model

__all__ = [
    "CheckReport",
    "Comparison",
    "Model",
    "NativeError",
    "Report",
    "State",
    "Summary",
    "Translation",
    "UnityError",
    "VerificationError",
    "beam_search",
    "calibrate_model",
    "check_model",
    "compare_models",
    "convert_model",
    "gather_releases",
    "inspect_model",
    "load",
    "quantize_model",
    "read_layer_config",
    "release_model",
    "verify_model",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Loads a `.ggml` or GGUF file in the native runtime, by default on every core."""
    return Model(path, threads)
