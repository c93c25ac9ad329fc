"""Finds the sound in WAV, Wave64 and AIFF files, whose headers often give a wrong size.

A recorder that crashes leaves too small a size, a program that writes to a pipe leaves none, and
`cat` puts one file after another. FFmpeg stops where the header says. So it is given each file
with its size left open, and with nothing after its sound. The console's `wav_chunks.cpp` follows
the same rules.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

from unity_ggml.media.damage import ape_tag_bytes, id3_tag_bytes

_BLOCK_BYTES = 1 << 13
_MAX_FORMAT_BYTES = 1 << 17
_MAX_METADATA_BYTES = 1 << 24  # So much is looked through, to see what follows a doubtful chunk.
_MAX_PADDING_BYTES = 4096
_OPEN_SIZE = b"\xff\xff\xff\xfe"
_PLAIN_ENCODINGS = b"\x01\x00", b"\x03\x00", b"\xfe\xff"  # Integers, floats and "extensible".

_NAME = re.compile(rb"[ -~]{4}")
_SURE_CHUNK = re.compile(rb"LIST.{4}(INFO|adtl)|(id3|ID3) .{4}ID3", re.DOTALL)
# Where no header says that the sound ends, these are the places at which it might.
_MARK = re.compile(
    rb"RIFF|RF64|riff|FORM|LIST|id3 |ID3|TAG|APET|cue |bext|iXML|_PMX|smpl|PEAK|JUNK|PAD "
    rb"|NAME|AUTH|ANNO|COMT|MARK|APPL"
)
_PADDING = re.compile(rb"[\0\t\r\n -~]*")


class _Layout(NamedTuple):
    start: re.Pattern[bytes]
    """Matches the header of the whole file."""
    name_bytes: int
    size_bytes: int
    order: Literal["little", "big"]
    alignment: int

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def body_bytes(self, header: bytes) -> int:
        size = int.from_bytes(header[self.name_bytes : self.header_bytes], self.order)
        return max(0, size - self.header_bytes) if self is _WAVE64 else size


_WAV = _Layout(re.compile(rb"(RIFF|RF64|BW64).{4}WAVE", re.DOTALL), 4, 4, "little", 2)
_WAVE64 = _Layout(re.compile(rb"riff\x2e\x91\xcf\x11.{16}wave.{12}", re.DOTALL), 16, 8, "little", 8)
_AIFF = _Layout(re.compile(rb"FORM.{4}AIF[FC]", re.DOTALL), 4, 4, "big", 2)


def _layout_of(data: bytes) -> _Layout | None:
    return next((each for each in (_WAV, _WAVE64, _AIFF) if each.start.match(data)), None)


def is_chunked(head: bytes) -> bool:
    """Returns whether a file that starts with `head` is WAV, Wave64 or AIFF."""
    return _layout_of(head[id3_tag_bytes(head) :]) is not None


class _Lookahead:
    """Bytes that are read in order, and can be looked at before they are taken."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._held = read, bytearray()

    def peek(self, size: int, offset: int = 0) -> bytes:
        while len(self._held) < offset + size and (data := self._read(_BLOCK_BYTES)):
            self._held += data
        return bytes(self._held[offset : offset + size])

    def has(self, size: int) -> bool:
        return size == 0 or bool(self.peek(1, size - 1))

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        del self._held[:size]
        return data

    def skip(self, size: int) -> None:
        while size > 0 and (data := self.take(min(size, _BLOCK_BYTES))):
            size -= len(data)


