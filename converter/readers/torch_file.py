"""Reads what `torch.save` wrote, without PyTorch and without running anything from the pickle."""

from __future__ import annotations

import io
import math
import struct
import threading
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from unity_ggml.base.checks import current_checks
from unity_ggml.converter.readers.pickles import Unpickler, View
from unity_ggml.formats import Tensor, UnityError
from unity_ggml.formats.binary import Cursor, MappedFile
from unity_ggml.formats.tensor import Bytes

_MIN_READ_ELEMENTS = 1 << 14  # Below this, a read costs more than the gaps that it leaves out.
_ZIP_MAGIC = b"PK\x03\x04"
_LEGACY_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # The pickled number that opens the file.

# The entries under which trainers put the state dict, in order of preference.
_STATE_ENTRIES = (
    "model",
    "state_dict",
    "model_state_dict",
    "model_state",
    "module",
    "state",
    "generator",
)
_MAX_NESTING = 4

_Extents = Mapping[str, tuple[int, int]]
"""The offset and size in bytes of each storage."""


def is_torch_file(file: MappedFile) -> bool:
    head = file.window(0, min(file.size, 32)).tobytes()
    return head.startswith(_ZIP_MAGIC) or _LEGACY_MAGIC in head


def read_torch_file(file: MappedFile) -> tuple[dict[str, Tensor], str]:
    """Returns the state dict, wherever it is in the file, and the `model_name` entry.

    Keys that share data share a Tensor. Reading any has the whole checkpoint checked.
    """
    try:
        contents, extents = _read(file)
        state = _find_state_dict(contents)
        if not _has_tensors(state):
            raise file.error(
                'no tensors found; expected a state dict, or one under "model" or "state_dict".'
                " Save it with `torch.save(model.state_dict(), FILE)`"
            )
        others = [str(key) for key, value in state.items() if not isinstance(value, View)]
        if others:
            raise file.error(
                f"the state dict has entries that are not tensors: {', '.join(others)}"
            )
        guard = _Guard(file)
        tensors = {
            view: guard.checking(_tensor(file, extents, str(key), view))
            for key, view in state.items()
        }
        name = contents.get("model_name", "")
        by_key = {str(key): tensors[view] for key, view in state.items()}
        return by_key, name if isinstance(name, str) else ""
    except UnityError:
        raise
    except Exception as error:  # A broken pickle or archive can raise nearly anything.
        message = f"the checkpoint is truncated or damaged ({error}); download it again"
        raise file.error(message) from None


def read_entry(path: Path, name: str) -> Any:
    """Returns what a checkpoint that has been read holds beside its state dict, or None."""
    file = MappedFile(path)
    return _read(file)[0].get(name) if is_torch_file(file) else None


def _read(file: MappedFile) -> tuple[Any, _Extents]:
    is_zip = Cursor(file).take(4, "the header") == _ZIP_MAGIC
    return _read_zip(file) if is_zip else _read_legacy(file)


def _find_state_dict(contents: Any) -> Any:
    """Returns the state dict inside `contents`.

    It descends through the entries that trainers use, or else into the only one with tensors.
    """
    for _ in range(_MAX_NESTING):
        if not isinstance(contents, dict):
            break
        usual = [contents.get(name) for name in _STATE_ENTRIES]
        usual = [entry for entry in usual if isinstance(entry, dict) and entry]
        with_tensors = [entry for entry in contents.values() if _has_tensors(entry)]
        if usual:
            contents = next(filter(_has_tensors, usual), usual[0])
        elif len(with_tensors) == 1 and _count_tensors(with_tensors[0]) > _count_tensors(contents):
            contents = with_tensors[0]
        else:
            break
    return contents


def _has_tensors(entry: Any) -> bool:
    return isinstance(entry, dict) and _count_tensors(entry) > 0


def _count_tensors(entries: Mapping[Any, Any]) -> int:
    return sum(isinstance(value, View) for value in entries.values())


class _Guard:
    """Checks a checkpoint once, when its first weight is read or as late as the job allows."""

    def __init__(self, file: MappedFile) -> None:
        self._file, self._lock, self._checks = file, threading.Lock(), current_checks()
        self._damaged: list[str] | None = None

    def checking(self, tensor: Tensor) -> Tensor:
        def read(start: int, stop: int) -> Bytes:
            self._checks.add(self._check)
            return tensor.read(start, stop)

        return replace(tensor, read=read)

    def _check(self) -> None:
        with self._lock:
            if self._damaged is None:
                self._damaged = _damaged_entries(self._file)
        _refuse_damaged(self._file, self._damaged)


def check_checksums(path: Path) -> None:
    """Raises if a checkpoint has checksums and its data fails them. This reads every byte."""
    file = MappedFile(path)
    _refuse_damaged(file, _damaged_entries(file))


def _refuse_damaged(file: MappedFile, damaged: Sequence[str]) -> None:
    if damaged:
        raise file.error(
            f"the checkpoint is damaged: {damaged[0]} has a wrong checksum; download it again"
        )


