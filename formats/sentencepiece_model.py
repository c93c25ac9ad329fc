"""SentencePiece's serialized models, and the parts of a unigram one that llama.cpp stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from unity_ggml.formats.errors import UnityError
from unity_ggml.formats.vocabulary import TokenType

ModelProto = Any
"""SentencePiece's class for a model. Its module is slow to import, so that is left until use."""


def parse_model(data: bytes = b"") -> ModelProto:
    model_class = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    try:
        return model_class.FromString(data)
    except import_module("google.protobuf.message").DecodeError:
        raise UnityError("the file is damaged: its SentencePiece model cannot be read") from None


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
        for piece, score, kind in zip(self.pieces, self.scores, self.types, strict=True):
            model.pieces.add(piece=piece, score=score, type=kind)
        model.trainer_spec.byte_fallback = TokenType.BYTE in self.types
        model.normalizer_spec.precompiled_charsmap = self.character_map
        model.normalizer_spec.add_dummy_prefix = self.adds_leading_space
        model.normalizer_spec.remove_extra_whitespaces = self.removes_extra_spaces
        return bytes(model.SerializeToString())
