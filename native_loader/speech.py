"""Sound, as it comes out of the C API."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from unity_ggml.native_loader import structures
from unity_ggml.native_loader.calls import callback, interruptibly
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, library

if TYPE_CHECKING:
    from numpy.typing import NDArray

SAMPLE_RATE = 16000

Samples: TypeAlias = "NDArray[np.float32]"
OnAudio = Callable[[int, Samples], object]
"""Takes the index of an input, and the next samples of its translation."""

_SPEECH_OPTIONS = ("on_audio", "speaker", "unit_beam_size", "unit_min_length", "unit_max_length")


def copy_samples(samples: Any, count: int) -> Samples:
    return np.ctypeslib.as_array(samples, (count,)).copy() if count else np.empty(0, np.float32)


@contextmanager
def speech_options(given: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yields the options, with `on_audio` as a C function. The block raises what that raises."""
    unused = [name for name in _SPEECH_OPTIONS if given.get(name) is not None]
    if unused and not given.get("speak"):
        raise NativeError(f"{unused[0]} needs speak=True")
    if (on_audio := given.get("on_audio")) is None:
        yield given
        return
    if not callable(on_audio):
        raise TypeError(f"on_audio must be a function, not {type(on_audio).__name__}")

    def forward(_user: Any, index: int, samples: Any, count: int) -> bool:
        on_audio(index, copy_samples(samples, count))
        return True

    with callback(structures.OnAudio, forward, failure=False) as function:
        yield {**given, "on_audio": function}


def vocode(context: Handle, units: NDArray[np.int32], language: str, speaker: int) -> Samples:
    samples, count = ctypes.POINTER(ctypes.c_float)(), ctypes.c_size_t()
    arguments = units.ctypes.data, units.size, c_text(language), speaker, samples, count
    interruptibly(context, lambda: library().unity_vocode(context, *arguments))
    return copy_samples(samples, count.value)
