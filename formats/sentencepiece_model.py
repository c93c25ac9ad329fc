"""SentencePiece's serialized models, and the parts of a unigram one that llama.cpp stores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.pieces import is_text
from unity_ggml.formats.vocabulary import TokenType

ModelProto = Any
"""SentencePiece's class for a model. Its module is slow to import, so that is left until use."""

BYTE_PIECES = frozenset(f"<0x{byte:02X}>" for byte in range(256))
_PLACEHOLDER_START = "<piece "
# SentencePiece 0.2.1 has room for 1,024 pieces that start one another, and later ones limit sizes.
_MAX_PIECE_CHARACTERS = 1000


def parse_model(data: bytes = b"") -> ModelProto:
    model_class = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    try:
        return model_class.FromString(data)
    except import_module("google.protobuf.message").DecodeError:
        raise UnityError("the file is damaged: its SentencePiece model cannot be read") from None


def placeholder(token: int) -> str:
    """Returns a name for a token whose text only the vocabulary has.

    No text is cut into it, because a text's spaces have become `▁` by then.
    """
    return f"{_PLACEHOLDER_START}{token}>"


def has_placeholders(serialized: bytes) -> bool:
    return _PLACEHOLDER_START.encode() in serialized


def can_hold(piece: str) -> bool:
    """Returns whether a SentencePiece model can have this piece under its own name."""
    is_usual = 0 < len(piece) <= _MAX_PIECE_CHARACTERS and " " not in piece
    return is_usual and is_text(piece)


def has_byte_fallback(pieces: Iterable[str]) -> bool:
    """Returns whether a character that has no piece is spelled in bytes.

    The pieces tell, because transformers saves them and turns the option off.
    """
    return set(pieces) >= BYTE_PIECES


def add_pieces(
    model: ModelProto, pieces: Sequence[str], scores: Iterable[float], types: Sequence[int]
) -> None:
    """Fills an empty model. Of equal normal pieces, a text gets the last, as in `tokenizers`."""
    ids: dict[str, int] = {}
    for index, piece in enumerate(pieces):
        if types[ids.setdefault(piece, index)] == types[index] == TokenType.NORMAL:
            ids[piece] = index
    model.trainer_spec.byte_fallback = has_bytes = has_byte_fallback(pieces)
    for index, (piece, score, kind) in enumerate(zip(pieces, scores, types, strict=True)):
        if ids[piece] != index or not can_hold(piece):
            model.pieces.add(piece=placeholder(index), score=score, type=kind)
        else:
            is_byte = has_bytes and piece in BYTE_PIECES
            model.pieces.add(piece=piece, score=score, type=TokenType.BYTE if is_byte else kind)


@dataclass(frozen=True)
class Unigram:
    pieces: Sequence[str]
    scores: Sequence[float]
    types: Sequence[int]
    character_map: bytes
    adds_leading_space: bool
    removes_extra_spaces: bool

    @staticmethod
    def parse(data: bytes) -> Unigram:
        model = parse_model(data)
        normalizer = model.normalizer_spec
        return Unigram(
            [each.piece for each in model.pieces],
            [each.score for each in model.pieces],
            [each.type for each in model.pieces],
            normalizer.precompiled_charsmap,
            normalizer.add_dummy_prefix,
            normalizer.remove_extra_whitespaces,
        )

    def serialized(self) -> bytes:
        model = parse_model()
        add_pieces(model, self.pieces, self.scores, self.types)
        model.normalizer_spec.precompiled_charsmap = self.character_map
        model.normalizer_spec.add_dummy_prefix = self.adds_leading_space
        model.normalizer_spec.remove_extra_whitespaces = self.removes_extra_spaces
        return bytes(model.SerializeToString())
