"""Finds and loads the shared library, and owns its handles."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from ctypes import c_char_p, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.native_loader.header import Header

HEADERS = ("unity.h", "unity_quantize.h")


class NativeError(UnityError):
    """The runtime refused a file or an input. The message names the cause."""


class DeviceError(NativeError):
    """A GPU is absent, too small for the job, or has failed."""


class FileChangedError(NativeError):
    """The model's file was overwritten before a weight was read from it. Load it again."""


def install_prefix() -> Path:
    """The folder that has the C library's `lib` and `include`, for CMAKE_PREFIX_PATH."""
    # An editable install keeps built files apart from the package's source.
    for folder in (Path(__file__).parents[2], *sys.path):
        if (prefix := Path(str(folder), "unity_ggml", "_native")).is_dir():
            return prefix
    raise ImportError("unity-ggml's native library is not built; install the package with pip")


@cache
def library() -> Any:
    """Returns the C API, with its functions, types and constants as attributes.

    A function that returns a status raises if that is a failure of the whole call.
    """
    prefix, names = install_prefix(), {"darwin": "lib/libunity.dylib", "win32": "bin/unity.dll"}
    lib: Any = ctypes.CDLL(str(prefix / names.get(sys.platform, "lib/libunity.so")))
    header = Header("".join((prefix / "include" / name).read_text("utf-8") for name in HEADERS))
    vars(lib).update(header.types | header.constants)
    error_types = {lib.UNITY_ERROR_DEVICE: DeviceError, lib.UNITY_ERROR_CHANGED: FileChangedError}

    def check(status: int, *_: object) -> int:
        if status not in (lib.UNITY_OK, lib.UNITY_ERROR_ITEMS):
            raise error_types.get(status, NativeError)(text(lib.unity_last_error()))
        return status

    for name, (result, arguments) in header.functions.items():
        function = getattr(lib, name)
        function.restype, function.argtypes = header.type_of(result), arguments
        if result == "unity_status":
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
        """Takes what `unity_{create}` gives through its last argument, after `arguments`."""
        self._free = getattr(library(), f"unity_{kind}_free")
        self._as_parameter_ = c_void_p()
        getattr(library(), f"unity_{create}")(*arguments, ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        if pointer := getattr(self, "_as_parameter_", None):
            self._free(pointer)

    def __reduce__(self) -> Any:
        raise TypeError("a loaded model cannot be copied or pickled; load it in each process")
