"""GGUF: aligned, so a runtime maps it in place, and with each tied table stored once."""

from __future__ import annotations

import io
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import gguf
import numpy as np

from unity_ggml.formats import metadata
from unity_ggml.formats.binary import Cursor, MappedFile, decode
from unity_ggml.formats.model import Model
from unity_ggml.formats.storage import Container, Layout, ModelFile, checksum_table_bytes
from unity_ggml.formats.tensor import Shape, Tensor, TensorType
from unity_ggml.formats.vocabulary import Vocabulary

ALIGNMENT = 32
CHECKSUMS = "unity.checksums"
MAX_NAME_BYTES = 63  # ggml's C reader rejects a longer tensor name.
_TYPES = {tensor_type.value: tensor_type for tensor_type in TensorType}


def arrange(model: Model) -> Model:
    tensors = {n: t.with_scale(1.0) for n, t in model.tensors.items() if n not in model.ties}
    return replace(model, tensors=tensors)


def short_name(name: str) -> str:
    """`name` if it fits, or else its start and a hash. The header maps these back."""
    data = name.encode()
    if len(data) <= MAX_NAME_BYTES:
        return name
    return f"{data[: MAX_NAME_BYTES - 9].decode(errors='ignore')}_{zlib.crc32(data):08x}"


class _HeaderWriter(gguf.GGUFWriter):
    """Builds the header in memory, so that tensor data can be streamed and checksummed."""

    def open_output_file(self, path: Path | None = None) -> None:
        self.buffer = io.BytesIO()
        self.fout = [cast(Any, self.buffer)]
        self.state = gguf.WriterState.EMPTY

    def declare(self, name: str, shape: Shape, tensor_type: TensorType, nbytes: int) -> None:
        raw_type = gguf.GGMLQuantizationType(tensor_type.value)
        self.add_tensor_info(name, shape, np.dtype(np.float32), nbytes, raw_type)

    def header(self) -> bytes:
        self.write_header_to_file()
        self.write_kv_data_to_file()
        self.write_ti_data_to_file()
        return self.buffer.getvalue()


def layout(model: Model) -> Layout:
    long_names = {short_name(name): name for name in model.tensors if short_name(name) != name}
    values = {
        **metadata.describe(model),
        **metadata.prefixed("hparams", model.hparams),
        **metadata.prefixed("layer_config", model.root.flat_config()),
        **metadata.prefixed("tensor_names", long_names),
    }
    writer = _HeaderWriter(None, str(values.pop("general.architecture")))
    writer.add_file_type(_file_type(model))
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for key, value in values.items():
        writer.add_key_value(key, value, metadata.VALUE_TYPES[type(value)])

    body: list[bytes | Tensor] = []
    for name, data in _vocabulary_blobs(model).items():
        writer.declare(name, (len(data),), TensorType.I8, len(data))
        body += [data, _padding(len(data))]
    for name, tensor in model.tensors.items():
        # ggml's blocks must fit the last axis, so a quantized convolution becomes a matrix.
        shape = (tensor.num_rows, tensor.row_size) if tensor.type.is_quantized else tensor.shape
        writer.declare(short_name(name), shape, tensor.type, tensor.nbytes)
        body += [tensor, _padding(tensor.nbytes)]
    table_bytes = checksum_table_bytes(len(model.tensors))
    writer.declare(CHECKSUMS, (table_bytes,), TensorType.I8, table_bytes)
    header = writer.header()
    return [header, _padding(len(header)), *body]


def _padding(nbytes: int) -> bytes:
    return bytes(-nbytes % ALIGNMENT)


def _file_type(model: Model) -> gguf.LlamaFileType:
    weights: Counter[TensorType] = Counter()
    for tensor in model.tensors.values():
        weights[tensor.type] += tensor.size
    commonest = weights.most_common(1)[0][0]
    known = gguf.LlamaFileType.__members__
    names = (f"MOSTLY_{commonest.name}", f"MOSTLY_{commonest.name}_M", "ALL_F32")
    return next(known[name] for name in names if name in known)