class ChunkedFile:
    """Reads one or more joined files. After `next_part`, `read` gives FFmpeg the next of them."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._bytes = _Lookahead(read)
        self._bytes.skip(id3_tag_bytes(self._bytes.peek(10)))
        self._layout = _WAV
        self._part = _Lookahead(lambda _: b"")
        self.is_cut_short = False

    def read(self, size: int) -> bytes:
        return self._part.take(min(size, _BLOCK_BYTES))

    def next_part(self) -> bool:
        """Returns whether another file follows, with the format of its sound before the sound."""
        if self.read(1):  # FFmpeg has given up on this part.
            self.is_cut_short = True
            return False
        start = self._bytes.peek(40)
        if (layout := _layout_of(start)) is None:
            return False
        self._layout = layout
        self._bytes.skip(40 if layout is _WAVE64 else 12)
        format_chunks, size = self._read_header()
        if not format_chunks:
            self.is_cut_short = True
            return False
        if layout is _AIFF:
            header = b"FORM" + _OPEN_SIZE + start[8:12] + format_chunks
            header += b"SSND" + _OPEN_SIZE + bytes(8)
        else:
            header = b"RIFF\xff\xff\xff\xffWAVE" + format_chunks + b"data\xff\xff\xff\xff"
        blocks = chain([header], _in_whole_frames(self._sound(size), _frame_bytes(format_chunks)))
        self._part = _Lookahead(lambda _: next(blocks, b""))
        return True

    def _read_header(self) -> tuple[bytes, int]:
        """Reads up to the sound, and returns the chunks that describe it and its size, or 0."""
        layout, long_size = self._layout, 0
        kept: dict[bytes, bytes] = {}
        while len(header := self._bytes.take(layout.header_bytes)) == layout.header_bytes:
            name, size = header[:4], layout.body_bytes(header)
            if name == (b"SSND" if layout is _AIFF else b"data"):
                size = long_size if _is_placeholder(size) else size
                if layout is _AIFF:
                    offset = int.from_bytes(self._bytes.take(8)[:4], "big")
                    self._bytes.skip(offset)
                    size = max(0, size - 8 - offset)
                return b"".join(kept.values()), size
            if name == b"ds64":  # RF64 has its sizes here.
                long_size = max(0, int.from_bytes(self._bytes.peek(8, 8), "little", signed=True))
            elif name in (b"fmt ", b"COMM", b"wave") and size <= _MAX_FORMAT_BYTES:
                body = self._bytes.peek(size) + bytes(size % 2)
                kept[name] = name + size.to_bytes(4, layout.order) + body
            self._bytes.skip(size + -size % layout.alignment)
        return b"", 0

    def _sound(self, size: int) -> Iterator[bytes]:
        for remaining in range(size, 0, -_BLOCK_BYTES):
            wanted = min(remaining, _BLOCK_BYTES)
            yield (data := self._bytes.take(wanted))
            if len(data) < wanted:
                self.is_cut_short = True
                return
        padding = -size % self._layout.alignment
        if self._ends_sound(padding):
            self._bytes.skip(padding)
        yield from self._undeclared_sound()

    def _undeclared_sound(self) -> Iterator[bytes]:
        """Yields all but the metadata, as far as the end or the start of another file."""
        is_at_boundary = True
        while (data := self._bytes.peek(_BLOCK_BYTES)) and not _layout_of(data):
            may_be_metadata = is_at_boundary or _MARK.match(data)
            if may_be_metadata and (size := self._metadata_bytes(is_at_boundary)):
                self._bytes.skip(size)
                is_at_boundary = True
            elif is_at_boundary and self._is_padding(0):
                self._bytes.skip(len(data))
            else:
                mark = _MARK.search(data, 1)
                # A mark may begin in the last bytes of a full block.
                unmarked_bytes = min(len(data), _BLOCK_BYTES - 3)
                yield self._bytes.take(mark.start() if mark else unmarked_bytes)
                is_at_boundary = False

    def _metadata_bytes(self, is_at_boundary: bool) -> int:
        """Returns the size of the chunk or tag that comes next, or 0 if that is sound.

        Samples can spell a name by chance, so a name counts only if its size leads to another.
        """
        layout, header = self._layout, self._bytes.peek(32)
        if tag_bytes := id3_tag_bytes(header) or ape_tag_bytes(header):
            size, is_sure = tag_bytes, is_at_boundary
        elif header.startswith(b"TAG"):
            size, is_sure = 128, False
        elif _NAME.match(header):
            size = layout.header_bytes + layout.body_bytes(header)
            is_sure = bool(_SURE_CHUNK.match(header))
        else:
            return 0
        if is_sure or (size <= _MAX_METADATA_BYTES and self._bytes.has(size)):
            # Some writers leave out the padding after a chunk.
            for end in size + -size % layout.alignment, size:
                if end <= _MAX_METADATA_BYTES and self._ends_sound(end):
                    return end
        return size + (0 if tag_bytes else size % 2) if is_sure else 0

    def _ends_sound(self, offset: int) -> bool:
        """Returns whether the end, a file, a chunk or a tag seems to be at this offset."""
        header = self._bytes.peek(40, offset)
        if _layout_of(header) or _SURE_CHUNK.match(header) or self._is_padding(offset):
            return True
        if id3_tag_bytes(header) or ape_tag_bytes(header):
            return True
        return bool(_NAME.match(header)) and self._layout.body_bytes(header) < _MAX_METADATA_BYTES

    def _is_padding(self, offset: int) -> bool:
        """Returns whether the file ends, from this offset on, with a few zeros or some text."""
        rest = self._bytes.peek(_MAX_PADDING_BYTES + 1, offset)
        is_tag = rest.startswith(b"TAG") and len(rest) == 128
        return is_tag or (len(rest) <= _MAX_PADDING_BYTES and bool(_PADDING.fullmatch(rest)))


def _frame_bytes(format_chunks: bytes) -> int:
    """Returns the size of one sample of every channel, if those are plain ones in WAV, or 1."""
    is_plain = format_chunks.startswith(b"fmt ") and format_chunks[8:10] in _PLAIN_ENCODINGS
    return max(1, int.from_bytes(format_chunks[20:22], "little")) if is_plain else 1


def _in_whole_frames(blocks: Iterator[bytes], frame_bytes: int) -> Iterator[bytes]:
    """Leaves out stray bytes at the end, for which some FFmpegs lose the whole last packet."""
    held = b""
    for block in blocks:
        held += block
        if size := len(held) - len(held) % frame_bytes:
            yield held[:size]
            held = held[size:]


def _is_placeholder(size: int) -> bool:
    """Returns whether `size` is the huge number that a program writing to a pipe leaves there."""
    is_of_sox_in_aiff = abs(size - 0x7F000000) <= 0x100
    is_largest = 0x7FFF0000 <= size <= 0x80000000 or 0xFFFF0000 <= size <= 0xFFFFFFFF
    return is_of_sox_in_aiff or is_largest or size >= 1 << 62
