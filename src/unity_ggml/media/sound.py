"""What the stages of reading a recording pass to each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from unity_ggml.native_loader.options import Samples

Warn = Callable[[str], object]


class Loss(str):
    """A warning that some of a recording's sound could not be read."""


class TrackChoice(NamedTuple):
    """Which sound track to read, if there are several."""

    number: int | None = None
    """Counted from 1. It goes before `language`."""
    language: str | None = None
    """A code, such as `eng`."""


class Sound(NamedTuple):
    """A piece of a recording, at its own rate."""

    frames: Samples
    """The samples, in the shape (time, channels)."""
    rate: int

    @property
    def num_channels(self) -> int:
        return int(self.frames.shape[1])


def clock_time(seconds: float) -> str:
    """Returns a time as in 0:01:05.2."""
    whole, tenths = divmod(round(seconds * 10), 10)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}.{tenths}"
