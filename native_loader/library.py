"""Finds the shared library and declares the functions of `unity.h`."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.native_loader import structures as c


class NativeError(UnityError):
    """The runtime refused a file or an input. The message names the cause."""


class DeviceError(NativeError):
    """A GPU is absent, too small for the job, or has failed."""


class FileChangedError(NativeError):
    """The model's file was overwritten before a weight was read from it. Load it again."""


_ERROR_TYPES = {5: DeviceError, 6: FileChangedError}
_STATUS = object()
_OUT = POINTER(c_void_p)
_OPTIONS = POINTER(c.Options)
_TEXTS = POINTER(c_char_p)
_EMBED_ARGUMENTS = POINTER(c.EmbedOptions), POINTER(POINTER(c.Embedding))

# The result, then the arguments. A status other than zero raises.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "model_load": (_STATUS, c_char_p, _OUT),
    "model_load_on": (_STATUS, c_char_p, c_char_p, _OUT),
    "model_device": (c_char_p, c_void_p),
    "back_end": (c_char_p, c_size_t),
    "device_get": (_STATUS, c_size_t, POINTER(c.Device)),
    "device_check": (_STATUS, c_char_p),
    "model_check": (_STATUS, c_void_p, POINTER(ctypes.c_bool)),
    "model_preload": (_STATUS, c_void_p),
    "model_free": (None, c_void_p),
    "model_num_layers": (c_size_t, c_void_p),
    "model_layer_name": (c_char_p, c_void_p, c_size_t),
    "model_layer_kind": (c_char_p, c_void_p, c_size_t),
    "model_config_size": (c_size_t, c_void_p, c_int),
    "model_config_entry": (_STATUS, c_void_p, c_int, c_size_t, POINTER(c.ConfigEntry)),
    "context_new": (_STATUS, c_void_p, c_int32, _OUT),
    "context_free": (None, c_void_p),
    "state_new": (_STATUS, _OUT),
    "state_free": (None, c_void_p),
    "state_reorder": (_STATUS, c_void_p, c_void_p, c_size_t),
    "forward": (
        _STATUS,
        *(c_void_p, c_char_p, POINTER(c.Array), c_size_t, c_void_p, c_char_p, POINTER(c.Array)),
    ),
    "context_num_threads": (c_int32, c_void_p),
    "context_kernels": (c_char_p, c_void_p),
    "context_usage": (c.Usage, c_void_p),
    "context_fallback": (c_char_p, c_void_p, c_size_t),
    "context_cancel": (None, c_void_p),
    "context_observe": (None, c_void_p, c.Observer, c_void_p),
    "default_options": (c.Options,),
    "model_options": (c.Options, c_void_p),
    "stop_reason_name": (c_char_p, c_int),
    "translate_text": (_STATUS, c_void_p, POINTER(c_char_p), c_size_t, _OPTIONS, _OUT),
    "translate_text_to": (_STATUS, c_void_p, _TEXTS, c_size_t, _TEXTS, c_size_t, _OPTIONS, _OUT),
    "score": (_STATUS, c_void_p, _TEXTS, _TEXTS, c_size_t, _OPTIONS, POINTER(POINTER(c.PairScore))),
    "default_embed_options": (c.EmbedOptions,),
    "embed_text": (_STATUS, c_void_p, _TEXTS, c_size_t, *_EMBED_ARGUMENTS),
    "embed_audio": (_STATUS, c_void_p, c_void_p, c_size_t, *_EMBED_ARGUMENTS),
    "translate_audio": (_STATUS, c_void_p, c_void_p, c_size_t, _OPTIONS, _OUT),
    "translate_stream": (_STATUS, c_void_p, c.ReadSamples, c_void_p, _OPTIONS, _OUT),
    "result_size": (c_size_t, c_void_p),
    "result_get": (POINTER(c.Translation), c_void_p, c_size_t),
    "result_restored": (c_char_p, c_void_p, c_size_t, c_size_t),
    "split_sentences": (_STATUS, c_char_p, c_char_p, POINTER(POINTER(c.Span)), POINTER(c_size_t)),
    "result_free": (None, c_void_p),
    "model_language": (_STATUS, c_void_p, c_size_t, POINTER(c_char_p)),
    "model_takes_prompts": (_STATUS, c_void_p, POINTER(ctypes.c_bool)),
    "find_language": (_STATUS, c_char_p, POINTER(c_char_p), c_size_t, *[POINTER(c_char_p)] * 2),
    "result_speech": (POINTER(c.Speech), c_void_p, c_size_t),
    "model_spoken_language": (_STATUS, c_void_p, c_size_t, POINTER(c_char_p)),
    "vocode": (
        _STATUS,
        *(c_void_p, c_void_p, c_size_t, c_char_p, c_int32),
        *(POINTER(POINTER(ctypes.c_float)), POINTER(c_size_t)),
    ),
    "tokenize": (
        _STATUS,
        c_void_p,
        c_char_p,
        c_char_p,
        POINTER(POINTER(c_int32)),
        POINTER(c_size_t),
    ),
    "detokenize": (_STATUS, c_void_p, c_void_p, c_size_t, POINTER(c_char_p)),
    "model_set_vocabulary": (_STATUS, c_void_p, POINTER(c.Vocabulary)),
    "model_set_tokenizer": (_STATUS, c_void_p, POINTER(c.Vocabulary), c_char_p, c_size_t),
    "default_generate_options": (c.GenerateOptions,),
    "model_generate_options": (c.GenerateOptions, c_void_p),
    "generate": (
        _STATUS,
        c_void_p,
        POINTER(c.Text),
        c_size_t,
        POINTER(c.GenerateOptions),
        POINTER(POINTER(c.Generation)),
    ),
    "perplexity": (
        _STATUS,
        c_void_p,
        POINTER(c.Text),
        POINTER(c.GenerateOptions),
        POINTER(c.Perplexity),
    ),
    "gather_rows": (
        _STATUS,
        c_void_p,
        c_size_t,
        c_void_p,
        c_int64,
        c_int64,
        c_void_p,
        POINTER(c_int64),
    ),
    "search": (_STATUS, POINTER(c.Scorer), POINTER(c.Prompt), c_size_t, _OPTIONS, _OUT),
    "row_bytes": (c_size_t, c_int32, c_int64),
    "encode_rows": (_STATUS, c_int32, c_void_p, c_int64, c_int64, c_void_p, POINTER(c.EncodeStats)),
    "decode_rows": (_STATUS, c_int32, c_void_p, c_int64, c_int64, c_void_p),
    "factor_moments": (_STATUS, c_void_p, c_int64),
    "encode_calibrated": (_STATUS, c_int32, c_void_p, c_int64, c_int64, *[c_void_p] * 4),
}


