"""Meta's `.ggml`, followed by a trailer that holds what that container loses.

A string is an i32 length and UTF-8. A tensor is an i32 rank, an i32 type, i64 dimensions innermost
first, and data. Types have the ids that ggml gave them in 2023. A file has six parts:

1. The bytes `lmgg`.
2. The hparams, then the layer config. Each is an i64 count, and then for each key a string and 8
   untyped bytes: an i64, an f64, or a string of under 8 bytes.
3. The vocabulary: an i64 count and, unless that is 0, one string of the pieces joined by NUL (with
   a space for `▁`), an I8 tensor of their lengths and an f32 tensor of scores.
4. An i64 count of tensors, their i64 size in f32, and each one's name and tensor. A bias has the
   shape `(1, n)` unless its name contains `adaptor`. A tied table is stored under each of its
   names, with an embedding's scale baked in.
5. The target vocabulary, as in 3.
6. Our trailer, which Meta's runtime never reaches: the bytes `UNITYEXT`, an i64 count, that many
   keys in GGUF's encoding, and the checksums.

Files from Meta's converter end after part 5, or after part 4 if they are from before January 2024.
One of ours that was cut exactly there passes for such a file, which has no checksums.

The trailer repeats no value from part 2, so every runtime sees the same config. It holds the
remaining keys, the strings that are too long for part 2, and the SentencePiece model as an array of
bytes. `unity.types.hparams` and `unity.types.layer_config` give the types that part 2 lacks, with a
`struct` code for each value: `?`, `q`, `d` or `s`.

Part 3 cuts a piece at 127 bytes, and cannot tell a space from `▁`. If that changes a piece, or if
one has a NUL or is not UTF-8, the trailer has `unity.vocabulary.pieces` and `.lengths` as GGUF
does, and those count.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unity_ggml.formats import meta_files, metadata, pieces
from unity_ggml.formats.binary import MAX_TOKENS, Cursor, MappedFile
from unity_ggml.formats.layer import Config, Role, Value, join
from unity_ggml.formats.model import Model
from unity_ggml.formats.protocol import TO
from unity_ggml.formats.speech import VOCODER, without_vocoder
from unity_ggml.formats.storage import Container, Layout, ModelFile, Part, checksum_table_bytes
from unity_ggml.formats.tensor import Shape, Tensor, TensorType
from unity_ggml.formats.vocabulary import Vocabulary

MAGIC = b"lmgg"
TRAILER_MAGIC = b"UNITYEXT"

# ggml's ids of 2023. Today 16 and 18 mean IQ2_XXS and IQ3_XXS.
_TYPE_IDS = {t: t.value for t in TensorType if t.value < 16} | {
    TensorType.I8: 16,
    TensorType.I32: 18,
}
_TYPES = {type_id: tensor_type for tensor_type, type_id in _TYPE_IDS.items()}
_VALUE_CODES: dict[type, str] = {bool: "?", int: "q", float: "d", str: "s"}
_MAX_PIECE_BYTES = 127  # Meta's list gives a length in a signed byte.


def refusal(model: Model) -> str | None:
    """Returns why Meta's format cannot hold the model, or None if it can."""
    if list(model.root.children) == [VOCODER]:
        return "Meta's format has no vocoder"
    if TO in model.protocol.source:
        return "Meta's runtime puts no target language in a source"
    lacking = {
        "ShawRelativePositionSDPA": "Shaw relative",
        "LearnedPositionEncoder": "learned",
        "AlibiAttention": "ALiBi",
        "RelativePositionBias": "bucketed relative",
    }
    found = [lacking[layer.kind] for layer in model.layers.values() if layer.kind in lacking]
    return f"Meta's format has no {found[0]} positions" if found else None


def objection(role: Role, tensor_type: TensorType) -> str | None:
    """Returns why a tensor of this role cannot have this type, or None if it can."""
    # Meta's runtime handles quantized data only as the weight of a matrix product.
    if tensor_type.is_quantized and role not in (Role.MATRIX, Role.FEATURE_PROJECTION):
        return f"Meta's runtime cannot read a quantized {role.value}"
    return None if tensor_type in _TYPE_IDS else f"Meta's format has no {tensor_type}"


def _embedding_scales(model: Model) -> dict[str, float]:
    """Returns each embedding's scale, which Meta's runtime expects to be baked into the table."""
    scales = {}
    for name, layer in model.layers.items():
        scale = layer.config.get("scale")
        if "embed" in layer.children and isinstance(scale, float):
            scales[join(name, "embed.weight")] = scale
    return scales


def arrange(model: Model) -> Model:
    """Returns the model with a copy of each tied table, scaled embeddings and no vocoder."""
    model = without_vocoder(model)  # Meta's runtime would not open the file.
    scales = _embedding_scales(model)
    tensors = {name: model.tensor(name).with_scale(scales.get(name, 1.0)) for name in model.specs}
    return replace(model, tensors=tensors)


