"""Lays a model out as GGUF: aligned for mapping in place, and with each tied table stored once."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from zlib_ng import zlib_ng

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import metadata, mpt_gguf, seal, t5_gguf, unity_gguf
from unity_ggml.formats.architectures import mpt, t5
from unity_ggml.formats.gguf_dialect import Dialect
from unity_ggml.formats.model import Model
from unity_ggml.formats.seal import Seal
from unity_ggml.formats.storage import Blank, Layout, checksum_table_bytes, layout_bytes
from unity_ggml.formats.tensor import Shape, Tensor, TensorType

MAGIC = b"GGUF"
ALIGNMENT = 32
_GGUF_VERSION = 3
CHECKSUMS = "unity.checksums"
_ARCHITECTURE = "general.architecture"
FILE_TYPE = "general.file_type"
VERSION_KEY = "unity.format_version"
SPLIT_ID = "unity.split_id"
# In another program's dialect, this key says where our checksums start. Its tools copy our keys but
# drop the checksums, which in a file with no seal shows because the tensors then end elsewhere.
TENSORS_END = "unity.tensors_end"
_MAX_TENSOR_OVERHEAD = 160  # Its entry, its padding and its checksum.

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


def dialect_of_header(values: metadata.Metadata) -> Dialect:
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
    values = {**_values(model), seal.KEY: _Unsealed(tensors)}
    return _layout(dialect, values, dialect.byte_tensors(model), tensors, CHECKSUMS)


def split_layouts(model: Model, path: Path, max_bytes: int) -> dict[Path, Layout]:
    """Returns the contents of each file that `path` becomes if none may exceed `max_bytes`."""
    whole = layout(model)
    if layout_bytes(whole) <= max_bytes:
        return {path: whole}
    dialect = _dialect_for(model)
    # The first part's seal covers all the parts, because a merger keeps only its keys.
    values = {**_values(model), seal.KEY: _Unsealed(_stored(dialect, model, model.tensors))}
    blobs = dialect.byte_tensors(model)
    identity, checksums = _checksums_of(whole)

    def part(index: int, count: int, names: Iterable[str]) -> Layout:
        if index == 0:
            own_values, own_blobs = dict(values), blobs
        else:
            own_values = {key: values[key] for key in (_ARCHITECTURE, VERSION_KEY)}
            own_blobs = {}
        num_tensors = len(model.tensors) + len(blobs)
        if dialect.is_ours:
            num_tensors += count  # Each part's checksums are a tensor.
        own_values |= {
            "split.no": np.uint16(index),
            "split.count": np.uint16(count),
            "split.tensors.count": np.int32(num_tensors),
            SPLIT_ID: identity,
        }
        # A tensor's name must be unique among all the parts.
        table = f"{CHECKSUMS}.{index + 1}"
        items = _layout(dialect, own_values, own_blobs, _stored(dialect, model, names), table)
        return [item.fill(checksums) if isinstance(item, Blank) else item for item in items]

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
        path.with_name(path.stem + part_suffix(i, len(groups))): part(i, len(groups), names)
        for i, names in enumerate(groups)
    }


def _checksums_of(items: Layout) -> tuple[int, list[int]]:
    """Returns the CRC-32 of all the items, and that of each tensor."""
    whole, checksums = 0, []
    for item in items:
        if isinstance(item, bytes):
            whole = zlib_ng.crc32(item, whole)
            continue
        crc = 0
        for rows in item.chunks():
            crc = zlib_ng.crc32(item.read(*rows).data, crc)
        whole = zlib_ng.crc32_combine(whole, crc, item.nbytes)
        checksums.append(crc)
    return whole, checksums


def part_suffix(index: int, count: int) -> str:
    return f"-{index + 1:05}-of-{count:05}.gguf"


def _stored(dialect: Dialect, model: Model, names: Iterable[str]) -> dict[str, Tensor]:
    return {dialect.stored_name(model, name): model.tensors[name] for name in names}


def _values(model: Model) -> dict[str, Any]:
    dialect = _dialect_for(model)
    values = {
        # gguf-py's writer moves the architecture before these, and llama-quantize moves them to the
        # end. So the outline of their copies is not ours, even if no key has another size.
        FILE_TYPE: np.uint32(_file_type(model)),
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
    draft = _header_and_data({**values, TENSORS_END: 0}, blobs, tensors, None)
    tensors_end = layout_bytes(draft, has_checksums=False)
    return _header_and_data({**values, TENSORS_END: tensors_end}, blobs, tensors, None)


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
    header = _header(values, blobs, entries)
    return [*header, _padding(sum(map(len, header))), *body]


class _Entry(NamedTuple):
    name: str
    shape: Shape
    type: TensorType
    nbytes: int


def _header(
    values: Mapping[str, Any], blobs: Mapping[str, bytes], entries: Sequence[_Entry]
) -> list[bytes]:
    """Returns the packed header, in pieces.

    gguf-py's writer would take seconds over a vocabulary, as it packs an array item by item.
    """
    keys: dict[str, bytes] = {}
    for key, value in values.items():
        is_seal = isinstance(value, _Unsealed)
        keys[key] = value.blank(keys, blobs) if is_seal else metadata.pack_values({key: value})
    counts = struct.pack("<IQQ", _GGUF_VERSION, len(entries), len(values))
    tensors, offset = [], 0
    for name, shape, tensor_type, nbytes in entries:
        fields = len(shape), *reversed(shape), tensor_type.value, offset
        tensors += [metadata.pack_string(name), struct.pack(f"<I{len(shape)}QIQ", *fields)]
        offset += aligned(nbytes)
    return [MAGIC + counts, *keys.values(), b"".join(tensors)]


@dataclass(frozen=True)
class _Unsealed:
    """The value of the seal's key, until the tensors that it covers have been written."""

    tensors: Mapping[str, Tensor]

    def blank(self, keys: Mapping[str, bytes], blobs: Mapping[str, bytes]) -> Blank:
        """Returns room for the key and its value. `keys` must be whole when that is filled."""

        def fill(checksums: Sequence[int]) -> bytes:
            labels = (seal.label_of(name, tensor.type) for name, tensor in self.tensors.items())
            filled = Seal(
                seal.outline_of(map(len, keys.values())),
                seal.contents_of(keys, blobs),
                list(zip(labels, checksums, strict=True)),
            )
            return metadata.pack_values({seal.KEY: filled.packed()})

        zeros = bytes(Seal.nbytes(len(self.tensors)))
        return Blank(len(metadata.pack_values({seal.KEY: zeros})), fill)


def _padding(nbytes: int) -> bytes:
    return bytes(aligned(nbytes) - nbytes)


def aligned(nbytes: int) -> int:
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
