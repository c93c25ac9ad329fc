"""The C++ runtime, bound with ctypes. It needs NumPy and no other part of the project."""

from unity_ggml.native_loader.corpus import Embedding, PairScore
from unity_ggml.native_loader.devices import Device, built_back_ends, check_device, list_devices
from unity_ggml.native_loader.encode import (
    BlockFormat,
    block_format,
    decode_rows,
    encode_calibrated,
    encode_rows,
    factor_moments,
)
from unity_ggml.native_loader.generation import CheckedRows, Generation, Perplexity, gather_rows
from unity_ggml.native_loader.library import (
    DeviceError,
    FileChangedError,
    NativeError,
    install_prefix,
)
from unity_ggml.native_loader.model import NativeModel, State
from unity_ggml.native_loader.options import (
    EmbedOptions,
    GenerateOptions,
    ScoreOptions,
    TranslateOptions,
)
from unity_ggml.native_loader.results import Translation
from unity_ggml.native_loader.sentences import split_sentences
from unity_ggml.native_loader.translation import Resolved, beam_search

__all__ = [
    "BlockFormat",
    "CheckedRows",
    "Device",
    "DeviceError",
    "EmbedOptions",
    "Embedding",
    "FileChangedError",
    "GenerateOptions",
    "Generation",
    "NativeError",
    "NativeModel",
    "PairScore",
    "Perplexity",
    "Resolved",
    "ScoreOptions",
    "State",
    "TranslateOptions",
    "Translation",
    "beam_search",
    "block_format",
    "built_back_ends",
    "check_device",
    "decode_rows",
    "encode_calibrated",
    "encode_rows",
    "factor_moments",
    "gather_rows",
    "install_prefix",
    "list_devices",
    "split_sentences",
]
