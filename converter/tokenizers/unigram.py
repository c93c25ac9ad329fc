"""Reads the unigram tokenizer of T5, mT5 or MADLAD-400."""

from __future__ import annotations

import logging
from pathlib import Path

import sentencepiece

from unity_ggml.converter.hub.repository import TOKENIZER, Repository
from unity_ggml.converter.tokenizers import added_tokens, pipeline
from unity_ggml.converter.tokenizers.added_tokens import Token
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece
from unity_ggml.converter.tokenizers.pipeline import WORD_MARKER, Document, UnsupportedError
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.pipeline import Step
from unity_ggml.formats.sentencepiece_model import ModelProto, Unigram, parse_model
from unity_ggml.formats.vocabulary import TokenType

log = logging.getLogger(__name__)

_SENTENCEPIECE = ("spiece.model", "tokenizer.model")
_CONTROL_PIECES = ("<pad>", "<s>", "</s>", "<unk>")
_DEFAULT_EXTRA_IDS = 100


def read_t5_tokenizer(repository: Repository, num_rows: int) -> Vocabulary:
    origin = repository.first([TOKENIZER, *_SENTENCEPIECE])
    document: Document = repository.settings(TOKENIZER)
    saved = None if document else parse_model(read_sentencepiece(origin)[0])
    with pipeline.reading(origin):
        if saved:
            document = _as_transformers_would(repository, saved, num_rows)
        else:
            document = added_tokens.with_unlisted(repository, document)
        return _read(document, num_rows, origin)


def _read(document: Document, num_rows: int, origin: Path) -> Vocabulary:
    pipeline.check_sections(document, ["Unigram"], origin)
    if pipeline.framing_tokens(document) not in (([], ["</s>"]), ([], [])):
        raise UnsupportedError("a post_processor that adds more than </s> to each text")
    steps = [*pipeline.normalizer_steps(document), *pipeline.metaspace_steps(document)]
    base = document["model"]["vocab"]
    names = pipeline.listed_pieces(document)
    added: dict[int, Token] = {
        i: {"id": i, "content": piece} for i, piece in names.items() if piece in _CONTROL_PIECES
    }
    added |= {token["id"]: token for token in document.get("added_tokens", ())}
    names |= {index: token["content"].replace(" ", WORD_MARKER) for index, token in added.items()}
    added_tokens.check_rows(names, num_rows, added_tokens.MAX_SPARE_ROWS)
    if absent := [piece for piece in ("</s>", "<unk>") if piece not in names.values()]:
        raise UnityError(f"its tokenizer has no {absent[0]}")
    unknown = names.get(document["model"].get("unk_id"), "<unk>")
    if unknown != "<unk>" and not pipeline.spells_in_bytes(document):
        log.warning(
            "%s: an unknown character will be <unk>, and not %s as it says", origin, unknown
        )

    num_spare_rows = num_rows - len(names)
    pieces = [names.get(index, f"<unused_{index}>") for index in range(num_rows)]
    unigram = Unigram(
        pieces,
        [score for _, score in base] + [0.0] * (num_rows - len(base)),
        [_type_of(added.get(i)) for i in range(len(names))] + [TokenType.PADDING] * num_spare_rows,
        character_map=next((step.data for step in steps if step.name == "precompiled"), b""),
        adds_leading_space=any(step.name == "leading_space" for step in steps),
        removes_extra_spaces=any(map(_joins_spaces, steps)),
    )
    data = unigram.serialized()
    sentencepiece.SentencePieceProcessor(model_proto=data)  # Raises if it cannot be loaded.
    steps += [pipeline.added_step(added[i], pieces[i] in _CONTROL_PIECES) for i in sorted(added)]
    return pipeline.vocabulary(pieces, len(names), steps, origin, sentencepiece=data)


def _type_of(added: Token | None) -> TokenType:
    if added is None:
        return TokenType.NORMAL
    if added["content"] == "<unk>":
        return TokenType.UNKNOWN
    is_special = added.get("special") or added["content"] in _CONTROL_PIECES
    return TokenType.CONTROL if is_special else TokenType.ADDED


def _joins_spaces(step: Step) -> bool:
    return step.name == "split_at_whitespace" or step.argument in (" {2,}", r"\s+")


def _as_transformers_would(repository: Repository, saved: ModelProto, num_rows: int) -> Document:
    """Returns the `tokenizer.json` that transformers makes of a SentencePiece model."""
    if saved.trainer_spec.model_type != saved.trainer_spec.UNIGRAM:
        raise UnsupportedError("a SentencePiece model other than unigram")
    vocab = [(each.piece, each.score) for each in saved.pieces]
    count = repository.settings("tokenizer_config.json").get("extra_ids", _DEFAULT_EXTRA_IDS)
    # <extra_id_0> has the last id. Some models' tables have no rows for these tokens.
    sentinels = [f"<extra_id_{i}>" for i in reversed(range(min(count, num_rows)))]
    if len(vocab) + len(sentinels) > num_rows:
        sentinels = []
    listed = {piece for piece, _ in vocab}
    vocab += [(piece, 0.0) for piece in sentinels if piece not in listed]
    ids = {piece: index for index, (piece, _) in enumerate(vocab)}
    added = [{"id": ids[piece], "content": piece, "special": True} for piece in sentinels]
    added += [
        t for t in added_tokens.from_separate_files(repository, ids) if t["content"] not in ids
    ]
    splitters = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": WORD_MARKER}]
    return {
        "added_tokens": added,
        "normalizer": pipeline.precompiled(saved),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "model": {"vocab": vocab},
    }
