"""The signs of a cut or damaged file, which FFmpeg passes over in silence.

Some loss leaves no trace. We cannot see a cut in WAV, AIFF or WebM that was written to a pipe, or
in an MP3 with no Xing frame that is cut exactly between frames. We often cannot see one in MPEG
streams and raw AC-3. Nor can we see changed samples in a WAV.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}", re.DOTALL)
# Its flags tell it from the footer, which has the same fields.
_APE_HEADER = re.compile(rb"APETAGEX.{4}(.{4}).{7}[\xa0\xe0].{8}", re.DOTALL)
# The count is there if the flags are odd.
_XING_FRAME_COUNT = re.compile(
    rb"(?:Xing|Info)\x00{3}[\x01\x03\x05\x07\x09\x0b\x0d\x0f](.{4})", re.DOTALL
)
_CHUNK_NAME = re.compile(rb"[\w ]{4}\0{4}")
_MAX_PADDING_BYTES = 2048


def caf_end(head: bytes) -> int:
    """Returns the offset at which a CAF file's header says that its samples end, or 0."""
    if not head.startswith(b"caff") or (start := head.find(b"data")) < 0:
        return 0
    size = int.from_bytes(head[start + 4 : start + 12], "big", signed=True)
    return start + 12 + size if size > 0 else 0


def is_more_sound(following: bytes) -> bool:
    """Returns whether the bytes after a CAF file's samples are neither a chunk nor padding."""
    return len(following) >= _MAX_PADDING_BYTES and not _CHUNK_NAME.search(following[:9])


def ogg_is_finished(tail: bytes) -> bool:
    """Returns whether the last page in `tail` is whole, and is marked as the end of its stream."""
    start = tail.rfind(b"OggS\x00")
    page = tail[start:]
    if start < 0 or len(page) < 27:
        return False
    is_last, num_segments = page[5] & 4, page[26]
    size = 27 + num_segments + sum(page[27 : 27 + num_segments])
    return bool(is_last) and len(page) >= size


def ends_with_tag(tail: bytes) -> bool:
    """Returns whether a file ends with an ID3v1 or APE tag, which FFmpeg may take for sound."""
    return tail[-128:].startswith(b"TAG") or tail[-32:].startswith(b"APETAGEX")


def id3_tag_bytes(data: bytes) -> int:
    """Returns the size of the ID3v2 tag that `data` starts with, or 0."""
    if not _ID3_HEADER.match(data):
        return 0
    size = 0
    for byte in data[6:10]:
        size = size << 7 | byte
    return 10 + size


def ape_tag_bytes(data: bytes) -> int:
    """Returns the size of the APE tag that `data` starts with, or 0."""
    tag = _APE_HEADER.match(data)
    return tag.end() + int.from_bytes(tag[1], "little") if tag else 0


class _Mp3Frame(NamedTuple):
    num_bytes: int
    seconds: float


def _mp3_frame(data: bytes) -> _Mp3Frame | None:
    """Returns the frame whose header `data` starts with, if it starts with one."""
    if len(data) < 4 or data[0] != 0xFF or data[1] < 0xE0:
        return None
    version, rate_index = data[1] >> 3 & 3, data[2] >> 2 & 3
    if version == 1 or rate_index == 3:  # Both are reserved.
        return None
    is_mpeg_1 = version == 3
    rate = (44100, 48000, 32000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    kilobits = (_MPEG_1_KILOBITS if is_mpeg_1 else _MPEG_2_KILOBITS)[data[2] >> 4]
    num_samples = 1152 if is_mpeg_1 else 576
    padding = data[2] >> 1 & 1
    return _Mp3Frame(num_samples // 8 * kilobits * 1000 // rate + padding, num_samples / rate)


def mp3_seconds(head: bytes) -> float:
    """Returns the duration in an MP3 file's Xing frame, or 0 if it has none."""
    start = id3_tag_bytes(head)
    first_bytes = head[start : start + 64]
    frame, xing = _mp3_frame(first_bytes), _XING_FRAME_COUNT.search(first_bytes)
    if not frame or not xing:
        return 0
    return frame.seconds * int.from_bytes(xing[1], "big")


def is_whole_mp3_frame(packet: bytes) -> bool:
    """Returns whether a packet starts with a frame and holds all of it.

    FFmpeg puts the bytes that it skips at the start of the next packet, so damage shows here.
    """
    frame = _mp3_frame(packet)
    return frame is not None and len(packet) >= frame.num_bytes


def mp3_filler_bytes(packet: bytes) -> int:
    """Returns how far the tags or padding in a packet reach, which may be past it, or else 0.

    Files that were joined have tags in the middle, and a picture in one can fill many packets.
    """
    if tag := _ID3_HEADER.search(packet):
        return tag.start() + id3_tag_bytes(tag[0])
    if tag := _APE_HEADER.search(packet):
        return tag.start() + ape_tag_bytes(tag[0])
    is_padding = len(packet) <= _MAX_PADDING_BYTES and not any(packet)
    is_small_tag = packet.startswith((b"TAG", b"LYRICSBEGIN")) or b"APETAGEX" in packet
    return len(packet) if is_padding or is_small_tag else 0
