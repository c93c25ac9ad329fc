"""Reads a GGUF, whether we wrote it, or another program wrote or copied it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import GET_AGAIN, UnityError
from unity_ggml.formats import binary, metadata, seal
from unity_ggml.formats.binary import Cursor, MappedFile, describe_impostor
from unity_ggml.formats.gguf_layout import (
    CHECKSUMS,
    FILE_TYPE,
    MAGIC,
    SPLIT_ID,
    TENSORS_END,
    VERSION_KEY,
    aligned,
    arrange,
    dialect_of_header,
    layout,
    part_suffix,
    refusal,
)
from unity_ggml.formats.seal import Seal
from unity_ggml.formats.storage import (
    IF_EDITED,
    Container,
    ModelFile,
    Part,
    checksum_table_bytes,
)
from unity_ggml.formats.tensor import Shape, Tensor, TensorType

_ABOUT_WEIGHTS = (
    *(VERSION_KEY, metadata.PROBES, "unity.recipe"),
    *("unity.rounded_to.", "unity.calibrated.", "unity.tuned_distance."),
)
_TYPES = {tensor_type.value: tensor_type for tensor_type in TensorType}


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
        split_id = each.values.get(SPLIT_ID, values.get(SPLIT_ID) if copied else None)
        if (each.values.get("split.no"), split_id) != (index, values.get(SPLIT_ID)):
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
    model, our_names = dialect_of_header(values).restore(file, values, tensors)
    parts = [part.renamed(our_names) for part in parts]
    return ModelFile(parts, GGUF, model, values.get(VERSION_KEY))


def _byte_tensors(found: Sequence[_Contents]) -> dict[str, bytes]:
    """We put them in the first part, but another program's splitter may not."""
    return {name: data for each in found for name, data in each.byte_tensors.items()}


def _later_paths(first: _Contents) -> Iterator[Path]:
    count, file = first.values.get("split.count", 1), first.file
    if not isinstance(count, int) or count <= 1:
        return
    stem = file.path.name.removesuffix(part_suffix(0, count))
    if stem == file.path.name:
        raise _not_the_first_part(file, count)
    for index in range(1, count):
        path = file.path.with_name(stem + part_suffix(index, count))
        if not path.exists():
            raise UnityError(
                f"{path}: No such file. It is part {index + 1} of {count}, so"
                " download it again, into the folder of the first part"
            )
        yield path


def _not_the_first_part(file: MappedFile, count: int) -> UnityError:
    return file.error(
        f"this is one of {count} parts; open the first, whose name must end in"
        f" {part_suffix(0, count)}"
    )


def _read_part(file: MappedFile, earlier: Sequence[_Contents]) -> _Contents:
    cursor = Cursor(file)
    if cursor.take(4, "the header") != MAGIC:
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
    is_ours = dialect_of_header(values).is_ours
    if not earlier:
        if values.get("split.no") and isinstance(count := values.get("split.count"), int):
            raise _not_the_first_part(file, count)
        if is_ours or VERSION_KEY in values:
            metadata.check_version(file, values)
    entries = [_read_entry(cursor) for _ in range(num_tensors)]

    long_names = metadata.section(values, "tensor_names")
    start = position = aligned(cursor.offset)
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
        position += aligned(tensor.nbytes)
    part.tensors_end = position
    return part


def _ends_with_checksums(part: _Contents, first_values: metadata.Metadata) -> bool:
    """Returns False if another program wrote the part. Raises if it ends as neither's would."""
    file, end, has_checksums = part.file, part.tensors_end, True
    table_bytes = checksum_table_bytes(len(part.weights))
    if dialect_of_header(first_values).is_ours:
        table = part.byte_tensors[part.last_name] if part.last_name.startswith(CHECKSUMS) else b""
        ends_right = end == file.size and len(table) == table_bytes
    elif VERSION_KEY in part.values and not _is_rewritten(part.values, end, file):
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
    was_moved = FILE_TYPE in spans and spans[FILE_TYPE].start > spans[seal.KEY].start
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
    if values.get(TENSORS_END) != tensors_end:
        return True
    return tensors_end == file.size and list(values)[-1] != TENSORS_END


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
    magic=MAGIC,
    read=read,
    arrange=arrange,
    layout=layout,
    refusal=refusal,
    objection=lambda role, tensor_type: None,
)
