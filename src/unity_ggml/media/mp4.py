"""The little that must be known of an MP4 file's boxes before FFmpeg opens it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

ReadAt = Callable[[int, int], bytes]
"""Returns the file's bytes, given an offset and a size."""

_MAX_BOXES = 256  # In one parent. The index comes among the first few of a file.
_MAX_OFFSET = 1 << 40


class _Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def is_mp4(head: bytes) -> bool:
    return head[4:8] == b"ftyp"


def has_index_last(head: bytes) -> bool:
    """Returns whether an MP4 file that starts with `head` has its index after its data."""
    return is_mp4(head) and b"moov" not in head


def video_track_offsets(read_at: ReadAt) -> list[int]:
    """Returns where the name of each video track's box is, if the file can do without them."""
    index = _child(read_at, _Box(b"", 0, 0, _MAX_OFFSET), b"moov")
    # The fragments of a file with `mvex` refer to every track.
    if index is None or _child(read_at, index, b"mvex"):
        return []
    tracks = [box for box in _children(read_at, index) if box.kind == b"trak"]
    return [track.start + 4 for track in tracks if _is_video(read_at, track)]


def _is_video(read_at: ReadAt, track: _Box) -> bool:
    media = _child(read_at, track, b"mdia")
    handler = _child(read_at, media, b"hdlr") if media else None
    return handler is not None and read_at(handler.body + 8, 4) == b"vide"


def _child(read_at: ReadAt, parent: _Box, kind: bytes) -> _Box | None:
    return next((box for box in _children(read_at, parent) if box.kind == kind), None)


def _children(read_at: ReadAt, parent: _Box) -> Iterator[_Box]:
    start = parent.body
    for _ in range(_MAX_BOXES):
        header = read_at(start, 16)
        size, header_bytes = int.from_bytes(header[:4], "big"), 8
        if size == 1:  # A size of 64 bits follows the name.
            size, header_bytes = int.from_bytes(header[8:], "big"), 16
        if size < header_bytes or start + size > parent.end:
            return
        yield _Box(header[4:8], start, start + header_bytes, start + size)
        start += size
