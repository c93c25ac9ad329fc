"""Reads the tokenizer of NLLB, SeamlessM4T or mBART, as any transformers has saved it.

The result has a SentencePiece model whose ids are the model's token ids, and a pipeline that
prepares text as `tokenizers` does.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece

from unity_ggml.converter.hub.repository import TOKENIZER, Repository
from unity_ggml.converter.tokenizers import added_tokens, pipeline
from unity_ggml.converter.tokenizers.added_tokens import Token
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece
from unity_ggml.converter.tokenizers.pipeline import WORD_MARKER, Document, UnsupportedError
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.sentencepiece_model import ModelProto, add_pieces, can_hold, parse_model
from unity_ggml.formats.vocabulary import TokenType

_SENTENCEPIECE = ("sentencepiece.bpe.model", "tokenizer.model")
_LANGUAGE = re.compile(r"__[a-z]{2,3}(_\w+)?__|[a-z]{2,3}_[A-Z]\w+")
# A special token that is a mere word may be a new language, or a tag that texts start with.
_POSSIBLE_LANGUAGE = re.compile(r"__[a-z].+__|[a-z][\w-]+")
_NUM_CONTROL_TOKENS = 4


def replacing(pattern: str, content: str) -> Document:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


CHARACTER_MAP: Document = {"type": "Precompiled"}
"""Stands for the SentencePiece model's own normalizer."""
STRIP_RIGHT: Document = {"type": "Strip", "strip_left": False, "strip_right": True}


class TokenizerClass(NamedTuple):
    """What a class of transformers' adds to a SentencePiece model, to make a `tokenizer.json`."""

    normalizers: Sequence[Document]
    prepend_scheme: str = "always"
    languages: Sequence[str] = ()
    """Those that its code lists. Their tokens follow SentencePiece's, and `<mask>` follows them."""


def read_tokenizer(
    repository: Repository, info: VocabularyInfo, kind: TokenizerClass
) -> Vocabulary:
    origin = repository.first([TOKENIZER, *_SENTENCEPIECE])
    separate = next(filter(None, map(repository.find, _SENTENCEPIECE)), None)
    document: Document = repository.settings(TOKENIZER)
    saved = parse_model(read_sentencepiece(separate)[0]) if separate else None
    with pipeline.reading(origin):
        if document:
            document = added_tokens.with_unlisted(repository, document)
        if saved:
            _renumber(saved, info)
        whole = document or _as_transformers_would(repository, saved, kind)
        if kind.languages:
            whole = _with_languages(whole, kind.languages)
        return _read(whole, saved, info, origin)


def _with_languages(document: Document, codes: Sequence[str]) -> Document:
    """Returns the tokenizer with each language as an added token, if it was a plain piece."""
    added = {token["content"]: token for token in document.get("added_tokens", ())}
    ids = {piece: index for index, piece in pipeline.listed_pieces(document).items()}
    added |= {code: _special(code, ids[code]) for code in codes if code in ids}
    if absent := [code for code in codes if code not in added]:
        raise UnityError(f"it has no token for {absent[0]}; use the matching tokenizer")
    return {**document, "added_tokens": list(added.values())}


def _special(content: str, index: int) -> Token:
    return {"id": index, "content": content, "special": True}


def _read(
    document: Document, saved: ModelProto | None, info: VocabularyInfo, origin: Path
) -> Vocabulary:
    pipeline.check_sections(document, ["BPE", "Unigram"], origin)
    steps = [*pipeline.normalizer_steps(document), *pipeline.metaspace_steps(document)]
    listed, names = pipeline.listed_pieces(document), pipeline.all_pieces(document)
    added_tokens.check_rows(names, info.size, added_tokens.MAX_SPARE_ROWS)
    added_tokens.check_ids(names, {name: i for i, name in _control_pieces(info).items()})
    added = {i: {"id": i, "content": name} for i, name in _control_pieces(info).items()}
    added |= {token["id"]: token for token in document.get("added_tokens", ())}
    control = {
        index
        for index, token in added.items()
        if index < _NUM_CONTROL_TOKENS or _LANGUAGE.fullmatch(token["content"])
    }
    special = [token["content"] for token in added.values() if token.get("special")]
    _check_frame(
        document, [*(names[i] for i in control), *filter(_POSSIBLE_LANGUAGE.fullmatch, special)]
    )

    pieces = [_piece(added[i]) if i in added else names[i] for i in range(len(names))]
    pieces += [f"<unused_{index}>" for index in range(len(names), info.size)]
    model = _word_model(document, listed, saved, pieces, control)
    data = model.SerializeToString()
    sentencepiece.SentencePieceProcessor(model_proto=data)  # Refuses a piece that occurs twice.
    merges = pipeline.merge_lines(document) if "merges" in document["model"] else []
    merges = [merge for merge in merges if can_hold(merge.replace(" ", ""))]
    steps += [pipeline.added_step(added[index], index in control) for index in sorted(added)]
    if _scores_express(merges, model):
        merges = []
    packed = "\n".join(merge.replace("\n", "\0") for merge in merges).encode()
    return pipeline.vocabulary(pieces, len(names), steps, origin, sentencepiece=data, merges=packed)


def _control_pieces(info: VocabularyInfo) -> dict[Any, str]:
    return {info.pad_idx: "<pad>", info.unk_idx: "<unk>", info.bos_idx: "<s>", info.eos_idx: "</s>"}


