"""What both containers share: streamed writing and checksums."""

from __future__ import annotations

import ctypes
import struct
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng  # Its CRC-32 is ten times as fast as zlib's.

from unity_ggml.base.errors import GET_AGAIN, listing
from unity_ggml.base.parallel import results_in_order
from unity_ggml.base.progress import Progress
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.layer import Role
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Tensor, TensorType

Layout = Sequence[bytes | Tensor]
"""A file's contents in order, up to the checksum table that ends it."""

METADATA = "metadata"
IF_EDITED = 'if you edited it, see "After other programs\' tools" in docs/formats.md'


class Blank(bytes):
    """Zeros in a layout, which hold the place of what depends on the tensors' checksums."""

    fill: Callable[[Sequence[int]], bytes]

    def __new__(cls, nbytes: int, fill: Callable[[Sequence[int]], bytes]) -> Blank:
        blank = super().__new__(cls, nbytes)
        blank.fill = fill
        return blank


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
    *offsets, end = accumulate(map(_size_of, layout), initial=0)
    placed = list(zip(offsets, layout, strict=True))
    with path.open("wb") as stream:
        _reserve(stream.fileno(), layout_bytes(layout, has_checksums))
        output = _Output(stream)
        checksums = output.write_all(placed, threads, progress, layout_bytes(layout))
        metadata_crc = 0
        for offset, item in placed:
            if isinstance(item, Blank):
                output.write(offset, item := item.fill(checksums))
            if isinstance(item, bytes):
                metadata_crc = zlib_ng.crc32(item, metadata_crc)
        if has_checksums:
            output.write(end, _checksum_table([metadata_crc, *checksums]))


class _Output:
    """A file that several threads write to, each at its own place."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def write(self, offset: int, data: bytes | memoryview) -> None:
        with self._lock:
            self._stream.seek(offset)
            self._stream.write(data)

    def write_all(
        self,
        placed: Sequence[tuple[int, bytes | Tensor]],
        threads: int | None,
        progress: Progress | None,
        total: int,
    ) -> list[int]:
        """Writes each item at its offset, and returns the CRC-32 of each tensor."""
        tasks = (
            partial(self._write_rows, offset, item, *rows)
            for offset, item in placed
            if not isinstance(item, bytes)
            for rows in item.chunks()
        )
        checksums = []
        with closing(results_in_order(tasks, threads)) as crcs:
            for offset, item in placed:
                if isinstance(item, bytes):
                    self.write(offset, item)
                    continue
                crc = 0
                for start, stop in item.chunks():
                    crc = zlib_ng.crc32_combine(crc, next(crcs), (stop - start) * item.row_bytes)
                    if progress:
                        progress(offset + stop * item.row_bytes, total)
                checksums.append(crc)
        return checksums

    def _write_rows(self, offset: int, tensor: Tensor, start: int, stop: int) -> int:
        """Returns their CRC-32.

        The thread that makes the rows also writes them. They are then still in its cache, and its
        next rows take the same memory, where rows that waited in a queue would need fresh pages.
        """
        rows = tensor.read(start, stop)
        self.write(offset + start * tensor.row_bytes, rows.data)
        return zlib_ng.crc32(rows.data)


def _size_of(item: bytes | Tensor) -> int:
    return len(item) if isinstance(item, bytes) else item.nbytes


def _reserve(descriptor: int, nbytes: int) -> None:
    """Allocates a file's blocks at once, which ext4 otherwise accounts for one by one.

    Failure is harmless, as writing meets any that matters. `os.posix_fallocate` is not used,
    because where a file system cannot do this, it writes to every block instead.
    """
    if sys.platform == "linux":
        keep_size = 1  # FALLOC_FL_KEEP_SIZE
        ctypes.CDLL(None).fallocate(descriptor, keep_size, ctypes.c_long(0), ctypes.c_long(nbytes))


def layout_bytes(layout: Layout, has_checksums: bool = True) -> int:
    """Returns the size of the file that `layout` makes."""
    num_tensors = sum(not isinstance(item, bytes) for item in layout)
    return sum(map(_size_of, layout)) + (checksum_table_bytes(num_tensors) if has_checksums else 0)


@dataclass(frozen=True)
class Part:
    """One file on disk. Only a split GGUF has several."""

    file: MappedFile
    offsets: Mapping[str, int]
    """Where each stored tensor's data starts, in file order."""
    sealed: Mapping[str, int] | None = None
    """In another program's copy of our file, the tensors' checksums that replace the table."""

    def renamed(self, names: Mapping[str, str]) -> Part:
        """Returns the part with these names for those of its tensors that `names` has."""

        def rename(by_name: Mapping[str, int]) -> dict[str, int]:
            return {names.get(name, name): value for name, value in by_name.items()}

        return Part(self.file, rename(self.offsets), self.sealed and rename(self.sealed))

    def damaged(self, model: Model, threads: int | None = None) -> list[str]:
        """Reads every byte, and returns the tensors (or `METADATA`) whose checksum is wrong."""
        if self.sealed is not None:
            found = self._checksums(model, self.file.size, threads)
            return [name for name, crc in self.sealed.items() if found[name] != crc]
        table_bytes = checksum_table_bytes(len(self.offsets))
        table_offset = self.file.size - table_bytes
        found = self._checksums(model, table_offset, threads)
        stored = self.file.window(table_offset, table_bytes).view("<u4")
        names = [name for name, crc in zip(found, stored, strict=False) if found[name] != crc]
        if not names and stored[len(found) :].any():  # The table's padding must be zeros.
            return [METADATA]
        return names

    def _checksums(self, model: Model, end: int, threads: int | None) -> dict[str, int]:
        """Returns those of the bytes before `end`, in the order of the table."""
        names, spans, position = [], [], 0
        for name, offset in self.offsets.items():
            nbytes = model.tensors[name].nbytes
            names += [METADATA, name]
            spans += [(position, offset - position), (offset, nbytes)]
            position = offset + nbytes
        names.append(METADATA)
        spans.append((position, end - position))
        crcs = self.file.checksums(spans, threads)
        found = dict.fromkeys([METADATA, *self.offsets], 0)
        for name, (_, nbytes), crc in zip(names, spans, crcs, strict=True):
            found[name] = zlib_ng.crc32_combine(found[name], crc, max(0, nbytes))
        return found


@dataclass(frozen=True)
class ModelFile:
    """An open file whose structure is sound. Its model reads from the file on demand."""

    parts: Sequence[Part]
    container: Container
    model: Model
    format_version: int | None
    """None if another program wrote the weights, which then have no checksums."""

    @property
    def size(self) -> int:
        return sum(part.file.size for part in self.parts)

    def damaged(self) -> list[str]:
        """Reads every byte, and returns the tensors (or `METADATA`) whose checksum is wrong."""
        return [name for part in self._parts_with_checksums for name in part.damaged(self.model)]

    def check_checksums(self, threads: int | None = None) -> None:
        for part in self._parts_with_checksums:
            if damaged := part.damaged(self.model, threads):
                lines = [f"the file is damaged; {GET_AGAIN}", *listing("wrong checksum", damaged)]
                if damaged == [METADATA] and self.container.magic == b"GGUF":
                    lines.append(f"  {IF_EDITED}")
                raise part.file.error("\n".join(lines))

    @property
    def _parts_with_checksums(self) -> list[Part]:
        return [part for part in self.parts if self.format_version is not None or part.sealed]