def layout(model: Model) -> Layout:
    trailer: dict[str, Value | bytes] = {**metadata.describe(model)}
    items: list[bytes | Tensor] = [MAGIC]
    for section, config in ("hparams", model.hparams), ("layer_config", model.root.flat_config()):
        short = {key: value for key, value in config.items() if _fits_eight_bytes(value)}
        items.append(_pack_config(short))
        trailer[f"unity.types.{section}"] = "".join(_VALUE_CODES[type(v)] for v in short.values())
        trailer |= metadata.prefixed(section, {k: v for k, v in config.items() if k not in short})
    lists = {}
    for field in metadata.VOCABULARIES:
        lists[field], blobs = _pack_vocabulary(getattr(model, field))
        trailer |= {f"unity.{field}.{name}": data for name, data in blobs.items()}

    if model.probes:
        trailer[metadata.PROBES] = model.probes

    # Meta's runtime sizes its arena from this total. It counts f32, and a counter as an int64.
    arena_bytes = sum(t.size * (8 if t.type.is_integer else 4) for t in model.tensors.values())
    items += [lists["vocabulary"], struct.pack("<qq", len(model.tensors), arena_bytes)]
    for name, tensor in model.tensors.items():
        is_row = name.endswith(".bias") and len(tensor.shape) == 1 and "adaptor" not in name
        shape = (1, *tensor.shape) if is_row else tensor.shape
        items += [_pack_string(name.encode()) + _pack_tensor_header(shape, tensor.type), tensor]
    items.append(lists["target_vocabulary"])
    return [*items, TRAILER_MAGIC, struct.pack("<q", len(trailer)), metadata.pack_values(trailer)]


def _fits_eight_bytes(value: Value) -> bool:
    return not isinstance(value, str) or (len(value) < 8 and value.isascii())


def _pack_string(data: bytes) -> bytes:
    return struct.pack("<i", len(data)) + data


def _pack_config(config: Config) -> bytes:
    def pack(value: Value) -> bytes:
        if isinstance(value, str):
            return struct.pack("8s", value.encode())
        return struct.pack("<d" if isinstance(value, float) else "<q", value)

    entries = (_pack_string(key.encode()) + pack(value) for key, value in config.items())
    return struct.pack("<q", len(config)) + b"".join(entries)


def _pack_tensor_header(shape: Shape, tensor_type: TensorType) -> bytes:
    return struct.pack(f"<ii{len(shape)}q", len(shape), _TYPE_IDS[tensor_type], *shape[::-1])


def _spelled(own: Sequence[str]) -> list[bytes]:
    """Returns each piece's bytes, with a space for `▁`."""
    listed = pieces.to_bytes("\0".join(own).replace("▁", " ")).split(b"\0")
    if len(listed) == len(own):  # No piece has a NUL, so the quick way was right.
        return listed
    return [pieces.to_bytes(piece.replace("▁", " ")) for piece in own]


def _shortened(piece: bytes) -> bytes:
    """Returns as much of a piece as fits Meta's list."""
    if len(piece) <= _MAX_PIECE_BYTES:
        return piece
    return piece[:_MAX_PIECE_BYTES].decode(errors="ignore").encode()


def _pack_vocabulary(vocabulary: Vocabulary | None) -> tuple[bytes, dict[str, bytes]]:
    """Returns Meta's list, and the trailer's blobs. Those have any pieces that the list changes."""
    if vocabulary is None:
        return struct.pack("<q", 0), {}
    listed, text = _spelled(vocabulary.pieces), "".join(vocabulary.pieces)
    if is_cut := max(map(len, listed), default=0) > _MAX_PIECE_BYTES:
        listed = list(map(_shortened, listed))
    packed = b"".join([
        struct.pack("<q", len(listed)),
        _pack_string(b"\0".join(listed)),
        _pack_tensor_header((len(listed),), TensorType.I8),
        bytes(map(len, listed)),
        _pack_tensor_header((len(listed),), TensorType.F32),
        vocabulary.scores.tobytes(),
    ])  # fmt: skip
    is_changed = is_cut or " " in text or not pieces.is_text(text)
    return packed, (pieces.pack(vocabulary.pieces) if is_changed else {}) | vocabulary.blobs


