"""GGUF: aligned, so a runtime maps it in place, and with each tied table stored once."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from zlib_ng import zlib_ng

from unity_ggml.base.errors import GET_AGAIN, UnityError
from unity_ggml.formats import binary, metadata, mpt_gguf, seal, t5_gguf, unity_gguf
from unity_ggml.formats.architectures import mpt, t5
from unity_ggml.formats.binary import Cursor, MappedFile, describe_impostor
from unity_ggml.formats.gguf_dialect import Dialect
from unity_ggml.formats.model import Model
from unity_ggml.formats.seal import Seal
from unity_ggml.formats.storage import (
    IF_EDITED,
    Blank,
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
_FILE_TYPE = "general.file_type"
_FORMAT_VERSION = "unity.format_version"
_SPLIT_ID = "unity.split_id"
# In another program's dialect, this key says where our checksums start. Its tools copy our keys but
# drop the checksums, which in a file with no seal shows because the tensors then end elsewhere.
_TENSORS_END = "unity.tensors_end"
_ABOUT_WEIGHTS = (
    *(_FORMAT_VERSION, metadata.PROBES, "unity.recipe"),
    *("unity.rounded_to.", "unity.calibrated.", "unity.tuned_distance."),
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
        path.with_name(path.stem + _part_suffix(i, len(groups))): part(i, len(groups), names)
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


def _part_suffix(index: int, count: int) -> str:
    return f"-{index + 1:05}-of-{count:05}.gguf"


def _stored(dialect: Dialect, model: Model, names: Iterable[str]) -> dict[str, Tensor]:
    return {dialect.stored_name(model, name): model.tensors[name] for name in names}


def _values(model: Model) -> dict[str, Any]:
    dialect = _dialect_for(model)
    values = {
        # gguf-py's writer moves the architecture before these, and llama-quantize moves them to the
        # end. So the outline of their copies is not ours, even if no key has another size.
        _FILE_TYPE: np.uint32(_file_type(model)),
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
        offset += _aligned(nbytes)
    return [GGUF.magic + counts, *keys.values(), b"".join(tensors)]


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


@dataclass
class _Contents:
    """What one file holds."""

    file: MappedFile
    values: dict[str, Any]
    key_spans: list[tuple[str, range]]
    """Where each key lies in the file, with its value. Damage can give two keys one name."""
    byte_tensors: dict[str, bytes] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    """What a seal would list each of the weights under."""
    last_name: str = ""
    tensors_end: int = 0


def read(file: MappedFile) -> ModelFile:
    first = _read_part(file, [])
    found = [first]
    for path in _later_paths(first):
        found.append(_read_part(MappedFile(path), found))
    values: dict[str, Any] = {**_byte_tensors(found), **first.values}

    copied = _seal_if_copied(first)
    for index, each in enumerate(found[1:], 1):
        # Another program's splitter gives its parts no id, but the seal has their checksums.
        split_id = each.values.get(_SPLIT_ID, values.get(_SPLIT_ID) if copied else None)
        if (each.values.get("split.no"), split_id) != (index, values.get(_SPLIT_ID)):
            raise each.file.error(f"this is not part {index + 1} of the same model")
    if copied:
        parts, has_our_weights = _parts_of_copy(found, copied)
    else:
        parts = [Part(each.file, each.offsets) for each in found]
        has_our_weights = _ends_with_checksums(first, values)
        for each in found[1:]:
            if not _ends_with_checksums(each, values) and has_our_weights:
                raise _lacks_checksums(each.file)
    if not has_our_weights:
        values = {key: value for key, value in values.items() if not key.startswith(_ABOUT_WEIGHTS)}

    tensors = {name: tensor for each in found for name, tensor in each.weights.items()}
    model, our_names = _dialect_of_header(values).restore(file, values, tensors)
    parts = [part.renamed(our_names) for part in parts]
    return ModelFile(parts, GGUF, model, values.get(_FORMAT_VERSION))


def _byte_tensors(found: Sequence[_Contents]) -> dict[str, bytes]:
    """We put them in the first part, but another program's splitter may not."""
    return {name: data for each in found for name, data in each.byte_tensors.items()}


def _later_paths(first: _Contents) -> Iterator[Path]:
    count, file = first.values.get("split.count", 1), first.file
    if not isinstance(count, int) or count <= 1:
        return
    stem = file.path.name.removesuffix(_part_suffix(0, count))
    if stem == file.path.name:
        raise _not_the_first_part(file, count)
    for index in range(1, count):
        path = file.path.with_name(stem + _part_suffix(index, count))
        if not path.exists():
            raise UnityError(
                f"{path}: No such file. It is part {index + 1} of {count}, so"
                " download it again, into the folder of the first part"
            )
        yield path


def _not_the_first_part(file: MappedFile, count: int) -> UnityError:
    return file.error(
        f"this is one of {count} parts; open the first, whose name must end in"
        f" {_part_suffix(0, count)}"
    )


