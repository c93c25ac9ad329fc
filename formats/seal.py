"""The checksums that outlast another program's editor, splitter, merger or quantizer.

The table that ends a file covers each byte in its place, so it is of no use in a copy that such a
tool wrote. All of them do copy keys. The *seal* is a key that has the checksums of what a file
says, wherever that now lies. The native loader's `seal.cpp` reads it too.

It is an array of bytes in the first part, which holds these u32s:

1. A CRC-32 of the sizes of the keys, each with its value, as u64s in order. If it holds, the file
   is as we wrote it and the table decides.
2. The sum of the CRC-32s of the sealed keys, as they are packed, and of the vocabulary's tensors,
   as name and data.
3. For each tensor of the model, a CRC-32 of its stored name and u32 type, and one of its data. A
   copy was quantized if a tensor is not listed, or if `general.file_type` follows the seal.
4. A CRC-32 of the above.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from zlib_ng import zlib_ng

from unity_ggml.base.errors import GET_AGAIN
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.tensor import TensorType

KEY = "unity.seal"
# The config and the vocabulary. An editor may change, add or remove any other key.
_SEALED = (
    *("unity.hparams.", "unity.layer_config.", "unity.layer_options.", "unity.ties."),
    *("unity.tensor_names.", "unity.protocol.", "unity.vocabulary.", "unity.target_vocabulary."),
    *("tokenizer.ggml.tokens", "tokenizer.ggml.token_type", "tokenizer.ggml.scores"),
    *("tokenizer.ggml.merges", "tokenizer.ggml.precompiled_charsmap"),
)


@dataclass(frozen=True)
class Seal:
    outline: int
    """What `outline_of` gave when the file was written."""
    contents: int
    """What `contents_of` gave."""
    weights: Sequence[tuple[int, int]]
    """Each tensor's label, and the CRC-32 of its data."""

    @staticmethod
    def nbytes(num_tensors: int) -> int:
        return 4 * (3 + 2 * num_tensors)

    def packed(self) -> bytes:
        words = self.outline, self.contents, *chain.from_iterable(self.weights)
        data = struct.pack(f"<{len(words)}I", *words)
        return data + struct.pack("<I", zlib_ng.crc32(data))

    @staticmethod
    def unpack(file: MappedFile, data: bytes) -> Seal:
        is_whole = len(data) >= Seal.nbytes(0) and len(data) % 8 == 4
        if not is_whole or zlib_ng.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
            raise file.error(f"the file is damaged: {KEY} has a wrong checksum; {GET_AGAIN}")
        (outline, contents), *weights = struct.iter_unpack("<2I", data[:-4])
        return Seal(outline, contents, weights)


def outline_of(key_sizes: Iterable[int]) -> int:
    """Returns a CRC-32 of the sizes of a header's keys, each with its value, in their order.

    This tells a copy from a damaged file. Damage changes bytes where they are, but a tool adds,
    resizes or moves a key.
    """
    return zlib_ng.crc32(b"".join(struct.pack("<Q", size) for size in key_sizes))


def is_sealed(name: str) -> bool:
    return name.startswith(_SEALED)


def contents_of(packed_keys: Mapping[str, bytes], byte_tensors: Mapping[str, bytes]) -> int:
    """Returns the sum of the CRC-32s of those that are sealed, so their order does not matter."""
    keys = (zlib_ng.crc32(data) for name, data in packed_keys.items() if is_sealed(name))
    tensors = (
        zlib_ng.crc32(data, zlib_ng.crc32(name.encode()))
        for name, data in byte_tensors.items()
        if is_sealed(name)
    )
    return (sum(keys) + sum(tensors)) % 2**32


def label_of(stored_name: str, tensor_type: TensorType) -> int:
    """Returns what a tensor is listed under. Once it has another type, it is not listed."""
    return zlib_ng.crc32(stored_name.encode() + struct.pack("<I", tensor_type.value))
