"""Turns audio files and arrays into the 16 kHz mono samples that the runtime takes."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from unity_ggml.formats import UnityError
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader.speech import SAMPLE_RATE as SAMPLE_RATE

_BLOCK_FRAMES = 1 << 14
_SAMPLE_RATES = range(1000, 768_001)


def stream_file(path: Path) -> Iterator[Floats]:
    blocks = _decoded(path)
    if path.is_file():
        yield from blocks
        return
    while (block := _next_in_background(blocks)) is not None:
        yield block


def _next_in_background(blocks: Iterator[Floats]) -> Floats | None:
    """libsndfile ignores Ctrl-C while it waits on a pipe, so it gets a thread that can be left."""
    outcome: Future[Floats | None] = Future()

    def read() -> None:
        try:
            outcome.set_result(next(blocks, None))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return outcome.result()


def _decoded(path: Path) -> Iterator[Floats]:
    import soundfile

    class Stream(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """soundfile would seek after every read, which puts glitches into MP3."""
            return False

    def blocks(file: soundfile.SoundFile) -> Iterator[Floats]:
        while len(block := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            yield block

    # libsndfile closes a descriptor that it fails to read, so it gets one of its own.
    with path.open("rb") as stream:
        try:
            with Stream(os.dup(stream.fileno())) as file:
                yield from _converted(blocks(file), file.samplerate, str(path))
        except soundfile.SoundFileError:
            raise UnityError(
                f"{path}: damaged, or not an audio format that can be read (WAV, FLAC, Ogg and MP3"
                " can); convert it with `ffmpeg -i INPUT output.wav`"
            ) from None


def stream_array(samples: ArrayLike, sample_rate: int) -> Iterator[Floats]:
    """Takes floats in [-1, 1] or 16-bit integers, with the channels on the shorter axis."""
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype == np.int16):
        raise UnityError(
            f"audio must be 1 or 2 axes of floats or int16, not {array.dtype}{array.shape}"
        )
    if array.ndim == 1:
        frames = array[:, None]
    elif array.shape[0] < array.shape[1]:
        frames = array.T
    else:
        frames = array
    scale = np.float32(1 / 32768 if array.dtype == np.int16 else 1)
    starts = range(0, len(frames) if frames.size else 0, _BLOCK_FRAMES)
    blocks = (frames[start : start + _BLOCK_FRAMES].astype(np.float32) * scale for start in starts)
    return _converted(blocks, sample_rate, "the audio")


def read_audio(path: Path, max_seconds: int) -> Floats:
    blocks, size = [np.empty(0, np.float32)], 0
    for block in stream_file(path):
        blocks.append(block)
        if (size := size + len(block)) >= max_seconds * SAMPLE_RATE:
            break
    return np.concatenate(blocks)[: max_seconds * SAMPLE_RATE]


def _mixed(block: Floats) -> Floats:
    """The mean of the channels, or the loudest if they are in opposite phase and cancel."""
    mean: Floats = block.mean(axis=1, dtype=np.float32)
    peaks = np.abs(block).max(axis=0)
    return block[:, peaks.argmax()].copy() if np.abs(mean).max() < 0.05 * peaks.max() else mean


def _converted(blocks: Iterable[Floats], rate: int, name: str) -> Iterator[Floats]:
    import soxr

    if rate not in _SAMPLE_RATES:
        raise UnityError(f"{name} has a sample rate of {rate} Hz; it must be from 1 to 768 kHz")
    resampler = (
        soxr.ResampleStream(rate, SAMPLE_RATE, 1, quality="VHQ") if rate != SAMPLE_RATE else None
    )
    for block in blocks:
        if not np.isfinite(block).all():
            raise UnityError(f"{name} contains NaN or infinity")
        mono = _mixed(block)
        yield resampler.resample_chunk(mono) if resampler else mono
    if resampler:
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
