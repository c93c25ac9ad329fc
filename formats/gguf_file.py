"""GGUF: aligned, so a runtime maps it in place, and with each tied table stored once."""

from __future__ import annotations

import io
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import gguf
import numpy as np

from unity_ggml.formats import binary, metadata, mpt_gguf, mpt_names
from unity_ggml.formats.binary import MAX_TOKENS, Cursor, MappedFile, decode, describe_impostor
from unity_ggml.formats.errors import UnityError
from unity_ggml.formats.model import Model
from unity_ggml.formats.storage import (
    Container,
    Layout,
    ModelFile,
    Part,
    checksum_table_bytes,
    layout_bytes,
)
from unity_ggml.formats.tensor import Shape, Tensor, TensorType
from unity_ggml.formats.vocabulary import Vocabulary

ALIGNMENT = 32
CHECKSUMS = "unity.checksums"
MAX_NAME_BYTES = 63  # ggml's C reader rejects a longer tensor name.
_SPLIT_ID = "unity.split_id"
# llama.cpp refuses tensors that it does not know, so MPT's checksums follow its last tensor. Its
# quantizer copies our keys and drops the checksums, and this key then no longer holds.
_TENSORS_END = "unity.tensors_end"
_NOT_ABOUT_WEIGHTS = ("unity.generation.", mpt_gguf.PIPELINE)
_MAX_TENSOR_OVERHEAD = 160  # Its entry, its padding and its checksum.
_VALUE_TYPES = metadata.VALUE_TYPES | {
    np.uint16: gguf.GGUFValueType.UINT16,
    np.uint32: gguf.GGUFValueType.UINT32,
    np.float32: gguf.GGUFValueType.FLOAT32,
    list: gguf.GGUFValueType.ARRAY,
    bytes: gguf.GGUFValueType.ARRAY,
    np.int32: gguf.GGUFValueType.INT32,
}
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
    return _layout(_values(model), _blobs(model), _stored(model, model.tensors), CHECKSUMS)


def split_layouts(model: Model, path: Path, max_bytes: int) -> dict[Path, Layout]:
    """The files that `path` becomes if none may be larger than `max_bytes`."""
    if layout_bytes(whole := layout(model)) <= max_bytes:
        return {path: whole}
    values, blobs = _values(model), _blobs(model)
    identity = _crc_of(whole)

    def part(index: int, count: int, names: Iterable[str]) -> Layout:
        shared = ("general.architecture", "unity.format_version")
        own = dict(values) if index == 0 else {key: values[key] for key in shared}
        own |= {
            "split.no": np.uint16(index),
            "split.count": np.uint16(count),
            "split.tensors.count": np.int32(
                len(model.tensors) + len(blobs) + count * (model.architecture != "mpt")
            ),
            _SPLIT_ID: identity,
        }
        tensors = _stored(model, names)
        # A tensor's name must be unique among all the parts.
        return _layout(own, {} if index else blobs, tensors, f"{CHECKSUMS}.{index + 1}")

    groups: list[list[str]] = [[]]
    size, later_size = (layout_bytes(part(index, 1, ())) + 2 * ALIGNMENT for index in (0, 9999))
    for name, tensor in model.tensors.items():
        needed = tensor.nbytes + _MAX_TENSOR_OVERHEAD
        if size > max_bytes or later_size + needed > max_bytes:
            what = "the metadata" if size > max_bytes else name
            least = max(size, later_size + needed)
            raise UnityError(
                f"a part of {max_bytes:,} bytes cannot hold {what}, which needs {least:,}"
            )
        if size + needed > max_bytes:
            groups.append([])
            size = later_size
        groups[-1].append(name)
        size += needed
    return {
        path.with_name(path.stem + _part_suffix(i, len(groups))): part(i, len(groups), names)
        for i, names in enumerate(groups)
    }


def _crc_of(items: Layout) -> int:
    crc = 0
    for item in items:
        if isinstance(item, bytes):
            crc = zlib.crc32(item, crc)
            continue
        for rows in item.chunks():
            crc = zlib.crc32(item.read(*rows).data, crc)
    return crc


