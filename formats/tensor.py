"""Tensors whose shape and type are known at once and whose rows are read on demand."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Shape = tuple[int, ...]

# Large enough to hide Python's overhead, small enough to stay near the cache.
CHUNK_ELEMENTS = 1 << 20
UNKNOWN_DISTANCE = math.inf


class TensorType(Enum):
    """Element types, under the ids of today's ggml."""

    F32 = 0
    F16 = 1
    Q4_0 = 2
    Q4_1 = 3
    Q5_0 = 6
    Q5_1 = 7
    Q8_0 = 8
    Q2_K = 10
    Q3_K = 11
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14
    IQ2_XXS = 16
    IQ2_XS = 17
    IQ3_XXS = 18
    IQ1_S = 19
    IQ4_NL = 20
    IQ3_S = 21
    IQ2_S = 22
    IQ4_XS = 23
    I8 = 24
    I32 = 26
    I64 = 27
    F64 = 28
    IQ1_M = 29
    BF16 = 30
    TQ1_0 = 34
    TQ2_0 = 35
    MXFP4 = 39
    NVFP4 = 40
    Q1_0 = 41
    Q2_0 = 42

    def __str__(self) -> str:
        return self.name.lower().replace("_k", "_K")

    @cached_property
    def block_size(self) -> int:
        return _BLOCKS[self.value][0]

    @cached_property
    def block_bytes(self) -> int:
        return _BLOCKS[self.value][1]

    @property
    def bits(self) -> float:
        """Bits per element, block scales included."""
        return 8 * self.block_bytes / self.block_size

    @property
    def is_quantized(self) -> bool:
        return self.block_size > 1

    @property
    def is_integer(self) -> bool:
        return self in (TensorType.I8, TensorType.I32, TensorType.I64)


# gguf-py lacks q2_0, and cannot decode q1_0. A block of either has an f16 scale, and then levels
# from the lowest bit up, which stand for these multiples of it.
_MULTIPLES = {TensorType.Q1_0: (-1, 1), TensorType.Q2_0: (-1, 0, 1, 2)}
_BLOCKS = {each.value: sizes for each, sizes in gguf.GGML_QUANT_SIZES.items()} | {
    TensorType.Q2_0.value: (64, 18)
}
NUMPY_TYPES: dict[TensorType, np.dtype[Any]] = {
    TensorType.F32: np.dtype("<f4"),
    TensorType.F16: np.dtype("<f2"),
    TensorType.F64: np.dtype("<f8"),
    TensorType.I8: np.dtype("i1"),
    TensorType.I32: np.dtype("<i4"),
    TensorType.I64: np.dtype("<i8"),
}


def _decode_multiples(rows: Bytes, tensor_type: TensorType) -> Floats:
    multiples = np.array(_MULTIPLES[tensor_type], np.float32)
    blocks = rows.reshape(-1, tensor_type.block_bytes)
    shifts = np.arange(0, 8, len(multiples).bit_length() - 1, dtype=np.uint8)
    levels = blocks[:, 2:, None] >> shifts & len(multiples) - 1
    scales = blocks[:, :2].copy().view("<f2").astype(np.float32)
    row_size = rows.shape[1] // tensor_type.block_bytes * tensor_type.block_size
    values: Floats = multiples[levels] * scales[:, :, None]
    return values.reshape(len(rows), row_size)


