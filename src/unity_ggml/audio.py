"""Turns audio files and arrays into the 16 kHz mono samples that the runtime takes."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.media.channels import ChannelMixer
from unity_ggml.media.sound import Sound, TrackChoice, Warn, clock_time
from unity_ggml.native_loader.options import Samples
from unity_ggml.native_loader.speech import SAMPLE_RATE as SAMPLE_RATE

log = logging.getLogger(__name__)

File = PathLike | IO[bytes]

UNNAMED = "the audio"
_SAMPLE_RATES = range(1000, 768_001)


def name_of(audio: object) -> str:
    """Returns what messages call a path, an open file or an array."""
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else UNNAMED


def warn_in_log(name: str) -> Callable[[str], None]:
    """Returns a function that logs a warning about the recording of this name."""
    return lambda message: log.warning("%s: %s", name, message)


def stream_file(
    path: File, warn: Warn | None = None, *, track: int | None = None, language: str | None = None
) -> Iterator[Samples]:
    """Yields the samples of a path or an open binary file, about a second at a time.

    An open file is read from where it stands, and is left open. Warnings go to `warn`, or else
    to the log. Of several sound tracks, it reads number `track`, counted from 1, or else the one
    that is tagged with the code `language`.
    """
    choice = TrackChoice(track, language)
    blocks = _blocks_of_file(path, choice, warn or warn_in_log(name_of(path)))
    while (block := _next_interruptibly(blocks)) is not None:
        yield block


def stream_array(
    samples: ArrayLike, sample_rate: int, warn: Warn | None = None
) -> Iterator[Samples]:
    """Returns an array's sound as blocks of 16 kHz mono samples.

    The array holds floats in [-1, 1] or 16-bit integers, with any channels on its shorter axis.
    """
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype == np.int16):
        raise UnityError(
            f"audio must be 1 or 2 axes of floats or int16, not {array.dtype}{array.shape}"
        )
    _check_rate(sample_rate, UNNAMED)
    if array.ndim == 1:
        frames = array[:, None]
    elif array.shape[0] < array.shape[1]:
        frames = array.T
    else:
        frames = array
    scale = np.float32(1 / 32768 if array.dtype == np.int16 else 1)
    rate = int(sample_rate)
    starts = range(0, len(frames) if frames.size else 0, rate)
    sounds = (Sound(frames[at : at + rate].astype(np.float32) * scale, rate) for at in starts)
    return _converted(sounds, UNNAMED, warn or warn_in_log(UNNAMED))


def read_audio(path: Path, max_seconds: int) -> Samples:
    """Returns the start of a recording, and logs what is wrong with it."""
    blocks, size = [np.empty(0, np.float32)], 0
    for block in stream_file(path):
        blocks.append(block)
        size += len(block)
        if size >= max_seconds * SAMPLE_RATE:
            break
    return np.concatenate(blocks)[: max_seconds * SAMPLE_RATE]


def _blocks_of_file(file: File, choice: TrackChoice, warn: Warn) -> Iterator[Samples]:
    from unity_ggml.media.decoding import decode  # FFmpeg is slow to load.

    name = name_of(file)
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            # Unbuffered, so that what a pipe has is read without waiting for more.
            file = stack.enter_context(Path(file).open("rb", buffering=0))
        yield from _converted(decode(file, name, choice, warn), name, warn)


def _next_interruptibly(blocks: Iterator[Samples]) -> Samples | None:
    """Returns the next block, or None at the end.

    PyAV swallows a Ctrl-C that comes while it reads, so it never reads in the main thread.
    """
    if threading.current_thread() is not threading.main_thread():
        return next(blocks, None)
    outcome: Future[Samples | None] = Future()

    def read() -> None:
        try:
            outcome.set_result(next(blocks, None))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return outcome.result()


def _check_rate(rate: int, name: str) -> None:
    if rate not in _SAMPLE_RATES:
        raise UnityError(f"{name} has a sample rate of {rate} Hz; it must be from 1 to 768 kHz")


def _converted(sounds: Iterable[Sound], name: str, warn: Warn) -> Iterator[Samples]:
    """Yields the sounds as 16 kHz mono, starting afresh wherever the rate or channels change."""
    import soxr

    seconds, has_warned = 0.0, False
    for (rate, num_channels), run in groupby(sounds, lambda each: (each.rate, each.num_channels)):
        _check_rate(rate, name)
        mixer = ChannelMixer(num_channels, rate)
        resampler = None
        if rate != SAMPLE_RATE:
            resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, quality="VHQ")
        for block in _in_blocks((sound.frames for sound in run), rate):
            if not np.isfinite(block).all():
                raise UnityError(f"{name} contains NaN or infinity")
            mono = mixer.mix(block)
            if mixer.inverts and not has_warned:
                has_warned = True
                warn(
                    f"the channels cancel each other at {clock_time(seconds)},"
                    " so they were put in phase before mixing"
                )
            seconds += len(block) / rate
            yield resampler.resample_chunk(mono) if resampler else mono
        if resampler:
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _in_blocks(pieces: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Yields the same frames in blocks of `size`. Only the last may be shorter."""
    held: list[Samples] = []
    num_held = 0
    for piece in pieces:
        held.append(piece)
        num_held += len(piece)
        if num_held >= size:
            frames = np.concatenate(held)
            while len(frames) >= size:
                yield frames[:size]
                frames = frames[size:]
            held, num_held = [frames], len(frames)
    if num_held:
        yield np.concatenate(held)