def _part_suffix(index: int, count: int) -> str:
    return f"-{index + 1:05}-of-{count:05}.gguf"


def _stored(model: Model, names: Iterable[str]) -> dict[str, Tensor]:
    if model.architecture == "mpt":
        return {
            mpt_names.stored_name(model, name, "llama.cpp"): model.tensors[name] for name in names
        }
    return {short_name(name): model.tensors[name] for name in names}


def _values(model: Model) -> dict[str, Any]:
    general = {
        "general.file_type": np.uint32(_file_type(model)),
        "general.quantization_version": np.uint32(gguf.GGML_QUANT_VERSION),
    }
    if model.architecture == "mpt":
        return general | mpt_gguf.values(model)
    long_names = {short_name(name): name for name in model.tensors if short_name(name) != name}
    return {
        **general,
        **metadata.describe(model),
        **metadata.prefixed("hparams", model.hparams),
        **metadata.prefixed("layer_config", model.root.flat_config()),
        **metadata.prefixed("tensor_names", long_names),
    }


def _layout(
    values: Mapping[str, Any], blobs: Mapping[str, bytes], tensors: Mapping[str, Tensor], table: str
) -> Layout:
    writer = _HeaderWriter(None, values["general.architecture"])
    for key, value in values.items():
        if key != "general.architecture":
            writer.add_key_value(key, value, _VALUE_TYPES[type(value)])
    body: list[bytes | Tensor] = []
    for name, data in blobs.items():
        writer.declare(name, (len(data),), TensorType.I8, len(data))
        body += [data, _padding(len(data))]
    for name, tensor in tensors.items():
        # ggml's blocks must fit the last axis, so a quantized convolution becomes a matrix.
        shape = (tensor.num_rows, tensor.row_size) if tensor.type.is_quantized else tensor.shape
        writer.declare(name, shape, tensor.type, tensor.nbytes)
        body += [tensor, _padding(tensor.nbytes)]
    if values["general.architecture"] != "mpt":
        table_bytes = checksum_table_bytes(len(tensors))
        writer.declare(table, (table_bytes,), TensorType.I8, table_bytes)
    elif _TENSORS_END not in values:
        unplaced = _layout({**values, _TENSORS_END: 0}, blobs, tensors, table)
        return _layout(
            {**values, _TENSORS_END: layout_bytes(unplaced, False)}, blobs, tensors, table
        )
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


def _blobs(model: Model) -> dict[str, bytes]:
    """Byte tensors, because gguf-py needs seconds to open an array of 256,000 strings."""
    if model.architecture == "mpt":
        return {}
    blobs = {metadata.PROBES: model.probes} if model.probes else {}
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
    tensors: dict[str, Tensor] = {}
    first, values = _read_part(file, tensors, None)
    parts, count = [first], values.get("split.count", 1)
    if isinstance(count, int) and count > 1:
        stem = file.path.name.removesuffix(suffix := _part_suffix(0, count))
        if values.get("split.no") or stem == file.path.name:
            raise file.error(
                f"this is one of {count} parts; open the first, whose name must end in {suffix}"
            )
        for index in range(1, count):
            path = file.path.with_name(stem + _part_suffix(index, count))
            if not path.exists():
                raise UnityError(
                    f"{path}: No such file. It is part {index + 1} of {count}, so"
                    " download it again, into the folder of the first part"
                )
            other = MappedFile(path)
            part, own = _read_part(other, tensors, values)
            if (own.get("split.no"), own.get(_SPLIT_ID)) != (index, values.get(_SPLIT_ID)):
                raise other.error(f"this is not part {index + 1} of the same model")
            parts.append(part)

    version = values.get("unity.format_version")
    if values.get("general.architecture") == "mpt":
        model, names = mpt_gguf.restore(file, values, tensors)
        parts = [
            Part(part.file, {names[n]: at for n, at in part.offsets.items()}) for part in parts
        ]
        return ModelFile(parts, GGUF, model, version)
    vocabularies = {
        field: _read_vocabulary(file, stored)
        for field in metadata.VOCABULARIES
        if isinstance((stored := metadata.section(values, field)).get("pieces"), bytes)
    }
    hparams = metadata.section(values, "hparams")
    layer_config = metadata.section(values, "layer_config")
    model = metadata.restore(file, values, hparams, layer_config, tensors, vocabularies)
    return ModelFile(parts, GGUF, model, version)