def count_rows(shape: Shape) -> int:
    """Returns the length of the first axis, or 1 for a vector, which is a single row."""
    return shape[0] if len(shape) > 1 else 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """A shape in PyTorch order, a type, and a thread-safe way to get rows."""

    shape: Shape
    type: TensorType
    read: Callable[[int, int], Bytes]
    """Returns rows `[start, stop)` as a `(rows, row_bytes)` array, which must not be changed."""
    scale: float = 1.0
    """A factor that is baked into the stored values, as in the embeddings of a `.ggml` file."""
    rounded_to: TensorType | None = None
    """The coarsest type that a model file has held the values in; None for a checkpoint's."""
    calibrated: bool = False
    """Whether the values were rounded to keep a layer's output, and not each to its nearest."""
    tuned_distance: float | None = None
    """How far tuning left the values from the source's, over the source's norm; None if untuned.

    It is `UNKNOWN_DISTANCE` once the tensor has been rounded again or has lost rows.
    """

    @staticmethod
    def from_array(array: NDArray[Any]) -> Tensor:
        (tensor_type,) = (key for key, dtype in NUMPY_TYPES.items() if dtype == array.dtype)
        rows = np.ascontiguousarray(array).reshape(count_rows(array.shape), -1).view(np.uint8)
        return Tensor(array.shape, tensor_type, lambda start, stop: rows[start:stop])

    @staticmethod
    def computed(shape: Shape, floats: Callable[[int, int], Floats]) -> Tensor:
        """Returns an f32 tensor whose rows `[start, stop)` come from `floats`."""
        return Tensor(shape, TensorType.F32, lambda start, stop: floats(start, stop).view(np.uint8))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def num_rows(self) -> int:
        return count_rows(self.shape)

    @property
    def row_size(self) -> int:
        return math.prod(self.shape[1:] if len(self.shape) > 1 else self.shape)

    @property
    def row_bytes(self) -> int:
        return self.row_size // self.type.block_size * self.type.block_bytes

    @property
    def nbytes(self) -> int:
        return self.num_rows * self.row_bytes

    def chunks(self) -> Iterator[tuple[int, int]]:
        """Yields ranges of rows, as start and stop, that cover the tensor in bounded pieces."""
        step = max(1, CHUNK_ELEMENTS // max(1, self.row_size))
        for start in range(0, self.num_rows, step):
            yield start, min(start + step, self.num_rows)

    def floats(self, start: int = 0, stop: int | None = None) -> Floats:
        """Returns rows `[start, stop)` decoded to f32, as a `(rows, row_size)` array."""
        rows = self.read(start, self.num_rows if stop is None else stop)
        if self.type in NUMPY_TYPES:
            return rows.view(NUMPY_TYPES[self.type]).astype(np.float32, copy=False)
        if self.type in _MULTIPLES:
            return _decode_multiples(rows, self.type)
        return gguf.quants.dequantize(rows, gguf.GGMLQuantizationType(self.type.value))

    def numpy(self) -> Floats:
        """Returns the whole tensor, decoded to f32."""
        return self.floats().reshape(self.shape)

    def fits(self, shape: Shape) -> bool:
        """Returns whether the tensor's bytes can be read as `shape` without moving any.

        The two may differ in axes of size one, or in the axes that a quantized convolution merges.
        """
        if self.type.is_quantized and len(shape) == 3:
            shape = (shape[0], shape[1] * shape[2])
        same_axes = [n for n in self.shape if n != 1] == [n for n in shape if n != 1]
        return same_axes and self.num_rows == count_rows(shape)

    def as_one_row(self) -> Tensor:
        """Returns the tensor with a first axis of size one. ggml's writer leaves those out."""

        def read(start: int, stop: int) -> Bytes:
            return self.read(0, self.num_rows).reshape(1, -1)[start:stop]

        return replace(self, shape=(1, *self.shape), read=read)

    def altered(self) -> Tensor:
        """Returns the tensor without a recorded distance, before its values or rows change."""
        is_tuned = self.tuned_distance is not None
        return replace(self, tuned_distance=UNKNOWN_DISTANCE) if is_tuned else self

    def with_scale(self, scale: float) -> Tensor:
        """Returns the same weights with `scale` baked in, in place of the present factor."""
        if scale == self.scale:
            return self
        factor = np.float32(scale / self.scale)
        scaled = Tensor.computed(self.shape, lambda start, stop: self.floats(start, stop) * factor)
        return replace(self, type=scaled.type, read=scaled.read, scale=scale)


def same_weights(copy: Tensor, original: Tensor) -> bool:
    """Returns whether `copy` has the values of `original`, allowing for their scales.

    The match must be exact, unless `copy` was rounded to f16 with another scale baked in.
    """
    if copy is original:
        return True
    if copy.shape != original.shape:
        return False
    expected = original.with_scale(copy.scale)
    rounded = copy.scale != original.scale and copy.type is TensorType.F16
    pairs = ((copy.floats(*rows), expected.floats(*rows)) for rows in copy.chunks())
    if not rounded:
        return all(np.array_equal(*pair) for pair in pairs)
    # Each of the two was rounded once, by 2**-11 or, when subnormal, by 2**-25 before scaling.
    return all(np.allclose(*pair, 2**-9, 2**-24 * copy.scale) for pair in pairs)