def read(file: MappedFile) -> ModelFile:
    cursor = Cursor(file, len(MAGIC))
    raw = {section: _read_config(cursor, section) for section in ("hparams", "layer_config")}
    vocabulary = _read_vocabulary(cursor)
    num_tensors = cursor.count("the list of tensors", 20)
    cursor.number("q", "the size of the tensors")
    tensors, offsets = {}, {}
    for _ in range(num_tensors):
        name = cursor.name("i", "a tensor's name")
        if name in tensors:
            raise file.error(f"the file is damaged: it has {name} twice")
        tensors[name] = _read_tensor(cursor, name)
        offsets[name] = cursor.offset - tensors[name].nbytes
    # Files from before January 2024 end without a target vocabulary.
    target_vocabulary = _read_vocabulary(cursor) if cursor.remaining else None

    values: metadata.Metadata = _read_trailer(cursor, num_tensors) if cursor.remaining else {}
    version = values.get("unity.format_version")
    hparams, layer_config = (_typed(file, raw[section], values, section) for section in raw)
    if version is None:
        values = meta_files.infer_metadata(hparams, layer_config)
    vocabularies = {
        field: _with_own_pieces(file, found, metadata.section(values, field))
        for field, found in zip(metadata.VOCABULARIES, (vocabulary, target_vocabulary), strict=True)
        if found
    }
    model = metadata.restore(file, values, hparams, layer_config, tensors, vocabularies)
    scales = _embedding_scales(model)
    for name, scale in scales.items():
        if not 0 < scale < 1e30:
            raise file.error(f"the file is damaged: {name} has a scale of {scale}")
    tensors = {name: replace(t, scale=scales.get(name, 1.0)) for name, t in model.tensors.items()}
    model = replace(model, tensors=tensors)
    if version is None:
        model = replace(model, ties=meta_files.infer_ties(model))
    return ModelFile([Part(file, offsets)], GGML, model, version)


def _read_config(cursor: Cursor, what: str) -> dict[str, bytes]:
    count = cursor.count(f"the {what}", 13)
    return {cursor.name("i", f"a key of the {what}"): cursor.take(8, what) for _ in range(count)}


def _typed(
    file: MappedFile, raw: dict[str, bytes], values: metadata.Metadata, section: str
) -> dict[str, Value]:
    """Returns the values of one of Meta's sections, which stores them as untyped bytes."""
    if not values:
        codes = "".join(meta_files.infer_type(key, data) for key, data in raw.items())
    else:
        codes = str(values.get(f"unity.types.{section}"))
    if len(codes) != len(raw) or not set(codes) <= set(_VALUE_CODES.values()):
        raise file.error(f"the file is damaged: the trailer does not describe its {section}")
    config: dict[str, Value] = {}
    for (key, data), code in zip(raw.items(), codes, strict=True):
        if code == "s":
            config[key] = data.rstrip(b"\0").decode(errors="replace")
        else:
            config[key] = struct.unpack_from(f"<{code}", data)[0]
    return config | metadata.section(values, section)


def _read_tensor(cursor: Cursor, name: str) -> Tensor:
    rank, type_id = cursor.number("i", name), cursor.number("i", name)
    if not 1 <= rank <= 4:
        raise cursor.file.error(f"the file is damaged: {name} has {rank} dimensions")
    if type_id not in _TYPES:
        raise cursor.file.error(f"{name} has the unsupported ggml type {type_id}")
    shape = tuple(cursor.number("q", name) for _ in range(rank))[::-1]
    tensor = cursor.file.tensor(name, shape, _TYPES[type_id], cursor.offset)
    cursor.offset += tensor.nbytes
    return tensor


def _read_vocabulary(cursor: Cursor) -> Vocabulary | None:
    what = "the vocabulary"
    size = cursor.count(what, 5, MAX_TOKENS)
    if size == 0:
        return None
    joined = cursor.take(cursor.number("i", what), what)
    lengths, scores = _read_tensor(cursor, what), _read_tensor(cursor, what)
    if not lengths.nbytes == scores.size == size:
        raise cursor.file.error(f"the file is damaged: {what} does not have {size:,} entries")
    # The NULs between the pieces serve even where Meta's converter let a length overflow.
    if joined.count(0) == size - 1:
        listed = pieces.from_bytes(joined).replace(" ", "▁").split("\0")
    else:
        own_lengths = lengths.read(0, lengths.num_rows).tobytes()
        listed = [each.replace(" ", "▁") for each in pieces.cut(cursor.file, joined, own_lengths)]
    return Vocabulary(tuple(listed), np.array(scores.numpy()).reshape(size))


def _with_own_pieces(file: MappedFile, listed: Vocabulary, stored: metadata.Metadata) -> Vocabulary:
    """Returns the vocabulary with the trailer's pieces, if it has any."""
    if not isinstance(stored.get("pieces"), bytes):
        return listed
    own = pieces.unpack(file, stored["pieces"], stored.get("lengths"))
    if len(own) != len(listed.pieces):
        raise file.error("the file is damaged: its two lists of tokens differ in length")
    return replace(listed, pieces=own)


def _read_trailer(cursor: Cursor, num_tensors: int) -> metadata.Metadata:
    if cursor.take(len(TRAILER_MAGIC), "the trailer") != TRAILER_MAGIC:
        raise cursor.file.error("the file is damaged: unknown data follows its tensors")
    values = metadata.read_values(cursor, cursor.count("the trailer", 13))
    metadata.check_version(cursor.file, values)
    cursor.take(checksum_table_bytes(num_tensors), "the table of checksums")
    if cursor.remaining:
        raise cursor.file.error("the file is damaged: unknown data follows its checksums")
    return values


GGML = Container(".ggml", MAGIC, read, arrange, layout, refusal, objection)
