"""Finds users' recordings, and takes a sample of their sound."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from unity_ggml.audio import SAMPLE_RATE, read_audio, stream_array, stream_file
from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.file_kinds import is_recording
from unity_ggml.formats.tensor import Floats

_MIN_SECONDS_PER_RECORDING = 15
# Where there is little speech, it is played again at these speeds, which sound like other voices.
_SPEEDS = (0.9, 1.1, 0.8, 1.25)
# A talk may start with music and greetings, so its windows are chosen from this many times as many.
_SPREAD = 3
# One window in this many has a single clip, since users' short clips leave most of a window empty.
_PERIOD_OF_LONE_CLIPS = 4
_SILENT_PEAK = 1e-4


def find_recordings(audio: PathLike | Sequence[PathLike]) -> list[Path]:
    """Returns the paths, with each folder replaced by the recordings under it, in order of name."""
    found = []
    for path in map(Path, [audio] if isinstance(audio, str | os.PathLike) else audio):
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            each
            for each in sorted(path.rglob("*"))
            if is_recording(each)
            and each.is_file()
            and not any(part.startswith(".") for part in each.relative_to(path).parts)
        ]
        if not inside:
            raise UnityError(f"{path}: found no recordings")
        found += inside
    return found


def sample_seconds(paths: Sequence[PathLike], seconds_left: float) -> Iterator[Floats]:
    """Yields a share of each recording and then, while time is left, the same at other speeds."""
    recordings = []
    for index, path in enumerate(paths):
        if seconds_left <= 0:
            break
        share = int(seconds_left / (len(paths) - index))
        samples = read_audio(Path(path), max(_MIN_SECONDS_PER_RECORDING, share))
        recordings.append(samples)
        seconds_left -= len(samples) / SAMPLE_RATE
        yield samples
    for speed, samples in itertools.product(_SPEEDS, recordings):
        seconds_left -= len(samples) / speed / SAMPLE_RATE
        if seconds_left <= 0:
            break
        yield at_speed(samples, speed)


def sample_windows(paths: Sequence[Path], size: int, count: int) -> list[Floats]:
    """Returns up to `count` stretches of at most `size` samples, from all over the list of paths.

    A window costs the same however full it is, so neighbouring short clips share one. What is read
    depends on `count`, and not on how many recordings there are or how long.
    """
    windows: list[Floats] = []
    num_groups = min(count, len(paths))
    for index in range(num_groups):
        group = paths[len(paths) * index // num_groups : len(paths) * (index + 1) // num_groups]
        share = (count - len(windows)) // (num_groups - index)
        pieces: Iterator[Floats] = (piece for path in group for piece in sound_pieces(path, size))
        if (index + 1) % _PERIOD_OF_LONE_CLIPS:
            pieces = packed(pieces, size)
        candidates = list(itertools.islice(pieces, _SPREAD * share))
        taken = min(share, len(candidates))
        # Each is from the middle of its part of the candidates.
        windows += [candidates[len(candidates) * (2 * i + 1) // (2 * taken)] for i in range(taken)]
    others = (at_speed(each, speed)[:size] for speed, each in itertools.product(_SPEEDS, windows))
    return [*windows, *itertools.islice(others, count - len(windows))]


def sound_pieces(path: Path, size: int) -> Iterator[Floats]:
    """Yields a recording in pieces of `size` samples, but not the silent ones."""

    def cut() -> Iterator[Floats]:
        held = np.empty(0, np.float32)
        for block in stream_file(path):
            held = np.concatenate([held, block])
            while len(held) >= size:
                yield held[:size]
                held = held[size:]
        yield held

    return (piece for piece in cut() if np.abs(piece).max(initial=0) > _SILENT_PEAK)


def packed(pieces: Iterable[Floats], size: int) -> Iterator[Floats]:
    """Joins pieces, whole and in order, for as long as they fit `size` samples."""
    held = np.empty(0, np.float32)
    for piece in pieces:
        if len(held) + len(piece) > size:
            yield held
            held = piece
        else:
            held = np.concatenate([held, piece])
    if len(held):
        yield held


def at_speed(samples: Floats, speed: float) -> Floats:
    blocks = stream_array(samples, round(speed * SAMPLE_RATE))
    return np.concatenate([np.empty(0, np.float32), *blocks])
