"""Callbacks, results and long calls, as they cross between Python and C."""

from __future__ import annotations

import atexit
import ctypes
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from unity_ggml.native_loader.library import Handle, NativeError, library, text

T = TypeVar("T")

_ABANDONED = object()
_worker = threading.local()
"""In a thread that `in_steps` started, its `relay` leads to the caller's thread."""


def call(
    function: str, *arguments: Any, get: str, read: Callable[[Any], T]
) -> list[T | NativeError]:
    """Calls `unity_{function}`, and returns each item of its result or that item's error.

    `read` copies an item out of the structure that `unity_result_{get}` gives.
    """
    return items_of(Handle("result", function, *arguments), get, read)


def items_of(result: Handle | int, get: str, read: Callable[[Any], T]) -> list[T | NativeError]:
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


def pass_text(function: Callable[[int, str], object], index: int, data: bytes) -> bool:
    """The adapter of an `on_text`."""
    function(index, text(data))
    return True


@contextmanager
def callback(
    prototype: Any, function: Callable[..., Any], *, takes_user: bool = False
) -> Iterator[Any]:
    """Yields `function` as a C function pointer. It gets the first argument, `user`, if it asks.

    An exception cannot pass through C, so C is told to give up, and the block then raises it.
    """
    raised: list[BaseException] = []
    failure = False if prototype._restype_ is ctypes.c_bool else -1

    def guarded(*given: Any) -> Any:
        arguments = given if takes_user else given[1:]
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
    """Has the caller's thread run a worker's callbacks, since Ctrl-C cannot unblock a worker."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._replies: SimpleQueue[Any] = SimpleQueue()

    def ask(self, function: Callable[[], Any], failure: Any) -> Any:
        """In the worker: returns what `function` returns in the caller's thread, or `failure`."""
        self._requests.put(function)
        reply = self._replies.get()
        if reply is _ABANDONED:
            self.abandon()  # For any later request.
            return failure
        return reply

    def finish(self) -> None:
        self._requests.put(None)

    def serve(self) -> Iterator[None]:
        """In the caller's thread: answers requests until the worker ends, and yields after each."""
        while function := self._requests.get():
            self._replies.put(function())
            yield

    def abandon(self) -> None:
        self._replies.put(_ABANDONED)


def interruptibly(context: Handle, call: Callable[[], T]) -> T:
    """Returns what `call` returns, or cancels it at Ctrl-C.

    Python sees Ctrl-C only between its own instructions, so a worker makes the long call.
    """
    if threading.current_thread() is not threading.main_thread():
        return call()
    returned: list[T] = []
    with closing(in_steps(context, lambda: returned.append(call()))) as steps:
        for _ in steps:
            pass
    return returned[0]


def in_steps(context: Handle, call: Callable[[], object]) -> Generator[None, None, None]:
    """Has a worker make the call, runs its callbacks in this thread, and yields after each.

    An exception in a callback cancels the call, as do Ctrl-C and closing the generator.
    """
    outcome: Future[object] = Future()
    relay = _Relay()

    def work() -> None:
        _worker.relay = relay
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            relay.finish()

    def stop() -> None:
        library().unity_context_cancel(context)
        relay.abandon()
        if worker.is_alive():
            worker.join()  # The call may be using memory that our caller is about to free.

    # A program may end while it holds the generator, and must not then wait for the worker.
    worker = threading.Thread(target=work, daemon=True)
    atexit.register(stop)
    try:
        _start(worker)
        yield from relay.serve()
    except BaseException:
        stop()
        raise
    finally:
        atexit.unregister(stop)
    outcome.result()


def _start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:
        raise NativeError("cannot start a thread; raise the limit on memory or processes") from None
