"""What both containers share: streamed writing and checksums."""

from __future__ import annotations

import ctypes
import os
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
IF_EDITED = 'if you edited it, see "After other programs\' tools" in docs/formats.md'
_CHECKSUM_TASK_BYTES = 1 << 25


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
    tensors = [item for item in layout if not isinstance(item, bytes)]
    total = layout_bytes(layout)
    checksums: list[int] = []
    metadata: list[tuple[int, bytes]] = []  # Everything that is not a tensor, with its offset.
    # The system lets only one thread at a time write to a file, so this one does nothing else.
    tasks = (partial(_with_crc, each.read, *rows) for each in tensors for rows in each.chunks())
    with closing(results_in_order(tasks, threads)) as chunks, path.open("wb") as stream:
        _reserve(stream.fileno(), layout_bytes(layout, has_checksums))
        for item in layout:
            if isinstance(item, bytes):
                metadata.append((stream.tell(), item))
                stream.write(item)
                continue
            checksums.append(0)
            for _ in item.chunks():
                rows, crc = next(chunks)
                checksums[-1] = zlib_ng.crc32_combine(checksums[-1], crc, rows.nbytes)
                stream.write(rows.data)
                if progress:
                    progress(stream.tell(), total)
        metadata_crc = 0
        for offset, data in metadata:
            if isinstance(data, Blank):
                stream.seek(offset)
                stream.write(data := data.fill(checksums))
            metadata_crc = zlib_ng.crc32(data, metadata_crc)
        if has_checksums:
            stream.seek(0, os.SEEK_END)
            stream.write(_checksum_table([metadata_crc, *checksums]))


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
        spans = self._spans(model, end)
        tasks = (partial(self.file.crc32, start, stop - start) for _, start, stop in spans)
        found = dict.fromkeys([METADATA, *self.offsets], 0)
        with closing(results_in_order(tasks, threads)) as crcs:
            for (name, start, stop), crc in zip(spans, crcs, strict=True):
                found[name] = zlib_ng.crc32_combine(found[name], crc, stop - start)
        return found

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
