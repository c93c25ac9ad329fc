"""The file of ggml's MPT example. It has no merges, no checksums and no room for more.

After the same four bytes as `.ggml`, it has:

1. i32 `d_model`, `max_seq_len`, `n_heads`, `n_layers` and `n_vocab`; f32 `alibi_bias_max` and
   `clip_qkv`; the i32 file type.
2. A string for each token, with each byte written as that code point. The last repeats as padding.
3. Tensors under transformers' names, sorted: i32 rank, name length and type, i32 dimensions
   innermost first, the name, the data. Every matrix has the same type.

Our files equal the example's byte for byte, except that a build of it that fuses multiply-adds
rounds a rare tie in q4_0 the other way.
"""

from __future__ import annotations

import struct
from functools import partial

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import bin_files, mpt_names
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.bin_files import MAGIC
from unity_ggml.formats.binary import MAX_TOKENS, Cursor, MappedFile
from unity_ggml.formats.byte_spelling import from_code_points, spell, unspell
from unity_ggml.formats.gguf_dialect import restore_declared
from unity_ggml.formats.gguf_layout import arrange
from unity_ggml.formats.layer import Role
from unity_ggml.formats.model import Model
from unity_ggml.formats.storage import Container, Layout, ModelFile, Part
from unity_ggml.formats.tensor import Tensor, TensorType
from unity_ggml.formats.vocabulary import TokenType, Vocabulary

_HEADER = struct.Struct("<5i2fi")
_FIELDS = (
    "d_model",
    "max_seq_len",
    "n_heads",
    "n_layers",
    "vocab_size",
    "alibi_bias_max",
    "clip_qkv",
)
_FIXED = {"no_bias": True, "expansion_ratio": 4, "layer_norm_epsilon": 1e-5}
_stored_name = partial(mpt_names.stored_name, is_legacy=True)


def is_legacy(head: bytes) -> bool:
    """Returns whether a file that starts with `head` is a legacy one, and not Meta's `.ggml`."""
    # Both have the same magic. Bytes 8 to 11 hold `max_seq_len` here, and are zero in Meta's file.
    return head.startswith(MAGIC) and len(head) >= 12 and any(head[8:12])


def refusal(model: Model) -> str | None:
    """Returns why the legacy format cannot hold the model, or None if it can."""
    if model.architecture != mpt.NAME:
        return "the legacy format holds only MPT and Whisper"
    if model.generation:
        return "the legacy format cannot hold the generation config"
    for key, value in _FIXED.items():
        if model.hparams[key] != value:
            return f"the legacy format cannot hold {key} = {model.hparams[key]}"
    return mpt_names.refusal(model) if model.ties else "the legacy format has no untied output"


def objection(role: Role, tensor_type: TensorType) -> str | None:
    is_known = (
        tensor_type.value <= TensorType.Q6_K.value
    )  # The later types came after its programs.
    return None if is_known else f"the legacy format has no {tensor_type}"


def layout(model: Model) -> Layout:
    vocabulary = model.vocabulary
    assert vocabulary
    types = {tensor.type for tensor in model.tensors.values() if len(tensor.shape) == 2}
    vectors = [tensor for tensor in model.tensors.values() if len(tensor.shape) == 1]
    if len(types) > 1 or any(vector.type is not TensorType.F32 for vector in vectors):
        raise UnityError(
            "the legacy format has one type for every matrix, and f32 norms, but these would be"
            f" {' and '.join(sorted(map(str, types)))}; use a plain type that fits, or .gguf"
        )
    (matrices,) = types
    items: list[bytes | Tensor] = [
        MAGIC,
        _HEADER.pack(*(model.hparams[key] for key in _FIELDS), bin_files.file_type(matrices)),
    ]
    token, tokens = b"", []
    for piece, kind in zip(vocabulary.pieces, vocabulary.token_types, strict=True):
        if kind != TokenType.PADDING:  # Padding repeats the last token.
            token = unspell(piece).decode("latin-1").encode()
        tokens.append(struct.pack("<i", len(token)) + token)
    items.append(b"".join(tokens))
    stored = {_stored_name(model, name): t for name, t in model.tensors.items()}
    for name, tensor in sorted(stored.items()):
        items += [bin_files.tensor_header(name, tensor.type, tensor.shape), tensor]
    return items


def read(file: MappedFile) -> ModelFile:
    cursor = Cursor(file, len(MAGIC))
    *numbers, file_type = _HEADER.unpack(cursor.take(_HEADER.size, "the header"))
    bin_files.check_file_type(file, file_type)
    settings = dict(zip(_FIELDS, numbers, strict=True))
    vocabulary = _read_vocabulary(cursor, settings["vocab_size"])
    tensors, offsets = bin_files.read_tensors(cursor)
    declare = partial(mpt_names.declared, settings, tensors, vocabulary)
    model, ours = restore_declared(file, {}, tensors, declare, _stored_name)
    part = Part(file, {ours.get(name, name): offset for name, offset in offsets.items()})
    return ModelFile([part], LEGACY, model, format_version=None)


def _read_vocabulary(cursor: Cursor, size: int) -> Vocabulary:
    if not 0 < size <= MAX_TOKENS:
        raise cursor.file.error(f"the file is damaged: it claims {size} tokens")
    pieces, types, previous = [], bytearray(), ""
    for index in range(size):
        token = cursor.name("i", "a token")
        if token == previous:  # Padding repeats the last token.
            pieces.append(f"[PAD{index}]")
            types.append(TokenType.PADDING)
        else:
            is_control = token.startswith("<|") and token.endswith("|>")
            pieces.append(spell(from_code_points(token)))
            types.append(TokenType.CONTROL if is_control else TokenType.NORMAL)
        previous = token
    scores = Vocabulary.rank_scores(size)
    return Vocabulary(tuple(pieces), scores, token_types=bytes(types))


LEGACY = Container(".bin", MAGIC, read, arrange, layout, refusal, objection, has_checksums=False)
