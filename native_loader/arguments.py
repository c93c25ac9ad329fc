"""Checks the arguments whose types C cannot see."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, Any

from unity_ggml.native_loader.devices import check_device
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import NativeError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_TASKS = ("text", "speech", "score")  # In the order of `unity_task`.


def check_arguments(path: object, device: str) -> None:
    """Raises if no model could be loaded with these arguments, whatever the file holds."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"`path` must be a str or a path, not {type(path).__name__}")
    check_device(device)


def check_text(argument: str, value: object) -> None:
    if not isinstance(value, str):
        advice = "; decode it first" if isinstance(value, bytes | bytearray) else ""
        raise TypeError(f"`{argument}` must be a str, not {type(value).__name__}{advice}")


def task_number(name: str) -> int:
    if name not in _TASKS:
        raise NativeError(f"task must be one of {', '.join(_TASKS)}, not {name!r}")
    return _TASKS.index(name)


def as_batch(argument: str, value: Any) -> list[Any]:
    """Returns a list of the inputs, given one text or a collection."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray):
        return list(value)
    check_text(argument, value)
    return [value]


def as_texts(argument: str, value: Any) -> list[str]:
    batch = as_batch(argument, value)
    for index, each in enumerate(batch):
        check_text(f"{argument}[{index}]", each)
    return batch


def as_mono(block: ArrayLike) -> NDArray[np.float32]:
    if (samples := np.asarray(block, np.float32)).ndim != 1:
        raise NativeError(f"a block of samples must have one axis, not {samples.ndim}")
    return samples


def is_prompt(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, bytes | bytearray)
