"""What the `.bin` files of ggml's own programs share: a file type, and then a run of tensors."""

from __future__ import annotations

import struct

import gguf

from unity_ggml.formats.binary import MAX_NAME_BYTES, Cursor, MappedFile
from unity_ggml.formats.tensor import Shape, Tensor, TensorType

MAGIC = b"lmgg"
FILE_TYPES = {
    TensorType.F32: 0,
    TensorType.F16: 1,
    TensorType.Q4_0: 2,
    TensorType.Q4_1: 3,
    TensorType.Q8_0: 7,
    TensorType.Q5_0: 8,
    TensorType.Q5_1: 9,
    TensorType.Q2_K: 10,
    TensorType.Q3_K: 11,
    TensorType.Q4_K: 12,
    TensorType.Q5_K: 13,
    TensorType.Q6_K: 14,
    TensorType.IQ3_XXS: 17,
    TensorType.IQ4_NL: 19,
    TensorType.IQ3_S: 20,
    TensorType.IQ2_S: 21,
    TensorType.IQ4_XS: 22,
    TensorType.BF16: 24,
}
"""ggml's number for a file whose matrices are of each type."""

_TYPES = {each.value: each for each in FILE_TYPES}


def file_type(matrices: TensorType) -> int:
    """Returns the number in the header, whose thousands are the version of quantized blocks."""
    number = FILE_TYPES[matrices]
    return number + (1000 * gguf.GGML_QUANT_VERSION if number > 1 else 0)


def check_file_type(file: MappedFile, number: int) -> None:
    is_quantized = number % 1000 > 1
    if is_quantized and number // 1000 != gguf.GGML_QUANT_VERSION:
        raise file.error("the file is damaged, or its blocks are older than ggml's of May 2023")


def tensor_header(name: str, tensor_type: TensorType, shape: Shape) -> bytes:
    numbers = len(shape), len(name.encode()), tensor_type.value, *shape[::-1]
    return struct.pack(f"<{len(numbers)}i", *numbers) + name.encode()


def read_tensors(cursor: Cursor) -> tuple[dict[str, Tensor], dict[str, int]]:
    """Reads to the end of the file. Returns the tensors, and where the data of each starts."""
    file, tensors, offsets = cursor.file, {}, {}
    while cursor.remaining:
        rank, name_bytes, type_id = struct.unpack("<3I", cursor.take(12, "a tensor"))
        if rank not in (1, 2, 3) or name_bytes > MAX_NAME_BYTES or type_id not in _TYPES:
            raise file.error("the file is damaged: a tensor's header is wrong")
        shape = tuple(cursor.number("i", "a tensor") for _ in range(rank))[::-1]
        name = cursor.text(name_bytes, "a tensor's name")
        if name in tensors:
            raise file.error(f"the file is damaged: it has {name} twice")
        if name.endswith(".bias") and shape[1:] == (1,):  # A convolution's is stored as a column.
            shape = shape[:1]
        tensors[name] = file.tensor(name, shape, _TYPES[type_id], cursor.offset)
        offsets[name] = cursor.offset
        cursor.offset += tensors[name].nbytes
    return tensors, offsets
