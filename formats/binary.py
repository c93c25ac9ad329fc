"""Bounds-checked access to files that are not trusted."""

from __future__ import annotations

import mmap
import os
import struct
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from unity_ggml.base.errors import GET_AGAIN, UnityError
from unity_ggml.base.inputs import changed_error, note_input
from unity_ggml.base.parallel import results_in_order
from unity_ggml.formats.tensor import Bytes, Shape, Tensor, TensorType

# Far above any real model. The native loader's `cursor.h` has the same.
MAX_NAME_BYTES = 1024
MAX_ENTRIES = 1 << 20  # Of keys, or of tensors.
MAX_TOKENS = 1 << 22
MAX_VALUE_BYTES = 1 << 28

_COPY_BELOW_BYTES = 1 << 16
_CRC_WINDOW_BYTES = 1 << 19  # Small enough to stay in a core's own cache.
_CRC_TASK_BYTES = 1 << 25
_SHORT_BYTES = 1 << 16  # Less than this is not worth a thread, or remembering its checksum.
_MAX_READ_BYTES = 1 << 30  # No system reads 2 GiB in one call.


class MappedFile:
    """A read-only file that is read one window at a time, so that memory use stays flat."""

    def __init__(self, path: Path) -> None:
        self.path = path
        note_input(path, has_weights=True)
        self.stream = path.open("rb")
        weakref.finalize(self, self.stream.close)
        status = os.fstat(self.stream.fileno())
        self.size, self._modified_ns = status.st_size, status.st_mtime_ns
        self._seen: dict[int, tuple[int, int]] = {}
        """By their offset, the size and the CRC-32 of the rows that its tensors have read."""

    def error(self, message: str) -> UnityError:
        return UnityError(f"{self.path}: {message}")

    def require(self, offset: int, nbytes: int, what: str) -> None:
        """Raises unless the file has `nbytes` bytes at `offset`. The error calls them `what`."""
        if offset < 0 or nbytes < 0:
            raise self.error(f"the file is damaged: {what} has a negative size or offset")
        if offset + nbytes > self.size:
            raise self.error(
                f"the file is truncated or damaged: {what} ends at byte {offset + nbytes:,},"
                f" but the file has {self.size:,}; {GET_AGAIN}"
            )

    def check_unchanged(self) -> None:
        status = os.fstat(self.stream.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified_ns):
            raise changed_error(self.path)

    def window(self, offset: int, nbytes: int) -> Bytes:
        """Returns `nbytes` bytes from `offset`, or raises if the file has changed. Thread-safe."""
        if nbytes == 0:
            return np.empty(0, np.uint8)
        # Touching a mapping of a file that was since truncated kills the process, so bytes are
        # copied. Windows has no `preadv`, but lets nobody truncate a mapped file.
        if sys.platform == "win32":
            self.check_unchanged()
            return self._mapped(offset, nbytes)
        data = np.empty(nbytes, np.uint8)
        num_read = 0
        try:
            while num_read < nbytes:
                rest = data.data[num_read : num_read + _MAX_READ_BYTES]
                if not (count := os.preadv(self.stream.fileno(), [rest], offset + num_read)):
                    break
                num_read += count
        except OSError as error:
            raise self.error(f"cannot read: {error.strerror}") from None
        self.check_unchanged()
        if num_read < nbytes:
            raise self.error(f"the file is truncated or damaged; {GET_AGAIN}")
        return data

    def checksums(self, spans: Sequence[tuple[int, int]], threads: int | None = None) -> list[int]:
        """Returns the CRC-32 of each span, which is an offset and a size.

        Rows that a tensor has read are not read again, so it is those very bytes that count.
        """
        pieces = [(index, *each) for index, span in enumerate(spans) for each in self._cut(*span)]
        tasks = (partial(self._crc32, at, size) for _, at, size, crc in pieces if crc is None)
        found = [0] * len(spans)
        with closing(results_in_order(tasks, threads)) as computed:
            for index, _, size, known in pieces:
                crc = next(computed) if known is None else known
                found[index] = zlib_ng.crc32_combine(found[index], crc, size)
        return found

    def _cut(self, offset: int, nbytes: int) -> Iterator[tuple[int, int, int | None]]:
        """Yields the pieces of a span: an offset, a size, and a CRC-32 if that is quick to get."""
        end = offset + nbytes
        while offset < end:
            size, crc = self._seen.get(offset, (0, None))
            if not 0 < size <= end - offset:
                size = min(_CRC_TASK_BYTES, end - offset)
                crc = self._crc32(offset, size) if size < _SHORT_BYTES else None
            yield offset, size, crc
            offset += size

    def _crc32(self, offset: int, nbytes: int) -> int:
        crc, end = 0, offset + nbytes
        for start in range(offset, end, _CRC_WINDOW_BYTES):
            crc = zlib_ng.crc32(self.window(start, min(_CRC_WINDOW_BYTES, end - start)).data, crc)
        return crc

    def _mapped(self, offset: int, nbytes: int) -> Bytes:
        """Returns a view that is unmapped when the last reference to it goes."""
        skip = offset % mmap.ALLOCATIONGRANULARITY
        mapping = mmap.mmap(
            self.stream.fileno(), skip + nbytes, access=mmap.ACCESS_READ, offset=offset - skip
        )
        view = np.frombuffer(mapping, np.uint8, nbytes, skip)
        # A live mapping holds a file descriptor, and callers keep small tensors by the hundred.
        return view.copy() if nbytes < _COPY_BELOW_BYTES else view

    def tensor(self, name: str, shape: Shape, tensor_type: TensorType, offset: int) -> Tensor:
        """Returns the contiguous tensor at `offset`, checked against the file's size."""

        def read(start: int, stop: int) -> Bytes:
            first = offset + start * row_bytes
            rows = self.window(first, (stop - start) * row_bytes)
            if rows.nbytes >= _SHORT_BYTES and first not in self._seen:
                self._seen[first] = rows.nbytes, zlib_ng.crc32(rows.data)
            return rows.reshape(stop - start, row_bytes)

        tensor = Tensor(shape, tensor_type, read)
        if any(n < 0 for n in shape) or tensor.row_size % tensor_type.block_size:
            raise self.error(f"the file is damaged: {name} cannot be {tensor_type} of {shape}")
        row_bytes = tensor.row_bytes
        self.require(offset, tensor.nbytes, name)
        return tensor


