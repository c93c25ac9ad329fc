"""Passes NumPy arrays to the C API, and collects those that a running layer shows."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, library, text

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


@contextmanager
def observing(context: Handle, products: dict[str, NDArray[np.float32]] | None) -> Iterator[None]:
    if products is None:
        yield
        return

    def record(_user: Any, name: bytes, rows: Any, *shape: int) -> None:
        products[text(name)] = np.ctypeslib.as_array(rows, shape).copy()

    observer = library().unity_observer(record)
    library().unity_context_observe(context, observer, None)
    yield
    library().unity_context_observe(context, library().unity_observer(), None)


class Argument:
    """A `unity_array`, and the memory that it points to."""

    def __init__(self, values: ArrayLike, lens: ArrayLike | None, *, is_flat: bool = False) -> None:
        given = np.asarray(values)
        if given.dtype.kind not in "fiu" or not 1 <= given.ndim <= 3:
            raise NativeError(f"expected 1 to 3 axes of numbers, not {given.ndim} of {given.dtype}")
        is_ids = given.dtype.kind != "f"
        self._values = (
            as_int32(given, "token ids") if is_ids else np.require(given, np.float32, ("C", "A"))
        )
        self.array = library().unity_array(
            is_ids, given.ndim, given.shape, self._values.ctypes.data
        )
        if lens is not None:
            self._lens = as_int32(lens, "lengths").ravel()
            rank_of_batch = 2 if is_ids or is_flat else 3
            batch_size = len(given) if given.ndim == rank_of_batch else 1
            if self._lens.size != batch_size:
                raise NativeError(f"expected {batch_size} lengths, but got {self._lens.size}")
            self.array.seq_lens = self._lens.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))


def copy_array(c: Any) -> NDArray[np.float32]:
    pointer = ctypes.cast(c.data, ctypes.POINTER(ctypes.c_float))
    return np.ctypeslib.as_array(pointer, tuple(c.shape[: c.rank])).copy()


def as_int32(values: ArrayLike, what: str) -> NDArray[Any]:
    given = np.asarray(values)
    if given.dtype.kind in "iu" or not given.size:
        narrowed = np.require(given, np.int32, ("C", "A"))
        if np.array_equal(narrowed, given):
            return narrowed
    raise NativeError(f"{what} must be 32-bit integers")
