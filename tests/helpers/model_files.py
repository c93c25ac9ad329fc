"""What the tests of damaged model files share."""

import os
import struct
import zlib
from pathlib import Path

import pytest

import unity_ggml
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import read_file
from unity_ggml.formats.storage import checksum_table_bytes

SUFFIXES = ["ggml", "gguf"]


def assert_both_readers_refuse(path, message):
    with pytest.raises(UnityError, match=message):
        read_file(Path(path))
    with pytest.raises(NativeError, match=message):
        unity_ggml.load(path)


def reseal(path, original):
    """Gives an edited copy of `original` the checksums that it needs to load."""
    opened, data = read_file(Path(original)), Path(path).read_bytes()
    metadata, checksums, position = 0, [], 0
    for name, offset in opened.parts[0].offsets.items():
        metadata = zlib.crc32(data[position:offset], metadata)
        position = offset + opened.model.tensors[name].nbytes
        checksums.append(zlib.crc32(data[offset:position]))
    table_bytes = checksum_table_bytes(len(checksums))
    checksums.insert(0, zlib.crc32(data[position:-table_bytes], metadata))
    table = struct.pack(f"<{len(checksums)}I", *checksums).ljust(table_bytes, b"\0")
    Path(path).write_bytes(data[:-table_bytes] + table)


def overwrite(path, offset, data):
    """Changes a file in place, and puts its times back as `cp -p` would."""
    status = Path(path).stat()
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
