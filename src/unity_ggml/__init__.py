"""Convert, quantize, verify and run SeamlessM4T and NLLB as ggml files."""

from __future__ import annotations

import logging
import os

from unity_ggml.conversion import Summary, convert_model, quantize_model
from unity_ggml.formats import UnityError
from unity_ggml.inspection import inspect_model
from unity_ggml.native_loader import NativeError, NativeModel, State
from unity_ggml.verify import Report, VerificationError, verify_model

__all__ = [
    "NativeError",
    "NativeModel",
    "Report",
    "State",
    "Summary",
    "UnityError",
    "VerificationError",
    "convert_model",
    "inspect_model",
    "load",
    "quantize_model",
    "verify_model",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def load(path: str | os.PathLike[str], threads: int | None = None) -> NativeModel:
    """Loads a `.ggml` or GGUF file in the native runtime, by default on every core."""
    return NativeModel(path, threads)