class Cursor:
    """Reads little-endian values in sequence. Each read says what it is for, for errors."""

    def __init__(self, file: MappedFile, offset: int = 0) -> None:
        self.file = file
        self.offset = offset

    @property
    def remaining(self) -> int:
        return self.file.size - self.offset

    def take(self, nbytes: int, what: str) -> bytes:
        self.file.require(self.offset, nbytes, what)
        self._limit(nbytes, MAX_VALUE_BYTES, what)
        self.file.stream.seek(self.offset)
        self.offset += nbytes
        data = self.file.stream.read(nbytes)
        if len(data) < nbytes:
            raise changed_error(self.file.path)
        return data

    def number(self, code: str, what: str) -> Any:
        """Reads one number, whose type is the `struct` code `code`."""
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}"), what))[0]

    def count(self, what: str, min_item_bytes: int, limit: int = MAX_ENTRIES) -> int:
        """Reads a 64-bit count of items, and checks that the rest of the file can hold them."""
        count: int = self.number("q", what)
        self.file.require(self.offset, count * min_item_bytes, what)
        self._limit(count, limit, what)
        return count

    def _limit(self, size: int, limit: int, what: str) -> None:
        if size > limit:
            raise self.file.error(
                f"the file is damaged: {what} claims a size of {size:,}, but the limit is {limit:,}"
            )

    def text(self, nbytes: int, what: str) -> str:
        return decode(self.file, self.take(nbytes, what), what)

    def name(self, length_code: str, what: str) -> str:
        """Reads a name that follows its length, whose type is the `struct` code `length_code`."""
        nbytes = self.number(length_code, what)
        if not 0 < nbytes <= MAX_NAME_BYTES:
            raise self.file.error(f"the file is damaged: {what} claims {nbytes:,} bytes")
        return self.text(nbytes, what)


def decode(file: MappedFile, data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise file.error(f"the file is damaged: {what} is not UTF-8") from None


def describe_impostor(path: Path) -> str | None:
    """Returns a message if the file is what a failed download leaves behind, or else None."""
    with path.open("rb") as stream:
        head = stream.read(512)
    if not head:
        return "the file is empty; download it again"
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return (
            "this is an HTML page, not the file itself; download it again"
            " (on the hub, from a /resolve/ address rather than /blob/)"
        )
    return None