def _read_part(file: MappedFile, earlier: Sequence[_Contents]) -> _Contents:
    cursor = Cursor(file)
    if cursor.take(4, "the header") != GGUF.magic:
        raise file.error(describe_impostor(file.path) or "not a GGUF file")
    gguf_version = cursor.number("I", "the header")
    if gguf_version in (2 << 24, 3 << 24):
        raise file.error("this GGUF is big-endian; gguf-convert-endian makes it little-endian")
    if gguf_version not in (2, 3):
        raise file.error(f"GGUF version {gguf_version} is not supported; 2 and 3 are")
    num_tensors = cursor.count("the list of tensors", 32)
    part = _Contents(file, {}, [])
    for _ in range(cursor.count("the list of keys", 13)):
        start = cursor.offset
        key, value = metadata.read_value(cursor)
        part.values[key] = value
        part.key_spans.append((key, range(start, cursor.offset)))
    values = earlier[0].values if earlier else part.values
    is_ours = _dialect_of_header(values).is_ours
    if not earlier:
        if values.get("split.no") and isinstance(count := values.get("split.count"), int):
            raise _not_the_first_part(file, count)
        if is_ours or _FORMAT_VERSION in values:
            metadata.check_version(file, values)
    entries = [_read_entry(cursor) for _ in range(num_tensors)]

    long_names = metadata.section(values, "tensor_names")
    start = position = _aligned(cursor.offset)
    for stored_name, shape, tensor_type, offset in entries:
        name = part.last_name = str(long_names.get(stored_name, stored_name))
        if len(name) > binary.MAX_NAME_BYTES:
            raise file.error(f"the file is damaged: the name of {stored_name} is too long")
        if start + offset != position or any(name in each.weights for each in (*earlier, part)):
            raise file.error(f"the file is damaged: {name} is out of place")
        tensor = file.tensor(name, shape, tensor_type, position)
        if is_ours and name.startswith("unity."):
            part.byte_tensors[name] = Cursor(file, position).take(tensor.nbytes, name)
        else:
            part.weights[name], part.offsets[name] = tensor, position
            part.labels[name] = seal.label_of(stored_name, tensor_type)
        position += _aligned(tensor.nbytes)
    part.tensors_end = position
    return part


def _ends_with_checksums(part: _Contents, first_values: metadata.Metadata) -> bool:
    """Returns False if another program wrote the part. Raises if it ends as neither's would."""
    file, end, has_checksums = part.file, part.tensors_end, True
    table_bytes = checksum_table_bytes(len(part.weights))
    if _dialect_of_header(first_values).is_ours:
        table = part.byte_tensors[part.last_name] if part.last_name.startswith(CHECKSUMS) else b""
        ends_right = end == file.size and len(table) == table_bytes
    elif _FORMAT_VERSION in part.values and not _is_rewritten(part.values, end, file):
        file.require(end, table_bytes, "the table of checksums")
        ends_right = end + table_bytes == file.size
    else:
        ends_right, has_checksums = end == file.size, False
    if not ends_right:
        raise _lacks_checksums(file)
    return has_checksums


def _lacks_checksums(file: MappedFile) -> UnityError:
    return file.error(f"the file is damaged: it does not end with its checksums; {IF_EDITED}")


def _seal_if_copied(first: _Contents) -> Seal | None:
    """Returns the file's seal, if it has one and another program has written the file since."""
    packed = first.values.get(seal.KEY)
    if not isinstance(packed, bytes):
        return None
    found = Seal.unpack(first.file, packed)
    outline = seal.outline_of(len(span) for _, span in first.key_spans)
    return found if found.outline != outline else None


def _parts_of_copy(found: Sequence[_Contents], copied: Seal) -> tuple[list[Part], bool]:
    """Checks a copy's metadata. Returns its parts, and whether their weights are still ours."""
    file, spans = found[0].file, dict(found[0].key_spans)
    keys = {
        key: file.window(span.start, len(span)).tobytes()
        for key, span in spans.items()
        if seal.is_sealed(key)
    }
    if seal.contents_of(keys, _byte_tensors(found)) != copied.contents:
        raise file.error(
            f"the file is damaged: its config or its vocabulary has changed; {GET_AGAIN}"
        )
    checksums = dict(copied.weights)
    has_other_types = any(x not in checksums for each in found for x in each.labels.values())
    # Two runs of llama-quantize can lead back to our types, with other values.
    was_moved = _FILE_TYPE in spans and spans[_FILE_TYPE].start > spans[seal.KEY].start
    is_requantized = has_other_types or was_moved
    # Nothing else guards the number of parts, and a T5 would run without its last tensor.
    num_missing = len(copied.weights) - sum(len(each.weights) for each in found)
    if num_missing > 0 and not is_requantized:
        raise file.error(f"the file is damaged: it lacks {num_missing} of its tensors; {GET_AGAIN}")

    parts = []
    for each in found:
        # A tool that writes only a header leaves our table, now out of date, behind the tensors.
        rest_bytes = each.file.size - each.tensors_end
        if each.last_name and rest_bytes not in (0, checksum_table_bytes(len(each.weights))):
            raise each.file.error("the file is truncated or damaged: it does not end with a tensor")
        sealed = {
            name: checksums[label]
            for name, label in each.labels.items()
            if label in checksums and (not is_requantized or len(each.weights[name].shape) == 1)
        }
        parts.append(Part(each.file, each.offsets, sealed))
    return parts, not is_requantized


def _is_rewritten(values: metadata.Metadata, tensors_end: int, file: MappedFile) -> bool:
    """Returns whether another program rewrote a file in llama.cpp's layout that has no seal.

    If they have the size that ours had, as bf16 does after f16, only the keys that now follow our
    last one show it.
    """
    if values.get(_TENSORS_END) != tensors_end:
        return True
    return tensors_end == file.size and list(values)[-1] != _TENSORS_END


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