def _read_part(
    file: MappedFile, tensors: dict[str, Tensor], first: metadata.Metadata | None
) -> tuple[Part, dict[str, Any]]:
    """Adds to `tensors`, and returns the keys and the byte tensors together."""
    cursor = Cursor(file)
    if cursor.take(4, "the header") != GGUF.magic:
        raise file.error(describe_impostor(file.path) or "not a GGUF file")
    if (gguf_version := cursor.number("I", "the header")) not in (2, 3):
        raise file.error(f"GGUF version {gguf_version} is not supported; 2 and 3 are")
    num_tensors = cursor.count("the list of tensors", 32)
    values = metadata.read_values(cursor, cursor.count("the list of keys", 13))
    is_mpt = (first or values).get("general.architecture") == "mpt"
    if "unity.format_version" in values or not is_mpt:
        metadata.check_version(file, values)
    entries = [_read_entry(cursor) for _ in range(num_tensors)]
    if not is_mpt and not (entries and entries[-1][0].startswith(CHECKSUMS)):
        raise file.error(f"the file is damaged: its last tensor is not {CHECKSUMS}")

    long_names, offsets = metadata.section(first or values, "tensor_names"), {}
    start = position = cursor.offset + -cursor.offset % ALIGNMENT
    for stored_name, shape, tensor_type, offset in entries:
        name = str(long_names.get(stored_name, stored_name))
        if len(name) > binary.MAX_NAME_BYTES:
            raise file.error(f"the file is damaged: the name of {stored_name} is too long")
        if start + offset != position or name in tensors:
            raise file.error(f"the file is damaged: {name} is out of place")
        tensor = file.tensor(name, shape, tensor_type, position)
        if name.startswith("unity.") and not is_mpt:
            values.setdefault(name, Cursor(file, position).take(tensor.nbytes, name))
        else:
            tensors[name], offsets[name] = tensor, position
        position += tensor.nbytes + -tensor.nbytes % ALIGNMENT
    table_bytes = checksum_table_bytes(len(offsets))
    if is_mpt and values.get(_TENSORS_END) == position and "unity.format_version" in values:
        file.require(position, table_bytes, "the table of checksums")
        position += table_bytes
    elif is_mpt:
        # Another program wrote the weights, so only what we said of other things still holds.
        values = {
            key: value
            for key, value in values.items()
            if not key.startswith("unity.") or key.startswith(_NOT_ABOUT_WEIGHTS)
        }
    if position != file.size or not (is_mpt or tensor.nbytes == table_bytes):
        raise file.error("the file is damaged: it does not end with its checksums")
    return Part(file, offsets), values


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
    pieces = tuple(decode(file, blobs["pieces"], "the vocabulary").split("\0", MAX_TOKENS))
    if len(pieces) > MAX_TOKENS:
        raise file.error(f"the file is damaged: its vocabulary has over {MAX_TOKENS:,} tokens")
    scores = blobs.get("scores", Vocabulary.rank_scores(len(pieces)).tobytes())
    if not isinstance(scores, bytes) or len(scores) != 4 * len(pieces):
        raise file.error("the file is damaged: the vocabulary and its scores differ in length")
    return Vocabulary(pieces, np.frombuffer(scores, np.float32)).updated(blobs)


GGUF = Container(
    suffix=".gguf",
    magic=b"GGUF",
    read=read,
    arrange=arrange,
    layout=layout,
    refusal=lambda model: mpt_names.refusal(model) if model.architecture == "mpt" else None,
    objection=lambda role, tensor_type: None,
)
