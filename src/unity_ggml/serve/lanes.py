"""Threads that run the model for the event loop, and stop when nobody waits for the result."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.library import Handle, NativeError, library

T = TypeVar("T")


class _Stopper:
    """Lets one thread stop another's calls to the model, both the running one and any later."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_stopped = False
        self._context: Handle | None = None

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._context is not None:
                library().unity_context_cancel(self._context)

    def check(self) -> None:
        if self._is_stopped:
            raise NativeError("cancelled")

    @contextmanager
    def watching(self, context: Handle) -> Iterator[None]:
        with self._lock:
            self.check()
            self._context = context
        try:
            yield
        finally:
            with self._lock:
                self._context = None
        # A stop that came too late would cancel the context's next call. Raising discards it.
        self.check()


_stopper: ContextVar[_Stopper] = ContextVar("stopper")


def check_still_wanted() -> None:
    """Raises in a lane's job whose caller has gone. A long loop outside the model calls this."""
    _stopper.get().check()


class StoppableModel(LoadedModel):
    """A model whose calls a `Lane` can stop."""

    @contextmanager
    def _context(self) -> Iterator[Handle]:
        with super()._context() as context, _stopper.get(_Stopper()).watching(context):
            yield context


class Lane:
    """One thread that takes jobs in order. Lanes run side by side, and share the cores."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.num_jobs = 0
        """Those waiting, and the running one."""
        self._thread = ThreadPoolExecutor(1, name)

    async def run(self, job: Callable[[], T]) -> T:
        """Returns what the job returns. Cancelling this drops the job, or stops it."""
        stopper = _Stopper()

        def work() -> T:
            _stopper.set(stopper)
            return job()

        self.num_jobs += 1
        future = self._thread.submit(work)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            stopper.stop()
            if not future.cancel():
                # The job may be reading an upload, which our caller is about to close.
                with suppress(Exception):
                    await asyncio.wrap_future(future)
            raise
        finally:
            self.num_jobs -= 1
