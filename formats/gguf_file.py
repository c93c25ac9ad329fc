"""GGUF: aligned, so a runtime maps it in place, and with each tied table stored once."""

from __future__ import annotations

import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import binary, metadata, mpt_gguf, t5_gguf, unity_gguf
from unity_ggml.formats.architectures import mpt, t5
from unity_ggml.formats.binary import Cursor, MappedFile, describe_impostor
from unity_ggml.formats.gguf_dialect import Dialect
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

ALIGNMENT = 32
_GGUF_VERSION = 3
CHECKSUMS = "unity.checksums"
_ARCHITECTURE = "general.architecture"
_FORMAT_VERSION = "unity.format_version"
_SPLIT_ID = "unity.split_id"
# In another program's dialect, this key says where our checksums start. llama.cpp's quantizer
# copies our keys but drops the checksums, which shows because the tensors then end elsewhere.
_TENSORS_END = "unity.tensors_end"
_NOT_ABOUT_WEIGHTS = (
    *("unity.generation.", "unity.protocol.", "unity.vocabulary."),
    t5_gguf.SCALES_OUTPUT,
)
_MAX_TENSOR_OVERHEAD = 160  # Its entry, its padding and its checksum.
_TYPES = {tensor_type.value: tensor_type for tensor_type in TensorType}

# The architectures that another program runs are stored as that program expects them.
_OTHER_DIALECTS = {mpt.NAME: mpt_gguf.DIALECT, t5.NAME: t5_gguf.DIALECT}


def _usual_dialect(architecture: object) -> Dialect:
    return _OTHER_DIALECTS.get(str(architecture), unity_gguf.DIALECT)


def why_in_our_dialect(model: Model) -> str | None:
    """Returns why a model is written in our dialect although its architecture has another."""
    usual = _usual_dialect(model.architecture)
    return usual.refusal(model) if usual.telling_key else None


def _dialect_for(model: Model) -> Dialect:
    return unity_gguf.DIALECT if why_in_our_dialect(model) else _usual_dialect(model.architecture)


def _dialect_of_header(values: metadata.Metadata) -> Dialect:
    usual = _usual_dialect(values.get(_ARCHITECTURE))
    return unity_gguf.DIALECT if usual.telling_key and usual.telling_key not in values else usual


def refusal(model: Model) -> str | None:
    return _dialect_for(model).refusal(model)


def arrange(model: Model) -> Model:
    """Returns the model with each tied table once, and with no scale baked into any tensor."""
    tensors = {n: t.with_scale(1.0) for n, t in model.tensors.items() if n not in model.ties}
    return replace(model, tensors=tensors)


def layout(model: Model) -> Layout:
    dialect = _dialect_for(model)
    tensors = _stored(dialect, model, model.tensors)
    return _layout(dialect, _values(model), dialect.byte_tensors(model), tensors, CHECKSUMS)


def split_layouts(model: Model, path: Path, max_bytes: int) -> dict[Path, Layout]:
    """Returns the contents of each file that `path` becomes if none may exceed `max_bytes`."""
    whole = layout(model)
    if layout_bytes(whole) <= max_bytes:
        return {path: whole}
    dialect = _dialect_for(model)
    values, blobs = _values(model), dialect.byte_tensors(model)
    identity = _crc_of(whole)

    def part(index: int, count: int, names: Iterable[str]) -> Layout:
        if index == 0:
            own_values, own_blobs = dict(values), blobs
        else:
            own_values = {key: values[key] for key in (_ARCHITECTURE, _FORMAT_VERSION)}
            own_blobs = {}
        num_tensors = len(model.tensors) + len(blobs)
        if dialect.is_ours:
            num_tensors += count  # Each part's checksums are a tensor.
        own_values |= {
            "split.no": np.uint16(index),
            "split.count": np.uint16(count),
            "split.tensors.count": np.int32(num_tensors),
            _SPLIT_ID: identity,
        }
        # A tensor's name must be unique among all the parts.
        table = f"{CHECKSUMS}.{index + 1}"
        return _layout(dialect, own_values, own_blobs, _stored(dialect, model, names), table)

    groups: list[list[str]] = [[]]
    size = layout_bytes(part(0, 1, ())) + 2 * ALIGNMENT
    # The size of any later part before it has tensors. A high number has the longest name.
    later_size = layout_bytes(part(9999, 1, ())) + 2 * ALIGNMENT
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


