"""Builds a model's vocabulary from its SentencePiece model and its card."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import sentencepiece

from unity_ggml.base.inputs import note_input
from unity_ggml.converter.hub.cards import Card
from unity_ggml.formats import Model, UnityError, Vocabulary
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.binary import describe_impostor
from unity_ggml.formats.conventions import meta_protocol
from unity_ggml.formats.protocol import Protocol

log = logging.getLogger(__name__)

_DATA_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")
_MAX_TOKENIZER_BYTES = 1 << 28
_MAX_ROW_MULTIPLE = 128


def read_sentencepiece(path: Path) -> tuple[bytes, list[str]]:
    """Returns the serialized model and its pieces."""
    note_input(path)
    if impostor := describe_impostor(path):
        raise UnityError(f"{path}: {impostor}")
    # A file that is too large to be a tokenizer is not read. The stand-in fails to parse below.
    data = path.read_bytes() if path.stat().st_size <= _MAX_TOKENIZER_BYTES else b"?"
    try:
        processor = sentencepiece.SentencePieceProcessor(model_proto=data)
        return data, processor.id_to_piece(list(range(len(processor))))
    except (RuntimeError, ValueError):
        raise UnityError(f"{path}: not a SentencePiece model, or a truncated one") from None


def read_vocabulary(path: Path, card: Card, info: VocabularyInfo) -> tuple[Vocabulary, Protocol]:
    """Returns the pieces of the SentencePiece model at `path`, with the card's language tokens."""
    if not card.langs:
        raise UnityError(
            f"the card {card.name} has no `langs`, the languages in the order of their tokens"
        )
    data, own = read_sentencepiece(path)
    languages = [f"__{lang}__" for lang in card.langs]
    if card.plain_tokenizer:
        # Meta's `SPMTokenizer` sorts them, whatever their order on the card.
        languages = [f"__{lang}__" for lang in sorted(card.langs)]
        pieces = [*own, *(token for token in languages if token not in own)]
    else:
        pieces = ["<pad>", *own, *languages, *_DATA_TAGS]
    sizes = (
        f"this tokenizer has {len(own):,} pieces, which makes a vocabulary of {len(pieces):,} with"
        f" the card's {len(languages)} languages, but the model has {info.size:,} tokens"
    )
    advice = "convert with the matching tokenizer and card"
    num_spare_rows = info.size - len(pieces)
    if num_spare_rows < 0:
        raise UnityError(f"{path}: {sizes}, and so no row for {pieces[info.size]!r}; {advice}")
    if num_spare_rows > _max_spare_rows(card, info.size):
        raise UnityError(f"{path}: {sizes}; {advice}")
    if num_spare_rows and not card.plain_tokenizer:
        log.warning("%s: %s; the last %d are taken for padding", path, sizes, num_spare_rows)
    pieces += [f"<unused_{index}>" for index in range(len(pieces), info.size)]
    for token, index in ("<unk>", info.unk_idx), ("</s>", info.eos_idx):
        if index is None or index >= len(pieces) or pieces[index] != token:
            raise UnityError(
                f"{path}: the model has {token} at id {index}, but this tokenizer does not"
            )
    scores = Vocabulary.rank_scores(len(pieces))
    protocol = meta_protocol(
        pieces, default_language=card.default_lang, language_first=not card.plain_tokenizer
    )
    return Vocabulary(tuple(pieces), scores, data, origin=path), protocol


def _max_spare_rows(card: Card, num_rows: int) -> int:
    """Returns how many rows may have no token.

    More than that point to a wrong tokenizer, which would shift the languages' ids.
    """
    # A table that was padded to a multiple of 64, say, has at most 63 rows to spare.
    padding = math.gcd(num_rows, _MAX_ROW_MULTIPLE) - 1 if num_rows % 8 == 0 else 0
    if not card.plain_tokenizer:
        return padding
    # Meta's on-device models have 20,010 rows, a size that is not derived from their tokenizer.
    return max(padding, 16, num_rows // 100)


def read_plain_vocabulary(path: Path) -> Vocabulary:
    """Returns one side of a bilingual model, which has SentencePiece's own ids and scores."""
    data, pieces = read_sentencepiece(path)
    if "</s>" not in pieces:
        raise UnityError(f"{path}: this tokenizer has no </s>")
    scores = sentencepiece.SentencePieceProcessor(model_proto=data).get_score(
        list(range(len(pieces)))
    )
    return Vocabulary(tuple(pieces), np.array(scores, np.float32), data, origin=path)


def with_sentencepiece(model: Model, path: Path) -> Model:
    """Returns the model of one of Meta's files, with the SentencePiece model that it came from."""
    vocabulary = model.vocabulary
    data, own = read_sentencepiece(path)
    if vocabulary is None or tuple(own) not in (
        vocabulary.pieces[: len(own)],
        vocabulary.pieces[1 : len(own) + 1],
    ):
        raise UnityError(f"{path}: this tokenizer's pieces are not those in the model file")
    return replace(model, vocabulary=replace(vocabulary, sentencepiece=data))
