"""whisper.cpp's `.bin`. Its sizes, text tokens and tensors imply the rest of the model.

After the same four bytes as `.ggml`, it has:

1. Eleven i32: the vocabulary's size; the encoder's positions, width, heads and layers; the same
   four of the decoder; the mel bins; and ggml's file type.
2. The mel filters: i32 bins and 201, then f32 weights. We refuse filters that are not Whisper's.
3. An i32 count, then each text token as a u32 length and its bytes. Their ids are the ranks of
   their merges. The vocabulary's size, 51864, 51865 or 51866, implies the special tokens.
4. Tensors as in `legacy_file.py`, under OpenAI's names. A convolution's bias is `(n, 1)`.

Every matrix and the embedding have the one type. Convolutions are f16, or f32 in an f32 file, and
the rest is f32. On a CPU, whisper.cpp 1.8 loads an f32 file but aborts when it runs it.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import bin_files
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.bin_files import MAGIC
from unity_ggml.formats.binary import Cursor, MappedFile
from unity_ggml.formats.byte_spelling import unspell
from unity_ggml.formats.gguf_layout import arrange
from unity_ggml.formats.layer import Config, Role
from unity_ggml.formats.metadata import with_notes
from unity_ggml.formats.model import Model
from unity_ggml.formats.protocol import Protocol
from unity_ggml.formats.storage import Container, Layout, ModelFile, Part
from unity_ggml.formats.tensor import Floats, Tensor, TensorType
from unity_ggml.formats.whisper_facts import openai_name
from unity_ggml.formats.whisper_vocabulary import from_ranks, special_pieces

NEEDS_EVERY_TOKEN = "whisper.cpp has fixed ids for its special tokens, so it needs all the others"

_FIELDS = (
    "vocab_size",
    *("max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
)
_HEADER = struct.Struct(f"<{len(_FIELDS)}i3i")  # The file type and the filters' shape come last.
_ENGLISH_SIZE = 51864
_NUM_TEXT_TOKENS = {_ENGLISH_SIZE: 50256, 51865: 50257, 51866: 50257}  # By the vocabulary's size.
_OUTPUT = "final_proj.weight"
_NUM_FREQUENCIES = 201
_MAX_TOKEN_BYTES = 128  # GPT-2's longest, and the most that whisper.cpp's quantizer has room for.
_WINDOW_POSITIONS = 1500
_FILTER_TOLERANCE = 1e-6  # The largest weight is 0.04, and libraries differ by 1e-8.


def is_whisper(model: Model) -> bool:
    return model.architecture == whisper.NAME


def is_whisper_file(head: bytes) -> bool:
    """Tells a file that starts with `head` from `.ggml` and MPT's `.bin`, which have its magic."""
    # Only this header has the width twice. Bytes 8 to 11 are zero in a `.ggml`.
    return head.startswith(MAGIC) and any(head[8:12]) and head[12:16] == head[28:32] != b""


def mel_filters(num_bins: int) -> Floats:
    """Returns Slaney's triangles of equal area, over the frequencies of a frame at 16 kHz."""
    # His scale is linear up to 1 kHz, which is 15, and logarithmic above.
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), num_bins + 2)
    edges = np.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, 8000, _NUM_FREQUENCIES)
    heights = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    filters: Floats = (np.maximum(heights, 0) * 2 / (high - low)).astype("<f4")
    return filters


def _implied_config(settings: Config) -> whisper.WhisperConfig:
    config = from_settings(whisper.WhisperConfig(), {key: settings[key] for key in _FIELDS})
    return replace(config, encoder_ffn_dim=4 * config.d_model, decoder_ffn_dim=4 * config.d_model)


def _implied_protocol(config: whisper.WhisperConfig, pieces: Sequence[str]) -> Protocol:
    """Returns the protocol that a reader works out. Only the text tokens of `pieces` count."""
    count = _NUM_TEXT_TOKENS[config.vocab_size]
    pieces = [*pieces[:count], *special_pieces(config.vocab_size - count)]
    return whisper.protocol_for(config, pieces, is_multilingual=config.vocab_size > _ENGLISH_SIZE)


