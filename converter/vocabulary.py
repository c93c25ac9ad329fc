"""Builds a model's vocabulary from its SentencePiece model and its card."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import sentencepiece

from unity_ggml.converter.cards import Card
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.binary import describe_impostor
from unity_ggml.formats.inputs import note_input

_DATA_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")
_MAX_TOKENIZER_BYTES = 1 << 28


def read_sentencepiece(path: Path) -> tuple[bytes, list[str]]:
    """The serialized model and its pieces."""
    note_input(path)
    if impostor := describe_impostor(path):
        raise UnityError(f"{path}: {impostor}")
    data = path.read_bytes() if path.stat().st_size <= _MAX_TOKENIZER_BYTES else b"?"
    try:
        processor = sentencepiece.SentencePieceProcessor(model_proto=data)
        return data, processor.id_to_piece(list(range(len(processor))))
    except (RuntimeError, ValueError):
        raise UnityError(f"{path}: not a SentencePiece model, or a truncated one") from None


def read_vocabulary(path: Path, card: Card, info: VocabularyInfo) -> Vocabulary:
    if not card.langs:
        raise UnityError(
            f"the card {card.name} has no `langs`, the languages in the order of their tokens"
        )
    data, own = read_sentencepiece(path)
    languages = [f"__{lang}__" for lang in card.langs]
    if card.plain_tokenizer:
        pieces = [*own, *(token for token in languages if token not in own)]
    else:
        pieces = ["<pad>", *own, *languages, *_DATA_TAGS]
    if len(pieces) != info.size:
        raise UnityError(
            f"{path}: this tokenizer has {len(own):,} pieces, which makes a vocabulary of"
            f" {len(pieces):,} with the card's {len(languages)} languages, but the model has"
            f" {info.size:,} tokens; convert with the matching tokenizer and card"
        )
    for token, index in ("<unk>", info.unk_idx), ("</s>", info.eos_idx):
        if index is None or pieces[index : index + 1] != [token]:
            raise UnityError(
                f"{path}: the model has {token} at id {index}, but this tokenizer does not"
            )
    scores = Vocabulary.rank_scores(len(pieces))
    return Vocabulary(tuple(pieces), scores, data, card.default_lang, not card.plain_tokenizer)


def read_plain_vocabulary(path: Path) -> Vocabulary:
    """One side of a bilingual model, which has SentencePiece's own ids and scores."""
    data, pieces = read_sentencepiece(path)
    scores = sentencepiece.SentencePieceProcessor(model_proto=data).get_score(
        list(range(len(pieces)))
    )
    return Vocabulary(tuple(pieces), np.array(scores, np.float32), data)


def with_sentencepiece(vocabulary: Vocabulary | None, path: Path) -> Vocabulary:
    """Adds to the vocabulary of one of Meta's files the model that it came from."""
    data, own = read_sentencepiece(path)
    if vocabulary is None or tuple(own) not in (
        vocabulary.pieces[: len(own)],
        vocabulary.pieces[1 : len(own) + 1],
    ):
        raise UnityError(f"{path}: this tokenizer's pieces are not those in the model file")
    return replace(vocabulary, sentencepiece=data)
