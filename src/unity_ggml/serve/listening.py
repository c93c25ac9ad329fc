"""Joins the recordings of many requests in one call to the model."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from unity_ggml.model import LoadedModel, Recording
from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.serve.lanes import Lane


class Listener:
    """Keeps a call running in a lane for as long as there are recordings. A new one joins it."""

    def __init__(self, model: LoadedModel, lane: Lane, beam_size: int) -> None:
        self._model, self._lane, self._beam_size = model, lane, beam_size
        self._waiting: deque[tuple[Recording, Future[None]]] = deque()
        self._num_wanted = 0
        self._call: asyncio.Task[None] | None = None
        self._is_stopping = self._is_in_lane = False

    @property
    def num_jobs(self) -> int:
        """How many jobs the lane has, if each recording counts as one in place of their call."""
        return self._lane.num_jobs - self._is_in_lane + self._num_wanted

    async def translate(self, recording: Recording) -> Translation:
        """Returns as soon as this recording is done. Cancelling this leaves the others running."""
        done: Future[None] = Future()
        self._waiting.append((recording, done))
        self._num_wanted += 1
        self._start_call()
        try:
            await asyncio.wrap_future(done)
        except asyncio.CancelledError:
            recording.fail(NativeError("cancelled"))
            raise
        finally:
            self._num_wanted -= 1
            if not done.cancel() and not done.done():
                self._stop_if_unwanted()
                # The call may be reading the upload, which our caller is about to close.
                await asyncio.wrap_future(done)
        return recording.result()

    def _start_call(self) -> None:
        if self._waiting and not self._call:
            self._call = asyncio.create_task(self._occupy_lane())
            self._call.add_done_callback(self._end_call)

    async def _occupy_lane(self) -> None:
        self._is_in_lane = True
        try:
            await self._lane.run(self._run)
        except RuntimeError as error:  # The lane could not start its thread.
            while taken := self._take():
                _fail(*taken, error)
        finally:
            self._is_in_lane = False

    def _end_call(self, _call: asyncio.Task[None]) -> None:
        self._call, self._is_stopping = None, False
        self._start_call()  # A recording may have come just too late.

    def _stop_if_unwanted(self) -> None:
        """A failed recording's windows would run to their end. A stopped call ends at once."""
        if self._call and not self._num_wanted and not self._is_stopping:
            self._is_stopping = True
            self._call.cancel()

    def _take(self) -> tuple[Recording, Future[None]] | None:
        """Returns the next recording whose client is still there."""
        while self._waiting and not self._is_stopping:
            recording, done = self._waiting.popleft()
            if done.set_running_or_notify_cancel():
                return recording, done
        return None

    def _run(self) -> None:
        if not (first := self._take()):
            return
        unfinished = dict([first])

        def recordings() -> Iterator[Recording | None]:
            yield first[0]
            while True:
                # If a text waits for the lane, this call ends, and a new one queues behind that.
                taken = self._take() if self._lane.num_jobs == 1 else None
                unfinished.update([taken] if taken else [])
                yield taken[0] if taken else None

        try:
            for recording in self._model.translate_streams(recordings(), beam_size=self._beam_size):
                unfinished.pop(recording).set_result(None)
        except Exception as error:
            for recording, done in unfinished.items():
                _fail(recording, done, error)


class LimitedListener:
    """Lets only a few recordings at a time into a listener's call, so that others find room."""

    def __init__(self, listener: Listener, limit: int) -> None:
        self._listener, self._places = listener, asyncio.Semaphore(limit)
        self.num_jobs = 0
        """The recordings that wait, and those in the call."""

    async def translate(self, recording: Recording) -> Translation:
        self.num_jobs += 1
        try:
            async with self._places:
                return await self._listener.translate(recording)
        finally:
            self.num_jobs -= 1


def _fail(recording: Recording, done: Future[None], error: Exception) -> None:
    recording.finish(error)
    done.set_result(None)