def refusal(model: Model) -> str | None:
    """Returns why whisper.cpp could not run the model, or None if it could."""
    config = _implied_config(model.hparams)
    implied = whisper.declare(config)
    for key, value in implied.hparams.items():
        if model.hparams[key] != value:
            return f"whisper.cpp needs {key} = {value!r}, but this model has {model.hparams[key]!r}"
    if model.root != implied.root or not model.vocabulary:
        return "whisper.cpp runs only whole models"
    if model.ties != implied.ties:
        return "whisper.cpp has no output projection other than the embedding"
    pieces = model.vocabulary.pieces
    if model.vocabulary.trimming:
        return f"{NEEDS_EVERY_TOKEN}, but this vocabulary is trimmed"
    if config.vocab_size not in _NUM_TEXT_TOKENS or not _same_special_ids(
        model.protocol, _implied_protocol(config, pieces)
    ):
        return (
            "whisper.cpp takes the ids of the special tokens from the vocabulary's size, and in"
            f" this one of {config.vocab_size} they are elsewhere, as when tokens were added"
        )
    if max(map(len, pieces)) > _MAX_TOKEN_BYTES:
        return f"whisper.cpp has no room for a token of over {_MAX_TOKEN_BYTES} bytes"
    return None


def _same_special_ids(own: Protocol, implied: Protocol) -> bool:
    return (own.target, own.ends, own.markers) == (implied.target, implied.ends, implied.markers)


def as_stored(model: Model) -> Model:
    """Returns the model with what a reader works out, in place of what the file leaves out."""
    assert model.vocabulary
    config, pieces = _implied_config(model.hparams), model.vocabulary.pieces
    tokens = list(map(unspell, pieces[: _NUM_TEXT_TOKENS[config.vocab_size]]))
    vocabulary = from_ranks(tokens, config.vocab_size)
    protocol = _implied_protocol(config, pieces)
    return replace(model, vocabulary=vocabulary, protocol=protocol, generation={})


def warnings(model: Model) -> list[str]:
    assert model.vocabulary
    config = _implied_config(model.hparams)
    own, implied = model.protocol, _implied_protocol(config, model.vocabulary.pieces)
    generation, found = dict(model.generation), []
    if own.default_language and len(implied.languages) > 1:
        found.append(
            f"the model's default language is not stored; run whisper.cpp with"
            f" -l {own.default_language}, and unity-ggml with --from {own.default_language}"
        )
    if target := generation.pop("tgt_lang", None):
        found.append(
            "that the model translates by default is not stored; run whisper.cpp with"
            f" --translate, and unity-ggml with --to {target}"
        )
    if generation:
        found.append(f"the model's settings are not stored: {', '.join(generation)}")
    differences = {
        "languages": (own.languages, own.directions) != (implied.languages, implied.directions),
        "suppressed tokens": _bans(own) != _bans(implied),
        "alignment heads": own.alignment_heads != implied.alignment_heads,
    }
    if differing := [name for name, differs in differences.items() if differs]:
        found.append(f"the model's own {' and '.join(differing)} give way to Whisper's usual ones")
    if config.max_source_positions != _WINDOW_POSITIONS:
        found.append(
            f"the model hears {config.max_source_positions / 50:g} s at a time, but whisper.cpp"
            " goes through a recording in steps of 30 s"
        )
    if model.tensor(_OUTPUT).type is TensorType.F32:
        found.append("on a CPU, whisper.cpp 1.8 aborts on any f32 file; f16 runs in every version")
    return found


def _bans(protocol: Protocol) -> tuple[set[int], set[int]]:
    return set(protocol.never_written), set(protocol.never_first)


def objection(role: Role, tensor_type: TensorType) -> str | None:
    return None if tensor_type in bin_files.FILE_TYPES else f"whisper.cpp has no {tensor_type}"


def type_beside(role: Role, matrices: TensorType) -> TensorType:
    if role in (Role.MATRIX, Role.EMBEDDING):
        return matrices
    is_halved = role is Role.CONVOLUTION and matrices is not TensorType.F32
    return TensorType.F16 if is_halved else TensorType.F32