def _stored(dialect: Dialect, model: Model, names: Iterable[str]) -> dict[str, Tensor]:
    return {dialect.stored_name(model, name): model.tensors[name] for name in names}


def _values(model: Model) -> dict[str, Any]:
    dialect = _dialect_for(model)
    values = {
        "general.file_type": np.uint32(_file_type(model)),
        "general.quantization_version": np.uint32(gguf.GGML_QUANT_VERSION),
        **{k: v for k, v in metadata.describe(model).items() if not k.startswith(dialect.implied)},
        **dialect.values(model),
    }
    if model.probes and not dialect.is_ours:
        values[metadata.PROBES] = model.probes.decode()
    return values


def _layout(
    dialect: Dialect,
    values: Mapping[str, Any],
    blobs: Mapping[str, bytes],
    tensors: Mapping[str, Tensor],
    table: str,
) -> Layout:
    """Lays out one file. `table` is the name of its checksums, where those are a tensor."""
    if dialect.is_ours:
        return _header_and_data(values, blobs, tensors, table)
    # The key takes the same room whatever its value, so a first pass finds where the tensors end.
    draft = _header_and_data({**values, _TENSORS_END: 0}, blobs, tensors, None)
    tensors_end = layout_bytes(draft, has_checksums=False)
    return _header_and_data({**values, _TENSORS_END: tensors_end}, blobs, tensors, None)


def _header_and_data(
    values: Mapping[str, Any],
    blobs: Mapping[str, bytes],
    tensors: Mapping[str, Tensor],
    table: str | None,
) -> Layout:
    body: list[bytes | Tensor] = []
    entries: list[_Entry] = []
    for name, data in blobs.items():
        entries.append(_Entry(name, (len(data),), TensorType.I8, len(data)))
        body += [data, _padding(len(data))]
    for name, tensor in tensors.items():
        # ggml's blocks must fit the last axis, so a quantized convolution becomes a matrix.
        shape = (tensor.num_rows, tensor.row_size) if tensor.type.is_quantized else tensor.shape
        entries.append(_Entry(name, shape, tensor.type, tensor.nbytes))
        body += [tensor, _padding(tensor.nbytes)]
    if table:
        table_bytes = checksum_table_bytes(len(tensors))
        entries.append(_Entry(table, (table_bytes,), TensorType.I8, table_bytes))
    header = _header({_ARCHITECTURE: values[_ARCHITECTURE], **values}, entries)
    return [header, _padding(len(header)), *body]


class _Entry(NamedTuple):
    name: str
    shape: Shape
    type: TensorType
    nbytes: int


def _header(values: Mapping[str, Any], entries: Sequence[_Entry]) -> bytes:
    """Returns the packed header.

    gguf-py's writer would take seconds over a vocabulary, as it packs an array item by item.
    """
    parts = [GGUF.magic, struct.pack("<IQQ", _GGUF_VERSION, len(entries), len(values))]
    parts.append(metadata.pack_values(values))
    offset = 0
    for name, shape, tensor_type, nbytes in entries:
        fields = len(shape), *reversed(shape), tensor_type.value, offset
        parts += [metadata.pack_string(name), struct.pack(f"<I{len(shape)}QIQ", *fields)]
        offset += _aligned(nbytes)
    return b"".join(parts)


def _padding(nbytes: int) -> bytes:
    return bytes(_aligned(nbytes) - nbytes)


