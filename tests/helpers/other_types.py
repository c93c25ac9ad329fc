"""Files in the types that only other programs write."""

import ctypes
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.support import ROOT
from unity_ggml.formats import GGUF, read_file

# A seeded T5 with a matrix in each type that llama.cpp has beyond the q and K types.
SAMPLE = ROOT / "tests" / "released" / "v4.types" / "t5.gguf"


def write_in_types(source, out, type_of, encode):
    """Gives each matrix the type `type_of(name)`, unless that is None, by `encode(rows, type)`."""

    def encoded(name, tensor):
        if len(tensor.shape) < 2 or not (type := type_of(name)):
            return tensor
        data = encode(tensor.floats(), type)
        return replace(tensor, type=type, rounded_to=type, read=lambda a, b: data[a:b])

    model = GGUF.arrange(read_file(Path(source)).model)
    tensors = {name: encoded(name, tensor) for name, tensor in model.tensors.items()}
    GGUF.write(replace(model, tensors=tensors), Path(out))
    return Path(out)


def encode_with_ggml(rows, type, importance=None, weighted=True):
    """Runs the quantizer in llama-cpp-python's ggml. Some of its types need an importance."""
    from llama_cpp.llama_cpp import _lib as library

    rows = np.ascontiguousarray(rows)
    importance = np.ones(rows.shape[1], np.float32) if importance is None else importance
    data = np.empty((len(rows), rows.shape[1] // type.block_size * type.block_bytes), np.uint8)
    sizes = map(ctypes.c_int64, (0, *rows.shape))
    weights = importance.ctypes if weighted else None
    library.ggml_quantize_chunk(type.value, rows.ctypes, data.ctypes, *sizes, weights)
    return data
