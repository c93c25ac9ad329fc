"""Reads a checkpoint's pickle as plain data. Nothing that it names is imported or called."""

from __future__ import annotations

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from unity_ggml.formats import TensorType
from unity_ggml.formats.tensor import Shape

# Python hashes a tuple by recursion, and visits a part once for each time that it is shared.
_MAX_TUPLE_DEPTH, _MAX_TUPLE_ITEMS = 32, 1 << 20
_TUPLE_MAKERS = pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3 + pickle.FROZENSET

_STORAGE_TYPES = {
    "FloatStorage": TensorType.F32,
    "HalfStorage": TensorType.F16,
    "BFloat16Storage": TensorType.BF16,
    "DoubleStorage": TensorType.F64,
    "LongStorage": TensorType.I64,
    "IntStorage": TensorType.I32,
    "CharStorage": TensorType.I8,
    "ByteStorage": TensorType.I8,
    "BoolStorage": TensorType.I8,
}


class _Inert(dict[Any, Any]):
    """Stands in for every class and function that a pickle names, and does nothing.

    It keeps the items that are set on it, since a state dict may be of any subclass of dict.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> _Inert:
        return type(self)()

    def __setstate__(self, state: Any) -> None: ...
    def append(self, item: Any) -> None: ...
    def extend(self, items: Any) -> None: ...
    def add(self, item: Any) -> None: ...


def _inert_class() -> type[_Inert]:
    return type("Inert", (_Inert,), {})


class Storage(NamedTuple):
    key: str
    type: TensorType


class View(NamedTuple):
    """A tensor, as a place in a storage."""

    storage: Storage | None
    """None if its element type is not one of ours."""
    offset: int
    shape: Shape
    strides: Shape


def _view(storage: Any, offset: Any, shape: Any, strides: Any) -> View:
    if len(shape) > 64 or not all(type(number) is int for number in (offset, *shape, *strides)):
        raise ValueError("a tensor has no usable shape")
    known = storage if isinstance(storage, Storage) else None
    return View(known, offset, tuple(shape), tuple(strides))


def _measuring(make: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wraps a step that makes a tuple, so that it refuses one that is too deep or too large."""

    def step(self: Any) -> None:
        make(self)
        made = self.stack[-1]
        parts = [self.tuples.get(id(part), (0, 1)) for part in made]
        # Each part is a depth and a number of items. Anything but a tuple counts as one item.
        depth = 1 + max((part[0] for part in parts), default=0)
        items = 1 + sum(part[1] for part in parts)
        if depth > _MAX_TUPLE_DEPTH or items > _MAX_TUPLE_ITEMS:
            raise ValueError("its tuples are nested too deeply")
        self.tuples[id(made)] = depth, items, made

    return step


class Unpickler(pickle._Unpickler):
    """Builds on Python's own unpickler, because the C one allocates whatever a pickle claims."""

    dispatch = {  # noqa: RUF012
        code: _measuring(step) if code in _TUPLE_MAKERS else step
        for code, step in pickle._Unpickler.dispatch.items()
    }
    # A bytearray would be allocated before it is read. Bytes have the same layout and are not.
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="latin1")
        self.storage_types: dict[str, TensorType] = {}
        self.tuples: dict[int, tuple[int, int, object]] = {}
        """For each tuple's id: its depth, its number of items, and the tuple, to keep it alive."""

    def find_class(self, module: str, name: str) -> Any:
        # Each answer is a new object or an immutable one, since a pickle can set attributes.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *args: _view(*args[:4])
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda data, *rest: data
            case "torch._tensor", "_rebuild_from_type_v2":  # A subclass, or one with attributes.
                return lambda rebuild, tensor_class, args, state: rebuild(*args)
            case "builtins" | "__builtin__", "getattr":  # How a nested class is named.
                return lambda owner, attribute: _inert_class()
            case "torch" | "torch.cuda", _ if name in _STORAGE_TYPES:
                return name
            case _:
                return _inert_class()

    def persistent_load(self, pid: Any) -> Storage | None:
        if pid[0] != "storage" or pid[1] not in _STORAGE_TYPES or not isinstance(pid[2], str):
            return None
        storage = Storage(pid[2], _STORAGE_TYPES[pid[1]])
        self.storage_types[storage.key] = storage.type
        return storage
