"""Callbacks, results and long calls, as they cross between Python and C."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from unity_ggml.native_loader.library import Handle, NativeError, library

T = TypeVar("T")

_ABANDONED = object()
_worker = threading.local()
"""In a thread that `interruptibly` started, its `relay` leads to the main thread."""


def call(
    function: str, *arguments: Any, get: str, read: Callable[[Any], T]
) -> list[T | NativeError]:
    """Calls `unity_{function}`, and returns each item of its result or that item's error.

    `read` copies an item out of the structure that `unity_result_{get}` gives.
    """
    result = Handle("result", function, *arguments)
    lib, item_at = library(), getattr(library(), f"unity_result_{get}")
    items: list[T | NativeError] = []
    for index in range(lib.unity_result_size(result)):
        try:
            lib.unity_result_status(result, index)
        except NativeError as error:
            items.append(error.with_traceback(None))  # Its frames would keep the result alive.
        else:
            items.append(read(item_at(result, index).contents))
    return items


def run(
    function: str, context: Handle, *arguments: Any, get: str, read: Callable[[Any], T]
) -> list[T | NativeError]:
    """Does as `call` does for a function that runs the model, and stops it at Ctrl-C."""
    return interruptibly(context, lambda: call(function, context, *arguments, get=get, read=read))


def all_good(items: Sequence[T | NativeError], name: str = "item {}") -> list[T]:
    """Returns the items, or raises the first error. If there are several, `name` says whose."""
    good = []
    for index, item in enumerate(items):
        if isinstance(item, NativeError):
            raise NativeError(f"{name.format(index)}: {item}") if len(items) > 1 else item
        good.append(item)
    return good


@contextmanager
def callbacks(
    options: Any, given: dict[str, Any], adapters: Mapping[str, Callable[..., Any]]
) -> Iterator[None]:
    """Moves a user's functions from `given` into a structure, to be called through `adapters`.

    An adapter takes the user's function in place of C's `user`.
    """
    with ExitStack() as stack:
        for name, adapter in adapters.items():
            if (function := given.pop(name, None)) is None:
                continue
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}")
            prototype = type(getattr(options, name))
            pointer = stack.enter_context(callback(prototype, partial(adapter, function)))
            setattr(options, name, pointer)
        yield


@contextmanager
def callback(prototype: Any, function: Callable[..., Any]) -> Iterator[Any]:
    """Yields `function` as a C function pointer. It gets every argument but the first, `user`.

    An exception cannot pass through C, so C is told to give up, and the block then raises it.
    """
    raised: list[BaseException] = []
    failure = False if prototype._restype_ is ctypes.c_bool else -1

    def guarded(_user: Any, *arguments: Any) -> Any:
        try:
            if relay := getattr(_worker, "relay", None):
                return relay.ask(lambda: function(*arguments), failure)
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

    def ask(self, function: Callable[[], Any], failure: Any) -> Any:
        """In the worker: returns what `function` returns in the main thread, or else `failure`."""
        self._requests.put(function)
        reply = self._replies.get()
        if reply is _ABANDONED:
            self.abandon()  # For any later request.
            return failure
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
