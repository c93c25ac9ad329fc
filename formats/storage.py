"""What both containers share: streamed writing and checksums."""

from __future__ import annotations

import struct
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unity_ggml.formats.cores import available_cores as available_cores
from unity_ggml.formats.errors import GET_AGAIN, UnityError, listing
from unity_ggml.formats.output import PART_SUFFIX as PART_SUFFIX
from unity_ggml.formats.output import atomic_output as atomic_output
from unity_ggml.formats.output import check_distinct as check_distinct

if TYPE_CHECKING:  # These import NumPy, which those who only want `Progress` do not need.
    from unity_ggml.formats.binary import MappedFile
    from unity_ggml.formats.layer import Role
    from unity_ggml.formats.model import Model
    from unity_ggml.formats.tensor import Bytes, Tensor, TensorType

Layout = Sequence["bytes | Tensor"]
"""A file's contents in order, up to the checksum table that ends it."""

Progress = Callable[[int, int], None]
"""Called with the work done so far and the total."""

METADATA = "metadata"
NO_THREAD = (
    "cannot start a thread; use fewer with --threads, or raise the limit on memory or processes"
)
_CHECKSUM_WINDOW_BYTES = 1 << 23


def checksum_table_bytes(num_tensors: int) -> int:
    """One CRC-32 for the metadata and one for each tensor, padded to GGUF's alignment."""
    return -(-4 * (1 + num_tensors) // 32) * 32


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
    """Gives a model the tensors that this format stores. It comes before quantization."""
    layout: Callable[[Model], Layout]
    refusal: Callable[[Model], str | None]
    """Says why the format cannot hold a model, if it cannot."""
    objection: Callable[[Role, TensorType], str | None]
    """Says why a tensor of that role cannot have that type, if it cannot."""
    has_checksums: bool = True

    def size_of(self, model: Model) -> int:
        """The exact size of the file that `write` would make, without reading any weights."""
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
    tensors = [item for item in layout if not isinstance(item, bytes)]
    total, checksums = layout_bytes(layout), [0]
    chunks = _read_ahead(tensors, threads or available_cores())
    with closing(chunks), path.open("wb") as stream:
        for item in layout:
            if isinstance(item, bytes):
                checksums[0] = zlib.crc32(item, checksums[0])
                stream.write(item)
                continue
            checksums.append(0)
            for _ in item.chunks():
                rows = next(chunks).data
                checksums[-1] = zlib.crc32(rows, checksums[-1])
                stream.write(rows)
                if progress:
                    progress(stream.tell(), total)
        if has_checksums:
            stream.write(_checksum_table(checksums))


def layout_bytes(layout: Layout, has_checksums: bool = True) -> int:
    tensor_bytes = [item.nbytes for item in layout if not isinstance(item, bytes)]
    other_bytes = sum(len(item) for item in layout if isinstance(item, bytes))
    table_bytes = checksum_table_bytes(len(tensor_bytes)) if has_checksums else 0
    return sum(tensor_bytes) + other_bytes + table_bytes


def _read_ahead(tensors: Iterable[Tensor], threads: int) -> Generator[Bytes, None, None]:
    """Yields every chunk in order, with a bounded number in preparation."""
    pending: deque[Future[Bytes]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for tensor in tensors:
            for start, stop in tensor.chunks():
                try:
                    pending.append(pool.submit(tensor.read, start, stop))
                except RuntimeError:
                    raise UnityError(NO_THREAD) from None
                if len(pending) > min(4 * threads, 64):
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(frozen=True)
class Part:
    """One file on disk. Only a split GGUF has several."""

    file: MappedFile
    offsets: Mapping[str, int]
    """Where each stored tensor's data starts, in file order."""

    def damaged(self, model: Model) -> list[str]:
        table_bytes = checksum_table_bytes(len(self.offsets))
        table_offset = self.file.size - table_bytes
        found, position = {METADATA: 0}, 0
        for name, offset in self.offsets.items():
            found[METADATA] = self._crc(position, offset, found[METADATA])
            position = offset + model.tensors[name].nbytes
            found[name] = self._crc(offset, position, 0)
        found[METADATA] = self._crc(position, table_offset, found[METADATA])
        stored = self.file.window(table_offset, table_bytes).view("<u4")
        names = [name for name, crc in zip(found, stored, strict=False) if found[name] != crc]
        return names or ([METADATA] if stored[len(found) :].any() else [])

    def _crc(self, start: int, stop: int, crc: int) -> int:
        for offset in range(start, stop, _CHECKSUM_WINDOW_BYTES):
            window = self.file.window(offset, min(_CHECKSUM_WINDOW_BYTES, stop - offset))
            crc = zlib.crc32(window.data, crc)
        return crc


@dataclass(frozen=True)
class ModelFile:
    """An open file whose structure is sound. Its model reads from the file on demand."""

    parts: Sequence[Part]
    container: Container
    model: Model
    format_version: int | None
    """None for a file of another program's, which has no checksums."""
    records_rounding: bool = True
    """False if its quantized tensors may have gone through f16 or calibration without saying so."""

    @property
    def size(self) -> int:
        return sum(part.file.size for part in self.parts)

    @property
    def offsets(self) -> dict[str, int]:
        """Where each tensor's data starts, in the part that holds it."""
        return {name: offset for part in self.parts for name, offset in part.offsets.items()}

    def damaged(self) -> list[str]:
        """Reads every byte, and names the tensors (or `METADATA`) whose checksum is wrong."""
        if self.format_version is None:
            return []
        return [name for part in self.parts for name in part.damaged(self.model)]

    def check_checksums(self) -> None:
        if self.format_version is None:
            return
        for part in self.parts:
            if damaged := part.damaged(self.model):
                lines = [f"the file is damaged; {GET_AGAIN}", *listing("wrong checksum", damaged)]
                raise part.file.error("\n".join(lines))
