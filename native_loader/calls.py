"""Options, callbacks and long calls, as they cross into C."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from unity_ggml.native_loader.library import Handle, NativeError, c_text, library

T = TypeVar("T")

_ABANDONED = object()
_worker = threading.local()
"""In a thread that `interruptibly` started, its `relay` leads to the main thread."""


def with_options(options: Any, given: Mapping[str, Any]) -> Any:
    """Sets fields of a structure, and returns it. None leaves a field at its default."""
    types = {name: kind for name, kind in options._fields_ if name not in ("reserved", "user")}
    for name, value in given.items():
        if name not in types:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(types)}")
        if value is None:
            continue
        if (types[name] is ctypes.c_char_p) != isinstance(value, str):
            raise TypeError(f"{name} cannot be of type {type(value).__name__}")
        if types[name] in (ctypes.c_int32, ctypes.c_int64) and types[name](value).value != value:
            raise NativeError(f"{name} is out of range: {value}")
        setattr(options, name, c_text(value) if isinstance(value, str) else value)
    return options


@contextmanager
def callback(prototype: Any, function: Callable[..., Any], failure: Any) -> Iterator[Any]:
    """Yields `function` as a C function pointer.

    An exception cannot pass through C, so C gets `failure`, and the block then raises it.
    """
    raised: list[BaseException] = []

    def guarded(*arguments: Any) -> Any:
        try:
            if relay := getattr(_worker, "relay", None):
                return relay.ask(lambda: function(*arguments))
            return function(*arguments)
        except BaseException as error:
            raised.append(error)
            return failure

    try:
        yield prototype(guarded)
    except NativeError:
        if raised:
            raise raised[0] from None
        raise


class _Relay:
    """Has the main thread run a worker's callbacks, since Ctrl-C can unblock only that thread."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._replies: SimpleQueue[Any] = SimpleQueue()

    def ask(self, function: Callable[[], Any]) -> Any:
        """In the worker: returns what `function` returns in the main thread."""
        self._requests.put(function)
        reply = self._replies.get()
        if reply is _ABANDONED:
            self.abandon()  # For any later request.
            raise NativeError("cancelled")
        return reply

    def finish(self) -> None:
        self._requests.put(None)

    def serve(self) -> None:
        """In the main thread: answers requests until the worker finishes."""
        while function := self._requests.get():
            self._replies.put(function())

    def abandon(self) -> None:
        self._replies.put(_ABANDONED)


def interruptibly(context: Handle, call: Callable[[], T]) -> T:
    """Returns what `call` returns, or cancels it at Ctrl-C.

    Python sees Ctrl-C only between its own instructions, so a worker makes the long call.
    """
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcome: Future[T] = Future()
    relay = _Relay()

    def work() -> None:
        _worker.relay = relay
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            relay.finish()

    worker = threading.Thread(target=work)
    try:
        _start(worker)
        relay.serve()
    except BaseException:
        library().unity_context_cancel(context)
        relay.abandon()
        if worker.is_alive():
            worker.join()  # The call may be using memory that our caller is about to free.
        raise
    return outcome.result()


def _start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:
        raise NativeError("cannot start a thread; raise the limit on memory or processes") from None