def _damaged_entries(file: MappedFile) -> list[str]:
    if Cursor(file).take(4, "the header") != _ZIP_MAGIC:
        return []
    file.check_unchanged()
    with zipfile.ZipFile(file.stream) as archive:
        # Some builds of PyTorch write no real checksums, and some write wrong ones from 2 GiB up.
        entries = [
            entry
            for entry in archive.infolist()
            if "/data/" in entry.filename and _has_checksum(entry) and entry.file_size < 2**31
        ]
    crcs = file.checksums([(_data_offset(file, each), each.file_size) for each in entries])
    wrong = [each.filename for each, crc in zip(entries, crcs, strict=True) if crc != each.CRC]
    return wrong if len(wrong) < len(entries) else []


def _has_checksum(entry: zipfile.ZipInfo) -> bool:
    """Returns whether the entry has one. After PyTorch's `set_crc32_options(False)`, all are 0."""
    return entry.CRC != 0


def _data_offset(file: MappedFile, entry: zipfile.ZipInfo) -> int:
    local_header = Cursor(file, entry.header_offset).take(30, entry.filename)
    name_bytes, extra_bytes = struct.unpack("<HH", local_header[26:])
    return entry.header_offset + len(local_header) + int(name_bytes + extra_bytes)


def _read_pickle(file: MappedFile, entry: zipfile.ZipInfo) -> Any:
    """Returns the unpickled entry. `zipfile` is not used, as it refuses one without a checksum."""
    data = Cursor(file, _data_offset(file, entry)).take(entry.file_size, entry.filename)
    if _has_checksum(entry) and zlib_ng.crc32(data) != entry.CRC:
        raise ValueError(f"{entry.filename} has a wrong checksum")
    return Unpickler(io.BytesIO(data)).load()


def _read_zip(file: MappedFile) -> tuple[Any, _Extents]:
    with zipfile.ZipFile(file.stream) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "constants.pkl" in entries:
            raise file.error(
                "TorchScript is not supported; convert the checkpoint that it came from"
            )
        if "data.pkl" not in entries:
            raise file.error("this is a zip archive but not a PyTorch checkpoint; unpack it first")
        read = (entry for name, entry in entries.items() if name.startswith(("data.", "data/")))
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in read):
            raise file.error("the checkpoint is compressed; save it again with torch.save")
    extents = {
        name.removeprefix("data/"): (_data_offset(file, entry), entry.file_size)
        for name, entry in entries.items()
        if name.startswith("data/")
    }
    return _read_pickle(file, entries["data.pkl"]), extents


def _read_legacy(file: MappedFile) -> tuple[Any, _Extents]:
    """Reads the format before PyTorch 1.6: five pickles, then each storage after its length."""
    file.stream.seek(0)
    pickles = [Unpickler(file.stream) for _ in range(5)]
    _magic, _protocol, _system, contents, keys = (each.load() for each in pickles)
    storage_types = pickles[3].storage_types  # The pickle of the contents names them.
    cursor, extents = Cursor(file, file.stream.tell()), {}
    for key in keys:
        nbytes = cursor.number("q", "a tensor") * storage_types[key].block_bytes
        extents[key] = cursor.offset, nbytes
        cursor.offset += nbytes
    return contents, extents


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Returns the number of elements from a view's first to its last."""
    if not all(shape):
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _read_strided(
    file: MappedFile, offset: int, shape: Sequence[int], strides: Sequence[int], item_bytes: int
) -> NDArray[Any]:
    """Returns a view's elements. One that is mostly gaps is read in halves, to leave those out."""
    span = _span(shape, strides)
    if span <= max(_MIN_READ_ELEMENTS, 2 * math.prod(shape)):
        data = file.window(offset, span * item_bytes).view(f"u{item_bytes}")
        return np.lib.stride_tricks.as_strided(data, shape, [s * item_bytes for s in strides])
    axis = max(range(len(shape)), key=lambda each: strides[each] if shape[each] > 1 else 0)
    middle = shape[axis] // 2
    halves = []
    for start, size in (0, middle), (middle, shape[axis] - middle):
        half_shape = (*shape[:axis], size, *shape[axis + 1 :])
        half_offset = offset + start * strides[axis] * item_bytes
        half = _read_strided(file, half_offset, half_shape, strides, item_bytes)
        halves.append(half.copy())  # A view would keep its gaps in memory.
    return np.concatenate(halves, axis)


def _tensor(file: MappedFile, extents: _Extents, name: str, view: View) -> Tensor:
    if view.storage is None:
        raise file.error(f"{name} has an unsupported element type")
    shape, strides, item_bytes = view.shape, view.strides, view.storage.type.block_bytes
    base, storage_bytes = extents[view.storage.key]
    span = _span(shape, strides)
    has_negative = any(number < 0 for number in (view.offset, *shape, *strides))
    if has_negative or (view.offset + span) * item_bytes > storage_bytes:
        raise file.error(f"the checkpoint is damaged: {name} lies outside its storage")
    offset = base + view.offset * item_bytes
    is_contiguous = all(
        size == 1 or strides[axis] == math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    )
    if is_contiguous:
        return file.tensor(name, shape, view.storage.type, offset)

    def gather(start: int, stop: int) -> Bytes:
        if len(shape) > 1:
            first = offset + start * strides[0] * item_bytes
            rows = _read_strided(file, first, (stop - start, *shape[1:]), strides, item_bytes)
        else:
            rows = _read_strided(file, offset, shape, strides, item_bytes)
        return np.ascontiguousarray(rows).reshape(stop - start, -1).view(np.uint8)

    file.require(offset, span * item_bytes, name)
    return Tensor(shape, view.storage.type, gather)
