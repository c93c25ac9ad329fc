"""Reads what `torch.save` wrote, without PyTorch and without running anything from the pickle."""

from __future__ import annotations

import io
import math
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from unity_ggml.converter.pickles import Unpickler, View
from unity_ggml.formats import Tensor, UnityError
from unity_ggml.formats.binary import Cursor, MappedFile
from unity_ggml.formats.tensor import Bytes

_ZIP_MAGIC = b"PK\x03\x04"
_LEGACY_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # The pickled number that opens the file.

_Extents = Mapping[str, tuple[int, int]]
"""The offset and size in bytes of each storage."""


def is_torch_file(file: MappedFile) -> bool:
    head = file.window(0, min(file.size, 32)).tobytes()
    return head.startswith(_ZIP_MAGIC) or _LEGACY_MAGIC in head


def read_torch_file(file: MappedFile) -> tuple[dict[str, Tensor], str]:
    """The state dict (the `model` entry, or the whole file), and the `model_name` entry.

    Keys that share data share a Tensor.
    """
    try:
        is_zip = Cursor(file).take(4, "the header") == _ZIP_MAGIC
        contents, extents = _read_zip(file) if is_zip else _read_legacy(file)
        state = contents.get("model", contents) if isinstance(contents, dict) else None
        if isinstance(state, dict) and "generator" in state:
            raise file.error("this is a vocoder, which is not supported")
        if not isinstance(state, dict) or not any(isinstance(v, View) for v in state.values()):
            raise file.error('no tensors found; expected a state dict, or one under "model"')
        if odd := [str(key) for key, value in state.items() if not isinstance(value, View)]:
            raise file.error(f"the state dict has entries that are not tensors: {', '.join(odd)}")
        tensors = {view: _tensor(file, extents, str(key), view) for key, view in state.items()}
        name = contents.get("model_name", "")
        by_key = {str(key): tensors[view] for key, view in state.items()}
        return by_key, name if isinstance(name, str) else ""
    except UnityError:
        raise
    except Exception as error:  # A broken pickle or archive can raise nearly anything.
        message = f"the checkpoint is truncated or damaged ({error}); download it again"
        raise file.error(message) from None


def check_checksums(path: Path) -> None:
    """Reads every byte of a checkpoint, if it is of the kind that has checksums."""

    def is_whole(entry: zipfile.ZipInfo) -> bool:
        try:
            with archive.open(entry) as stream:
                while stream.read(1 << 20):
                    pass
        except (zipfile.BadZipFile, EOFError, RuntimeError):
            return False
        return True

    if Cursor(MappedFile(path)).take(4, "the header") != _ZIP_MAGIC:
        return
    with zipfile.ZipFile(path) as archive:
        # Some builds of PyTorch write no real checksums, and some write wrong ones from 2 GiB up.
        entries = [e for e in archive.infolist() if "/data/" in e.filename and e.file_size < 2**31]
        wrong = [entry.filename for entry in entries if not is_whole(entry)]
    if 0 < len(wrong) < len(entries):
        raise UnityError(
            f"{path}: the checkpoint is damaged: {wrong[0]} has a wrong checksum; download it again"
        )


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
        contents = Unpickler(io.BytesIO(archive.read(entries["data.pkl"]))).load()
    extents = {}
    for name, entry in entries.items():
        if name.startswith("data/"):
            local_header = Cursor(file, entry.header_offset).take(30, name)
            offset = entry.header_offset + 30 + sum(struct.unpack("<HH", local_header[26:]))
            extents[name.removeprefix("data/")] = offset, entry.file_size
    return contents, extents


def _read_legacy(file: MappedFile) -> tuple[Any, _Extents]:
    """The format before PyTorch 1.6: five pickles, then each storage after its length."""
    file.stream.seek(0)
    pickles = [Unpickler(file.stream) for _ in range(5)]
    _magic, _protocol, _system, contents, keys = (each.load() for each in pickles)
    cursor, extents = Cursor(file, file.stream.tell()), {}
    for key in keys:
        nbytes = cursor.number("q", "a tensor") * pickles[3].storage_types[key].block_bytes
        extents[key] = cursor.offset, nbytes
        cursor.offset += nbytes
    return contents, extents


def _tensor(file: MappedFile, extents: _Extents, name: str, view: View) -> Tensor:
    if view.storage is None:
        raise file.error(f"{name} has an unsupported element type")
    shape, strides, item_bytes = view.shape, view.strides, view.storage.type.block_bytes
    base, storage_bytes = extents[view.storage.key]
    span = 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)) if all(shape) else 0
    if (
        min(view.offset, *shape, *strides, 0) < 0
        or (view.offset + span) * item_bytes > storage_bytes
    ):
        raise file.error(f"the checkpoint is damaged: {name} lies outside its storage")
    offset = base + view.offset * item_bytes
    if all(n == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, n in enumerate(shape)):
        return file.tensor(name, shape, view.storage.type, offset)

    def gather(start: int, stop: int) -> Bytes:
        data = file.window(offset, span * item_bytes).view(f"u{item_bytes}")
        whole = np.lib.stride_tricks.as_strided(data, shape, [s * item_bytes for s in strides])
        rows = whole[start:stop] if len(shape) > 1 else whole
        return np.ascontiguousarray(rows).reshape(stop - start, -1).view(np.uint8)

    file.require(offset, span * item_bytes, name)
    return Tensor(shape, view.storage.type, gather)