def _aligned(nbytes: int) -> int:
    """Returns `nbytes` rounded up to a multiple of `ALIGNMENT`."""
    return (nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def _file_type(model: Model) -> gguf.LlamaFileType:
    """Returns llama.cpp's name for a file whose weights are mostly of this model's main type."""
    weights: Counter[TensorType] = Counter()
    for tensor in model.tensors.values():
        weights[tensor.type] += tensor.size
    commonest = weights.most_common(1)[0][0]
    known = gguf.LlamaFileType.__members__
    name = commonest.name
    names = (f"ALL_{name}", f"MOSTLY_{name}", f"MOSTLY_{name}_M", f"MOSTLY_{name}_MOE", "GUESSED")
    return next(known[name] for name in names if name in known)


def read(file: MappedFile) -> ModelFile:
    tensors: dict[str, Tensor] = {}
    first, values = _read_part(file, tensors, None)
    parts, count = [first], values.get("split.count", 1)
    if isinstance(count, int) and count > 1:
        suffix = _part_suffix(0, count)
        stem = file.path.name.removesuffix(suffix)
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

    model, our_names = _dialect_of_header(values).restore(file, values, tensors)
    parts = [
        Part(part.file, {our_names.get(name, name): at for name, at in part.offsets.items()})
        for part in parts
    ]
    return ModelFile(parts, GGUF, model, values.get(_FORMAT_VERSION))


def _read_part(
    file: MappedFile, tensors: dict[str, Tensor], first: metadata.Metadata | None
) -> tuple[Part, dict[str, Any]]:
    """Adds the weights to `tensors`, and returns the keys and the byte tensors together.

    `first` is what this returned for the first part, or None if this is the first.
    """
    cursor = Cursor(file)
    if cursor.take(4, "the header") != GGUF.magic:
        raise file.error(describe_impostor(file.path) or "not a GGUF file")
    gguf_version = cursor.number("I", "the header")
    if gguf_version not in (2, 3):
        raise file.error(f"GGUF version {gguf_version} is not supported; 2 and 3 are")
    num_tensors = cursor.count("the list of tensors", 32)
    values = metadata.read_values(cursor, cursor.count("the list of keys", 13))
    dialect = _dialect_of_header(first or values)
    if dialect.is_ours or _FORMAT_VERSION in values:
        metadata.check_version(file, values)
    entries = [_read_entry(cursor) for _ in range(num_tensors)]
    if dialect.is_ours and not (entries and entries[-1][0].startswith(CHECKSUMS)):
        raise file.error(f"the file is damaged: its last tensor is not {CHECKSUMS}")

    long_names = metadata.section(first or values, "tensor_names")
    offsets = {}
    start = position = _aligned(cursor.offset)
    for stored_name, shape, tensor_type, offset in entries:
        name = str(long_names.get(stored_name, stored_name))
        if len(name) > binary.MAX_NAME_BYTES:
            raise file.error(f"the file is damaged: the name of {stored_name} is too long")
        if start + offset != position or name in tensors:
            raise file.error(f"the file is damaged: {name} is out of place")
        tensor = file.tensor(name, shape, tensor_type, position)
        if dialect.is_ours and name.startswith("unity."):
            values.setdefault(name, Cursor(file, position).take(tensor.nbytes, name))
        else:
            tensors[name], offsets[name] = tensor, position
        position += _aligned(tensor.nbytes)

    table_bytes = checksum_table_bytes(len(offsets))
    if dialect.is_ours:
        ends_right = position == file.size and tensor.nbytes == table_bytes
    elif _FORMAT_VERSION in values and not _is_rewritten(values, position, file):
        file.require(position, table_bytes, "the table of checksums")
        ends_right = position + table_bytes == file.size
    else:
        values = _without_claims_about_weights(values)
        ends_right = position == file.size
    if not ends_right:
        raise file.error("the file is damaged: it does not end with its checksums")
    return Part(file, offsets), values


def _is_rewritten(values: metadata.Metadata, tensors_end: int, file: MappedFile) -> bool:
    """Returns whether another program wrote the tensors of a file in llama.cpp's layout.

    If they have the size that ours had, as bf16 does after f16, only the keys that now follow our
    last one show it.
    """
    if values.get(_TENSORS_END) != tensors_end:
        return True
    return tensors_end == file.size and list(values)[-1] != _TENSORS_END


def _without_claims_about_weights(values: metadata.Metadata) -> dict[str, Any]:
    """Returns the keys that still hold after another program has rewritten the weights."""
    return {
        key: value
        for key, value in values.items()
        if not key.startswith("unity.") or key.startswith(_NOT_ABOUT_WEIGHTS)
    }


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


GGUF = Container(
    suffix=".gguf",
    magic=b"GGUF",
    read=read,
    arrange=arrange,
    layout=layout,
    refusal=refusal,
    objection=lambda role, tensor_type: None,
)
