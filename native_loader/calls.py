"""Options, callbacks and long calls, as they cross into C."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from unity_ggml.native_loader.library import Handle, NativeError, c_text, library

T = TypeVar("T")


def with_options(options: Any, given: Mapping[str, Any]) -> Any:
    """Sets fields of a structure. None leaves one at its default."""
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
    """A C function pointer. What `function` raises comes out here, as it cannot pass through C."""
    raised: list[BaseException] = []

    def guarded(*arguments: Any) -> Any:
        try:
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


def interruptibly(context: Handle, call: Callable[[], T]) -> T:
    """Python sees Ctrl-C only between its own instructions, so the main thread just waits."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcome: list[T | BaseException] = []
    done = threading.Event()

    def work() -> None:
        try:
            outcome.append(call())
        except BaseException as error:
            outcome.append(error)
        done.set()

    try:
        threading.Thread(target=work).start()
        done.wait()
    except BaseException:
        library().unity_context_cancel(context)
        raise
    if isinstance(result := outcome[0], BaseException):
        raise result
    return result