def _vocabulary_blobs(model: Model) -> dict[str, bytes]:
    """Byte tensors, because gguf-py needs seconds to open an array of 256,000 strings."""
    blobs = {}
    for field in metadata.VOCABULARIES:
        if vocabulary := getattr(model, field):
            blobs[f"unity.{field}.pieces"] = "\0".join(vocabulary.pieces).encode()
            if not np.array_equal(
                vocabulary.scores, Vocabulary.rank_scores(len(vocabulary.pieces))
            ):
                blobs[f"unity.{field}.scores"] = vocabulary.scores.tobytes()
            blobs |= {f"unity.{field}.{name}": data for name, data in vocabulary.blobs.items()}
    return blobs


def read(file: MappedFile) -> ModelFile:
    cursor = Cursor(file, 4)
    if (gguf_version := cursor.number("I", "the header")) not in (2, 3):
        raise file.error(f"GGUF version {gguf_version} is not supported; 2 and 3 are")
    num_tensors = cursor.count("the list of tensors", 32)
    values = metadata.read_values(cursor, cursor.count("the list of keys", 13))
    version = metadata.check_version(file, values)
    entries = [_read_entry(cursor) for _ in range(num_tensors)]
    if not entries or entries[-1][0] != CHECKSUMS:
        raise file.error(f"the file is damaged: its last tensor is not {CHECKSUMS}")

    long_names = metadata.section(values, "tensor_names")
    tensors, offsets, blobs = {}, {}, {}
    start = position = cursor.offset + -cursor.offset % ALIGNMENT
    for stored_name, shape, tensor_type, offset in entries:
        name = str(long_names.get(stored_name, stored_name))
        if start + offset != position or name in tensors:
            raise file.error(f"the file is damaged: {name} is out of place")
        tensor = file.tensor(name, shape, tensor_type, position)
        if name.startswith("unity."):
            blobs[name] = file.window(position, tensor.nbytes).tobytes()
        else:
            tensors[name], offsets[name] = tensor, position
        position += tensor.nbytes + -tensor.nbytes % ALIGNMENT
    if position != file.size or len(blobs[CHECKSUMS]) != checksum_table_bytes(len(tensors)):
        raise file.error("the file is damaged: it does not end with its checksums")

    vocabularies = {
        field: _read_vocabulary(file, stored)
        for field in metadata.VOCABULARIES
        if "pieces" in (stored := metadata.section(blobs, field))
    }
    hparams = metadata.section(values, "hparams")
    layer_config = metadata.section(values, "layer_config")
    model = metadata.restore(file, values, hparams, layer_config, tensors, vocabularies)
    return ModelFile(file, GGUF, model, offsets, version)


def _read_entry(cursor: Cursor) -> tuple[str, Shape, TensorType, int]:
    name = cursor.name("Q", "a tensor's name")
    rank = cursor.number("I", name)
    if not 1 <= rank <= 4:
        raise cursor.file.error(f"the file is damaged: {name} has {rank} dimensions")
    shape = tuple(cursor.number("q", name) for _ in range(rank))[::-1]
    type_id = cursor.number("I", name)
    if type_id not in _TYPES:
        raise cursor.file.error(f"{name} has the unsupported ggml type {type_id}")
    return name, shape, _TYPES[type_id], cursor.number("Q", name)


def _read_vocabulary(file: MappedFile, blobs: dict[str, bytes]) -> Vocabulary:
    pieces = tuple(decode(file, blobs["pieces"], "the vocabulary").split("\0"))
    scores = blobs.get("scores", Vocabulary.rank_scores(len(pieces)).tobytes())
    if len(scores) != 4 * len(pieces):
        raise file.error("the file is damaged: the vocabulary and its scores differ in length")
    return Vocabulary(pieces, np.frombuffer(scores, np.float32)).updated(blobs)


GGUF = Container(
    suffix=".gguf",
    magic=b"GGUF",
    read=read,
    arrange=arrange,
    layout=layout,
    refusal=lambda model: None,
    objection=lambda role, tensor_type: None,
)