def install_prefix() -> Path:
    """The folder that has the C library's `lib` and `include`, for CMAKE_PREFIX_PATH."""
    # An editable install keeps built files apart from the package's source.
    for folder in (Path(__file__).parents[2], *sys.path):
        if (prefix := Path(str(folder), "unity_ggml", "_native")).is_dir():
            return prefix
    raise ImportError("unity-ggml's native library is not built; install the package with pip")


@cache
def library() -> ctypes.CDLL:
    names = {"darwin": "lib/libunity.dylib", "win32": "bin/unity.dll"}
    lib = ctypes.CDLL(str(install_prefix() / names.get(sys.platform, "lib/libunity.so")))

    def check(status: Any, *_: Any) -> Any:
        if status:
            raise _ERROR_TYPES.get(status, NativeError)(text(lib.unity_last_error()))
        return status

    for function_name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(lib, f"unity_{function_name}")
        function.argtypes = arguments
        function.restype = c_int if result is _STATUS else result
        if result is _STATUS:
            function.errcheck = check
    return lib


def text(data: bytes) -> str:
    return data.decode(errors="replace")


def c_text(value: str) -> bytes:
    """A NUL would end the string early, so it becomes a space. The runtime refuses surrogates."""
    return value.replace("\0", " ").encode(errors="surrogatepass")


def c_texts(values: Iterable[str]) -> ctypes.Array[c_char_p]:
    """Returns an array of the strings, with a NULL after the last."""
    encoded = [c_text(value) for value in values]
    return (c_char_p * (len(encoded) + 1))(*encoded)


class Handle:
    """Owns an object of the C API, and frees it when the last reference goes."""

    def __init__(self, kind: str, create: str, *arguments: Any) -> None:
        self._free = getattr(library(), f"unity_{kind}_free")
        self._as_parameter_ = c_void_p()
        getattr(library(), f"unity_{kind}_{create}")(*arguments, ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        if pointer := getattr(self, "_as_parameter_", None):
            self._free(pointer)

    def __reduce__(self) -> Any:
        raise TypeError("a loaded model cannot be copied or pickled; load it in each process")
