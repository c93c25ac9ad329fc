"""Opens a checkpoint of any supported kind as named tensors."""

from __future__ import annotations

import json
from itertools import pairwise
from pathlib import Path

from unity_ggml.converter.readers.torch_file import is_torch_file, read_torch_file
from unity_ggml.formats import Tensor, TensorType, UnityError
from unity_ggml.formats.binary import Cursor, MappedFile, describe_impostor

Checkpoint = dict[str, Tensor]

_SAFETENSORS_TYPES = {t.name: t for t in TensorType if not t.is_quantized}
_MAX_SAFETENSORS_HEADER_BYTES = 100_000_000  # The format's own limit.


def read_checkpoint(path: Path) -> Checkpoint:
    return read_named_checkpoint(path)[0]


def read_named_checkpoint(path: Path) -> tuple[Checkpoint, str]:
    """Returns the tensors, and the name of the card that Meta's fine-tuner started from, or ""."""
    if impostor := describe_impostor(path):
        raise UnityError(f"{path}: {impostor}")
    file = MappedFile(path)
    if is_torch_file(file):
        return read_torch_file(file)
    if file.size > 8 and Cursor(file, 8).take(1, "the header") == b"{":
        return _read_safetensors(file), ""
    raise file.error("not a PyTorch checkpoint, a safetensors file or a ggml model")


def _read_safetensors(file: MappedFile) -> Checkpoint:
    """Returns the tensors of a safetensors file.

    The library is not used, because it maps the whole file and has no bf16 for NumPy.
    """
    cursor = Cursor(file)
    header_bytes = min(cursor.number("Q", "the header"), _MAX_SAFETENSORS_HEADER_BYTES)
    tensors, extents = {}, []
    try:
        header = json.loads(cursor.take(header_bytes, "the header"))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] not in _SAFETENSORS_TYPES:
                raise file.error(f"{name} has the unsupported element type {entry['dtype']}")
            start, stop = entry["data_offsets"]
            shape, tensor_type = tuple(entry["shape"]), _SAFETENSORS_TYPES[entry["dtype"]]
            if not all(type(number) is int and number >= 0 for number in (start, stop, *shape)):
                raise ValueError(name)
            extents.append((start, stop, name))
            tensors[name] = file.tensor(name, shape, tensor_type, cursor.offset + start)
            if tensors[name].nbytes != stop - start:
                raise file.error(f"the file is damaged: the size of {name} is not its shape's")
    except UnityError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise file.error("the file is damaged: its safetensors header cannot be read") from None
    for (_, end, first), (start, _, second) in pairwise(sorted(extents)):
        if start < end:
            raise file.error(f"the file is damaged: {first} and {second} overlap")
    return tensors