def layout(model: Model) -> Layout:
    assert model.vocabulary
    config = _implied_config(model.hparams)
    filters = mel_filters(config.num_mel_bins)
    sizes = (model.hparams[key] for key in _FIELDS)
    header = _HEADER.pack(*sizes, bin_files.file_type(model.tensor(_OUTPUT).type), *filters.shape)
    count = _NUM_TEXT_TOKENS[config.vocab_size]
    tokens = map(unspell, model.vocabulary.pieces[:count])
    items: list[bytes | Tensor] = [
        MAGIC + header + filters.tobytes(),
        struct.pack("<i", count) + b"".join(struct.pack("<I", len(each)) + each for each in tokens),
    ]
    for name, tensor in model.tensors.items():
        layer, _, key = name.rpartition(".")
        is_column = key == "bias" and model.layers[layer].kind == "Conv1d"
        shape = (*tensor.shape, 1) if is_column else tensor.shape
        items += [bin_files.tensor_header(openai_name(name), tensor.type, shape), tensor]
    return items


def read(file: MappedFile) -> ModelFile:
    cursor = Cursor(file, len(MAGIC))
    *sizes, file_type, rows, columns = _HEADER.unpack(cursor.take(_HEADER.size, "the header"))
    bin_files.check_file_type(file, file_type)
    try:
        config = _implied_config(dict(zip(_FIELDS, sizes, strict=True)))
        model = whisper.declare(config)
    except UnityError as error:
        raise file.error(f"the file is damaged: {error}") from None
    if (rows, columns) != (config.num_mel_bins, _NUM_FREQUENCIES):
        raise file.error(f"the file is damaged: it claims {rows} by {columns} mel filters")
    filters = np.frombuffer(cursor.take(4 * rows * columns, "the mel filters"), "<f4")
    if not np.allclose(filters, mel_filters(rows).ravel(), rtol=0, atol=_FILTER_TOLERANCE):
        raise file.error("the file is damaged or not supported: its mel filters are not Whisper's")
    tokens = _read_text_tokens(cursor, config.vocab_size)
    stored, offsets = bin_files.read_tensors(cursor)

    ours = {openai_name(name): name for name in model.specs if name not in model.ties}
    # The tensors go in their declared order, and any unknown ones follow under their own names.
    tensors = {ours.get(name, name): stored[name] for name in (*ours, *stored) if name in stored}
    vocabulary = from_ranks(tokens, config.vocab_size)
    model = replace(
        model,
        tensors=with_notes(tensors, {}),
        vocabulary=vocabulary,
        protocol=_implied_protocol(config, vocabulary.pieces),
    )
    part = Part(file, {ours.get(name, name): offset for name, offset in offsets.items()})
    return ModelFile([part], WHISPER_CPP, model, format_version=None)


def _read_text_tokens(cursor: Cursor, vocab_size: int) -> list[bytes]:
    if vocab_size not in _NUM_TEXT_TOKENS:
        raise cursor.file.error(
            f"the file is damaged or not supported: with {vocab_size} tokens, it does not say which"
            " are the special ones; convert its source to .gguf"
        )
    count = cursor.number("I", "the tokens")
    if not _NUM_TEXT_TOKENS[vocab_size] <= count <= vocab_size:
        raise cursor.file.error(f"the file is damaged: it claims {count} tokens")
    tokens = []
    for _ in range(count):
        nbytes = cursor.number("I", "a token")
        if nbytes > _MAX_TOKEN_BYTES:
            raise cursor.file.error(f"the file is damaged: a token claims {nbytes} bytes")
        tokens.append(cursor.take(nbytes, "a token"))
    # A file that came from transformers' folder also has the special tokens of its `vocab.json`.
    return tokens[: _NUM_TEXT_TOKENS[vocab_size]]


WHISPER_CPP = Container(
    ".bin",
    MAGIC,
    read,
    arrange,
    layout,
    refusal,
    objection,
    has_checksums=False,
    type_beside=type_beside,
    warnings=warnings,
)
