"""Remembers which files a job reads, to protect them from its output and to notice changes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from unity_ggml.base.errors import UnityError

PathLike = str | os.PathLike[str]
OptionalPath = PathLike | None

_recording: ContextVar[InputFiles | None] = ContextVar("recording", default=None)


class InputFiles:
    """Files, each with the state that it had when it was added."""

    def __init__(self, paths: Iterable[OptionalPath] = ()) -> None:
        self._states: dict[Path, tuple[int, ...] | None] = {}
        self.weight_files: list[Path] = []
        for path in paths:
            self.add(path)

    def __iter__(self) -> Iterator[Path]:
        return iter(self._states)

    def add(self, path: OptionalPath) -> None:
        """Adds a regular file. Anything else, such as a card's name, folder or pipe, is ignored."""
        if path and (state := _state(Path(path))):
            self._states.setdefault(Path(path), state)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Adds each file that a reader passes to `note_input` inside the block."""
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def check_unchanged(self) -> None:
        for path, state in self._states.items():
            if _state(path) != state:
                raise changed_error(path)


def note_input(path: Path, has_weights: bool = False) -> None:
    """Adds a file to the `InputFiles` that is recording, if one is.

    Every reader calls this, because a source has files that nobody named, such as shards and cards.
    """
    if (inputs := _recording.get()) is not None:
        inputs.add(path)
        if has_weights and path not in inputs.weight_files:
            inputs.weight_files.append(path)


def changed_error(path: Path) -> UnityError:
    return UnityError(
        f"{path}: the file changed while it was being read;"
        " run the command again when nothing is writing to it"
    )


def _state(path: Path) -> tuple[int, ...] | None:
    if not path.is_file():
        return None
    status = path.stat()
    # `cp -p` puts the modification time back, but nothing can put the change time back.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