def _piece(token: Token) -> str:
    content: str = token["content"]
    may_be_language = token.get("special") and _POSSIBLE_LANGUAGE.fullmatch(content)
    if may_be_language or _LANGUAGE.fullmatch(content):
        return f"__{content.strip('_')}__"
    return content.replace(" ", WORD_MARKER)


def _check_frame(document: Document, control_tokens: Sequence[str]) -> None:
    """Raises if the post-processor adds to a text anything but control and language tokens.

    Any language will do: transformers makes a template for each, and saves the last that it used.
    """
    before, after = pipeline.framing_tokens(document)
    for token in (*before, *after):
        if token not in control_tokens and not _LANGUAGE.fullmatch(token):
            raise UnsupportedError(f"a post_processor that adds {token} to each text")


def _renumber(model: ModelProto, info: VocabularyInfo) -> None:
    """Replaces SentencePiece's three special pieces with the model's four, in its order."""
    model.pieces.insert(0, type(model).SentencePiece())
    for index in range(_NUM_CONTROL_TOKENS):
        model.pieces[index].piece = _control_pieces(info)[index]


def _as_transformers_would(
    repository: Repository, saved: ModelProto, kind: TokenizerClass
) -> Document:
    """Returns the `tokenizer.json` that transformers makes of a SentencePiece model.

    It lacks only the merges.
    """
    ids = {each.piece: index for index, each in enumerate(saved.pieces)}
    added = {token["content"]: token for token in added_tokens.from_separate_files(repository, ids)}
    if kind.languages:
        added |= {code: _special(code, i) for i, code in enumerate(kind.languages, len(ids))}
        mask = added.get("<mask>", added_tokens.MASK)
        added["<mask>"] = mask | {"id": len(ids) + len(kind.languages)}
    table = pipeline.precompiled(saved)
    normalizers = [table if each is CHARACTER_MAP else each for each in kind.normalizers]
    return {
        "added_tokens": list(added.values()),
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": WORD_MARKER,
            "prepend_scheme": kind.prepend_scheme,
        },
        "model": {"vocab": ids},
    }


def _word_model(
    document: Document,
    listed: Mapping[int, str],
    saved: ModelProto | None,
    pieces: Sequence[str],
    control: set[int],
) -> ModelProto:
    """Returns the SentencePiece model that cuts words into pieces. It has a piece for every row."""
    base = {index: piece for index, piece in listed.items() if index not in control}
    saved_pieces = enumerate(each.piece for each in saved.pieces) if saved else ()
    # A user who extends the vocabulary may leave the old SentencePiece model beside it.
    is_current = base == {index: piece for index, piece in saved_pieces if index not in control}
    model = saved if saved and is_current else _from_scores(document, listed)
    kinds = type(model).SentencePiece
    while len(model.pieces) < len(pieces):
        model.pieces.add()
    for index in set(range(len(pieces))) - base.keys():
        # The pipeline finds added tokens. Under its own name, SentencePiece might find one too.
        is_named = index in control or pieces[index] == f"<unused_{index}>"
        model.pieces[index].piece = pieces[index] if is_named else f"<added_{index}>"
        model.pieces[index].type = kinds.UNKNOWN if pieces[index] == "<unk>" else kinds.CONTROL
    return model


def _from_scores(document: Document, listed: Mapping[int, str]) -> ModelProto:
    """Builds a SentencePiece model from the scores or the merges of a `tokenizer.json`.

    The model normalizes text too, for the sake of a runtime that ignores the pipeline.
    """
    default = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_model_proto()
    tables = [
        step.data for step in pipeline.normalizer_steps(document) if step.name == "precompiled"
    ]
    model = parse_model()
    model.normalizer_spec.precompiled_charsmap = (
        tables[0] if tables else parse_model(default).normalizer_spec.precompiled_charsmap
    )
    if isinstance(document["model"]["vocab"], dict):
        model.trainer_spec.model_type = model.trainer_spec.BPE
        # SentencePiece merges first the pair that makes the piece of the highest score.
        made = dict.fromkeys(merge.replace(" ", "") for merge in pipeline.merge_lines(document))
        scores = {piece: -rank for rank, piece in enumerate(made)}
    else:
        scores = dict(document["model"]["vocab"])
    lowest = min(scores.values(), default=0) - 1
    pieces = [listed.get(index, "") for index in range(max(listed) + 1)]
    own_scores = (scores.get(piece, lowest) for piece in pieces)
    add_pieces(model, pieces, own_scores, [TokenType.NORMAL] * len(pieces))
    return model


def _scores_express(merges: Sequence[str], model: ModelProto) -> bool:
    """Returns whether the model's scores alone cut words just as `merges` do.

    SentencePiece joins any two pieces that make a third. That agrees with merges that were derived
    from its scores, but not with those that `tokenizers` trained, which the runtime then needs.
    """
    scores = {each.piece: each.score for each in model.pieces if each.type == each.NORMAL}
    ranked = [scores.get(merge.replace(" ", ""), 0) for merge in merges]
    num_pairs = sum(
        piece[:cut] in scores and piece[cut:] in scores
        for piece in scores
        for cut in range(1, len(piece))
    )
    is_ordered = all(earlier >= later for earlier, later in pairwise(ranked))
    return not merges or (is_ordered and num_pairs == len(set(merges)))
