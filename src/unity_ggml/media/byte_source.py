"""The only bytes that FFmpeg sees of a recording."""

from __future__ import annotations

import os
import select
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from unity_ggml.media import mp4
from unity_ggml.media.damage import id3_tag_bytes

_HEAD_BYTES = 1 << 16
_MAX_TAG_BYTES = 1 << 24
_TAIL_BYTES = 1 << 17  # Two of Ogg's largest pages.


class ByteSource:
    """An open file from where it stands, with neither a name nor a size.

    FFmpeg would guess a format from a name. From a size it would guess a duration, which we could
    not tell from one that the file declares.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_seekable = hasattr(file, "seekable") and file.seekable()
        self._origin = file.tell() if self._is_seekable else 0
        self._position = 0
        self.error: Exception | None = None
        """The error that reading raised. It is kept here, as FFmpeg would ignore it and go on."""
        self.bytes_reached = 0
        self.tail = b""
        """The last bytes that were read."""
        self.head = b""
        """The first bytes, which reach past an ID3 tag."""
        self._extend_head(_HEAD_BYTES)
        self._extend_head(_HEAD_BYTES + min(id3_tag_bytes(self.head), _MAX_TAG_BYTES))
        self.hidden_tracks: list[int] = []
        """The offsets of MP4's video tracks. FFmpeg would hold an index of all their frames."""
        if self._is_seekable and mp4.is_mp4(self.head):
            self.hidden_tracks = mp4.video_track_offsets(self.bytes_at)
            self.seek(0, os.SEEK_SET)

    def read(self, size: int) -> bytes:
        data = self.head[self._position : self._position + size]
        if not data and not self.error:
            try:
                data = self._read_file(size)
            except Exception as error:
                self.error = error
        if data:
            data = self._with_tracks_hidden(data)
            self._position += len(data)
            self.bytes_reached = max(self.bytes_reached, self._position)
            self.tail = (self.tail + data)[-_TAIL_BYTES:]
        return data

    def seekable(self) -> bool:
        return self._is_seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int) -> int:
        """Returns the new position, or -1 to refuse. FFmpeg seeks from the end to find the size."""
        if whence != os.SEEK_SET or offset < 0:
            return -1
        try:
            self._file.seek(self._origin + max(offset, len(self.head)))
        except (OSError, OverflowError, ValueError):  # A damaged file can name any offset.
            return -1
        self._position = offset
        return offset

    def bytes_at(self, offset: int, size: int) -> bytes:
        """Returns the bytes at `offset`, which in a pipe must be near the last that were read."""
        if self._is_seekable:
            self._file.seek(self._origin + offset)
            return self._file.read(size)
        while self._position < offset + size and self.read(size):
            pass
        if offset >= self._position:
            return b""
        from_offset = self.tail[offset - self._position :]  # The tail ends at the position.
        return from_offset[:size]

    def _with_tracks_hidden(self, data: bytes) -> bytes:
        """Returns the next bytes, with the boxes of hidden tracks renamed as free space."""
        patched = bytearray(data)
        for offset in self.hidden_tracks:
            for index, letter in enumerate(b"free", offset - self._position):
                if 0 <= index < len(patched):
                    patched[index] = letter
        return bytes(patched)

    def _extend_head(self, size: int) -> None:
        head = bytearray(self.head)
        while len(head) < size:
            data = self._read_file(size - len(head))
            if not data:
                break
            head += data
        self.head = bytes(head)

    def _read_file(self, size: int) -> bytes:
        data: bytes | None = self._file.read(size)
        while data is None:  # A pipe that does not block is empty for now.
            select.select([self._file], [], [])
            data = self._file.read(size)
        return data


@contextmanager
def open_source(file: IO[bytes]) -> Iterator[ByteSource]:
    """Yields the bytes of `file`, or of a copy on disk if it is a pipe and they need seeking."""
    source = ByteSource(file)
    needs_seeking = mp4.has_index_last(source.head) or source.head.startswith(b"caff")
    if source.seekable() or not needs_seeking:
        yield source
        return
    with tempfile.TemporaryFile() as copy:
        while data := source.read(_HEAD_BYTES):
            copy.write(data)
        if source.error:
            raise source.error
        copy.seek(0)
        yield ByteSource(copy)
