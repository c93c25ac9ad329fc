"""What both containers share: streamed writing and checksums."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zlib_ng import zlib_ng  # Its CRC-32 is ten times as fast as zlib's.

from unity_ggml.base.errors import GET_AGAIN, listing
from unity_ggml.base.parallel import results_in_order
from unity_ggml.base.progress import Progress
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.layer import Role
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Bytes, Tensor, TensorType

Layout = Sequence[bytes | Tensor]
"""A file's contents in order, up to the checksum table that ends it."""

METADATA = "metadata"
_CHECKSUM_TASK_BYTES = 1 << 25


def checksum_table_bytes(num_tensors: int) -> int:
    """Returns the size of the table: a CRC-32 for the metadata and one for each tensor, padded."""
    nbytes = 4 * (1 + num_tensors)
    return (nbytes + 31) // 32 * 32  # GGUF aligns its data to 32 bytes.


def _checksum_table(checksums: Sequence[int]) -> bytes:
    table = struct.pack(f"<{len(checksums)}I", *checksums)
    return table.ljust(checksum_table_bytes(len(checksums) - 1), b"\0")


@dataclass(frozen=True)
class Container:
    """A file format."""

    suffix: str
    magic: bytes
    read: Callable[[MappedFile], ModelFile]
    arrange: Callable[[Model], Model]
    """Returns the model with the tensors that this format stores. It precedes quantization."""
    layout: Callable[[Model], Layout]
    refusal: Callable[[Model], str | None]
    """Returns why the format cannot hold a model, or None if it can."""
    objection: Callable[[Role, TensorType], str | None]
    """Returns why a tensor of that role cannot have that type, or None if it can."""
    has_checksums: bool = True
    type_beside: Callable[[Role, TensorType], TensorType] | None = None
    """Set if one type decides all the others. Returns a role's type beside matrices of that one."""
    warnings: Callable[[Model], list[str]] = lambda model: []
    """Returns what a user should know of an encoded model's file, such as what it leaves out."""

    def size_of(self, model: Model) -> int:
        """Returns the exact size of the file that `write` would make. No weights are read."""
        return layout_bytes(self.layout(model), self.has_checksums)

    def write(
        self, model: Model, path: Path, threads: int | None = None, progress: Progress | None = None
    ) -> None:
        """Streams an arranged model to `path`, preparing rows on `threads` threads."""
        write_layout(self.layout(model), path, threads, progress, self.has_checksums)


def write_layout(
    layout: Layout,
    path: Path,
    threads: int | None = None,
    progress: Progress | None = None,
    has_checksums: bool = True,
) -> None:
    """Writes `layout` and then its checksums to `path`, preparing rows on `threads` threads."""
    tensors = [item for item in layout if not isinstance(item, bytes)]
    total = layout_bytes(layout)
    checksums = [0]  # The first is of the metadata: everything that is not a tensor.
    # The system lets only one thread at a time write to a file, so this one does nothing else.
    tasks = (partial(_with_crc, each.read, *rows) for each in tensors for rows in each.chunks())
    with closing(results_in_order(tasks, threads)) as chunks, path.open("wb") as stream:
        _reserve(stream.fileno(), layout_bytes(layout, has_checksums))
        for item in layout:
            if isinstance(item, bytes):
                checksums[0] = zlib_ng.crc32(item, checksums[0])
                stream.write(item)
                continue
            checksums.append(0)
            for _ in item.chunks():
                rows, crc = next(chunks)
                checksums[-1] = zlib_ng.crc32_combine(checksums[-1], crc, rows.nbytes)
                stream.write(rows.data)
                if progress:
                    progress(stream.tell(), total)
        if has_checksums:
            stream.write(_checksum_table(checksums))


def _reserve(descriptor: int, nbytes: int) -> None:
    """Allocates a file's blocks at once, which ext4 otherwise accounts for one by one.

    Failure is harmless, as writing meets any that matters. `os.posix_fallocate` is not used,
    because where a file system cannot do this, it writes to every block instead.
    """
    if sys.platform == "linux":
        keep_size = 1  # FALLOC_FL_KEEP_SIZE
        ctypes.CDLL(None).fallocate(descriptor, keep_size, ctypes.c_long(0), ctypes.c_long(nbytes))


def _with_crc(read: Callable[[int, int], Bytes], start: int, stop: int) -> tuple[Bytes, int]:
    """Returns the rows and their CRC-32, which is quickest to take while they are in the cache."""
    rows = read(start, stop)
    return rows, zlib_ng.crc32(rows.data)


def layout_bytes(layout: Layout, has_checksums: bool = True) -> int:
    """Returns the size of the file that `layout` makes."""
    tensor_bytes = [item.nbytes for item in layout if not isinstance(item, bytes)]
    other_bytes = sum(len(item) for item in layout if isinstance(item, bytes))
    table_bytes = checksum_table_bytes(len(tensor_bytes)) if has_checksums else 0
    return sum(tensor_bytes) + other_bytes + table_bytes


@dataclass(frozen=True)
class Part:
    """One file on disk. Only a split GGUF has several."""

    file: MappedFile
    offsets: Mapping[str, int]
    """Where each stored tensor's data starts, in file order."""

    def damaged(self, model: Model, threads: int | None = None) -> list[str]:
        """Reads every byte, and returns the tensors (or `METADATA`) whose checksum is wrong."""
        table_bytes = checksum_table_bytes(len(self.offsets))
        table_offset = self.file.size - table_bytes
        spans = self._spans(model, table_offset)
        tasks = (partial(self.file.crc32, start, stop - start) for _, start, stop in spans)
        found = dict.fromkeys([METADATA, *self.offsets], 0)
        with closing(results_in_order(tasks, threads)) as crcs:
            for (name, start, stop), crc in zip(spans, crcs, strict=True):
                found[name] = zlib_ng.crc32_combine(found[name], crc, stop - start)
        stored = self.file.window(table_offset, table_bytes).view("<u4")
        names = [name for name, crc in zip(found, stored, strict=False) if found[name] != crc]
        if not names and stored[len(found) :].any():  # The table's padding must be zeros.
            return [METADATA]
        return names

    def _spans(self, model: Model, end: int) -> list[tuple[str, int, int]]:
        """Returns short spans that cover the file, each as its checksum's name, start and stop."""
        whole, position = [], 0
        for name, offset in self.offsets.items():
            whole.append((METADATA, position, offset))
            position = offset + model.tensors[name].nbytes
            whole.append((name, offset, position))
        whole.append((METADATA, position, end))
        return [
            (name, offset, min(offset + _CHECKSUM_TASK_BYTES, stop))
            for name, start, stop in whole
            for offset in range(start, stop, _CHECKSUM_TASK_BYTES)
        ]


@dataclass(frozen=True)
class ModelFile:
    """An open file whose structure is sound. Its model reads from the file on demand."""

    parts: Sequence[Part]
    container: Container
    model: Model
    format_version: int | None
    """None for a file of another program's, which has no checksums."""

    @property
    def size(self) -> int:
        return sum(part.file.size for part in self.parts)

    def damaged(self) -> list[str]:
        """Reads every byte, and returns the tensors (or `METADATA`) whose checksum is wrong."""
        if self.format_version is None:
            return []
        return [name for part in self.parts for name in part.damaged(self.model)]

    def check_checksums(self, threads: int | None = None) -> None:
        if self.format_version is None:
            return
        for part in self.parts:
            if damaged := part.damaged(self.model, threads):
                lines = [f"the file is damaged; {GET_AGAIN}", *listing("wrong checksum", damaged)]
                raise part.file.error("\n".join(lines))
