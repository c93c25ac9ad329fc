"""Runs any number of recordings in one call to the runtime, where they share batches."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from unity_ggml.native_loader.arguments import as_mono
from unity_ggml.native_loader.calls import callback, in_steps, items_of
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, library
from unity_ggml.native_loader.options import Samples
from unity_ggml.native_loader.results import Translation
from unity_ggml.native_loader.translation import copy_translation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_STREAMS_AHEAD = 16
"""How many streams `run_in_order` may have started and not yet yielded."""

StreamT = TypeVar("StreamT", bound="Stream")
OptionsWith = Callable[[Mapping[str, Any]], AbstractContextManager[Any]]
"""Gives the `unity_options` of a call, with these put over them."""


class Stream:
    """A recording as consecutive arrays of 16 kHz mono samples, with options of its own."""

    def __init__(self, blocks: Iterable[ArrayLike], options: Mapping[str, Any]) -> None:
        self.options = options
        self.is_read = False
        """Whether the runtime wants no more of its samples."""
        self.is_done = False
        self._blocks: Iterator[Samples] = map(as_mono, blocks)
        self._held = np.empty(0, np.float32)
        self._translation: Translation | None = None
        self._error: Exception | None = None

    def result(self) -> Translation:
        """Returns the translation, or raises what went wrong. The stream must be done."""
        if self._error:
            raise self._error
        assert self._translation is not None
        return self._translation

    def fail(self, error: Exception) -> None:
        """Makes the runtime drop the stream when it next reads. Any thread may call this."""
        self._error = self._error or error

    def read(self, target: Any, capacity: int) -> int:
        """Does as a `unity_read_samples`."""
        try:
            while not (self._held.size or self.is_read or self._error):
                block = next(self._blocks, None)
                self.is_read = block is None
                self._held = self._held if block is None else block
        except Exception as error:
            self.fail(error)
        if self._error:
            return -1
        taken, self._held = self._held[:capacity], self._held[capacity:]
        np.ctypeslib.as_array(target, (capacity,))[: taken.size] = taken
        return taken.size

    def finish(self, outcome: Translation | Exception) -> None:
        if isinstance(outcome, Exception):
            self.fail(outcome)
        else:
            self._translation = outcome
        self.is_read = self.is_done = True
        self._blocks = iter(())  # This closes a file that was not read to its end.


def run_together(
    streams: Iterable[StreamT | None],
    new_context: Callable[[], AbstractContextManager[Handle]],
    options_with: OptionsWith,
) -> Generator[StreamT, None, None]:
    """Yields each stream when it is done. A call that fails takes only its open streams with it."""
    waiting = iter(streams)
    while True:
        shared = _SharedCall(waiting, options_with)
        try:
            with new_context() as context, options_with({}) as options:
                yield from shared.run(context, options)
            return
        except NativeError as error:
            if not shared.open_streams:
                raise
            # Memory may have run out, for one. Those that wait still get their turn.
            for stream in shared.open_streams:
                stream.finish(error)
                yield stream


def run_in_order(
    streams: Iterable[StreamT],
    run: Callable[[Iterator[StreamT | None]], Generator[StreamT, None, None]],
) -> Generator[StreamT, None, None]:
    """Gives `run` each stream once the one before has been read, and yields them in their order."""
    started: deque[StreamT] = deque()

    def paced() -> Iterator[StreamT | None]:
        for stream in streams:
            started.append(stream)
            yield stream
            while not stream.is_read or len(started) >= MAX_STREAMS_AHEAD:
                yield None

    with closing(run(paced())) as finished:
        for _ in finished:
            while started and started[0].is_done:
                yield started.popleft()


class _SharedCall(Generic[StreamT]):
    """One `unity_translate_recordings`."""

    def __init__(self, waiting: Iterator[StreamT | None], options_with: OptionsWith) -> None:
        self._waiting, self._options_with = waiting, options_with
        self._keys = count(1)
        # Each stack keeps alive what the stream's options point to.
        self._open: dict[int, tuple[StreamT, ExitStack]] = {}
        self._done: deque[StreamT] = deque()

    @property
    def open_streams(self) -> list[StreamT]:
        return [stream for stream, _ in self._open.values()]

    def run(self, context: Handle, options: Any) -> Generator[StreamT, None, None]:
        """Yields each stream as soon as it is done."""
        lib = library()
        with (
            callback(lib.unity_read_samples, self._read, takes_user=True) as self._reader,
            callback(lib.unity_next_recording, self._next) as next_recording,
            callback(lib.unity_recording_done, self._finish, takes_user=True) as done,
        ):
            arguments = context, next_recording, done, None, options
            steps = in_steps(context, lambda: lib.unity_translate_recordings(*arguments))
            with closing(steps):
                for _ in steps:
                    while self._done:
                        yield self._done.popleft()

    def _next(self, recording: Any) -> int:
        if (stream := next(self._waiting, None)) is None:
            return 0
        key, stack = next(self._keys), ExitStack()
        self._open[key] = stream, stack
        recording.contents.read, recording.contents.user = self._reader, key
        try:
            options = stack.enter_context(self._options_with(stream.options))
            recording.contents.options = ctypes.pointer(options)
        except Exception as error:
            stream.fail(error)
        return 1

    def _read(self, key: int, target: Any, capacity: int) -> int:
        return self._open[key][0].read(target, capacity)

    def _finish(self, key: int, result: int) -> bool:
        [outcome] = items_of(result, "get", copy_translation)
        stream, stack = self._open.pop(key)
        stack.close()
        stream.finish(outcome)
        self._done.append(stream)
        return True
