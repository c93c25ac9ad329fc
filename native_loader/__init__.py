"""The C++ runtime, bound with ctypes. It needs NumPy and no other part of the project."""

from unity_ggml.native_loader.encode import (
    EncodedRows,
    decode_rows,
    encode_calibrated,
    encode_rows,
    factor_moments,
)
from unity_ggml.native_loader.library import NativeError, install_prefix
from unity_ggml.native_loader.model import NativeModel, State
from unity_ggml.native_loader.results import Translation
from unity_ggml.native_loader.translation import beam_search

__all__ = [
    "EncodedRows",
    "NativeError",
    "NativeModel",
    "State",
    "Translation",
    "beam_search",
    "decode_rows",
    "encode_calibrated",
    "encode_rows",
    "factor_moments",
    "install_prefix",
]
