"""Reads the SentencePiece tokenizer of NLLB or SeamlessM4T, as any transformers has saved it.

The result has a SentencePiece model whose ids are the model's token ids.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import sentencepiece

from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.converter.vocabulary import read_sentencepiece
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures.nllb import VocabularyInfo

_COMBINED, _SENTENCEPIECE = "tokenizer.json", ("sentencepiece.bpe.model", "tokenizer.model")
_LANGUAGE = re.compile(r"__[a-z].+__|[a-z]{2,3}_[A-Z]\w+")
# Data tags and padding to a round size leave rows that no token has. More mean a wrong tokenizer.
_MAX_SPARE_ROWS = 1024

Added = dict[int, tuple[str, bool]]
"""By id, each added token and whether it is special."""


def read_tokenizer(repository: Repository, info: VocabularyInfo) -> Vocabulary:
    settings = repository.settings("tokenizer_config.json")
    if "M2M100" in str(settings.get("tokenizer_class")):
        raise UnityError(f"{repository.where}: M2M-100 is not supported; NLLB is")
    try:
        return _read(repository, settings, info)
    except (KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise UnityError(f"{repository.where}: its tokenizer cannot be read ({error!r})") from None


def _read(repository: Repository, settings: Mapping[str, Any], info: VocabularyInfo) -> Vocabulary:
    proto = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    combined = repository.settings(_COMBINED)
    path = next(filter(None, map(repository.find, _SENTENCEPIECE)), None)
    if not path and not combined:
        raise UnityError(
            f"{repository.where} has no tokenizer; it needs {_COMBINED} or {_SENTENCEPIECE[0]}"
        )
    model = proto.FromString(read_sentencepiece(path)[0]) if path else None
    if model:
        _renumber(model, info)
    if combined:
        vocab = combined["model"]["vocab"]
        ids = vocab if isinstance(vocab, dict) else {piece: i for i, (piece, _) in enumerate(vocab)}
        added = {t["id"]: (t["content"], t["special"]) for t in combined.get("added_tokens", ())}
        plain = {index: piece for piece, index in ids.items() if index > 3 and index not in added}
        # A user who extends the vocabulary may leave the old SentencePiece model beside it.
        if not model or plain != {i: p.piece for i, p in enumerate(model.pieces) if i > 3}:
            model = _from_combined(proto, combined, ids)
    else:
        assert model
        added = _added_tokens(repository, settings, len(model.pieces))

    _add_tokens(model, added, info, repository.where)
    pieces = tuple(each.piece for each in model.pieces)
    data = model.SerializeToString()
    sentencepiece.SentencePieceProcessor(model_proto=data)  # Refuses a piece that occurs twice.
    vocabulary = Vocabulary(pieces, Vocabulary.rank_scores(len(pieces)), data)
    languages = vocabulary.languages
    preferred = (str(settings.get("src_lang")).strip("_"), "eng", "eng_Latn", *languages)
    return vocabulary.updated({
        "default_language": next((code for code in preferred if code in languages), ""),
        "source_language_last": bool(settings.get("legacy_behaviour")),
    })  # fmt: skip


def _special_pieces(info: VocabularyInfo) -> dict[int | None, str]:
    return {info.pad_idx: "<pad>", info.unk_idx: "<unk>", info.bos_idx: "<s>", info.eos_idx: "</s>"}


def _renumber(model: Any, info: VocabularyInfo) -> None:
    """SentencePiece has three special pieces, and the models have four in an order of their own."""
    model.pieces.insert(0, type(model).SentencePiece())
    for index in range(4):
        model.pieces[index].piece = _special_pieces(info)[index]


def _added_tokens(repository: Repository, settings: Mapping[str, Any], first_id: int) -> Added:
    """Before transformers 4.34, NLLB's languages were only listed, and took the ids in order."""
    listed = {**settings, **repository.settings("special_tokens_map.json")}
    names = listed.get("additional_special_tokens") or listed.get("extra_special_tokens") or []
    special = [
        name if isinstance(name, str) else name["content"]
        for name in [*names, listed.get("mask_token")]
        if name
    ]
    added = {
        index: (name, name in special)
        for name, index in repository.settings("added_tokens.json").items()
    }
    added |= {
        int(i): (t["content"], t["special"])
        for i, t in settings.get("added_tokens_decoder", {}).items()
    }
    placed = {name for name, _ in added.values()}
    unplaced = enumerate((name for name in special if name not in placed), first_id)
    return {index: (name, True) for index, name in unplaced} | added


def _from_combined(proto: Any, combined: Mapping[str, Any], ids: Mapping[str, int]) -> Any:
    description = combined["model"]
    normalizer = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    model, default = proto(), proto.FromString(normalizer.serialized_model_proto())
    stored = next(_charsmaps(combined.get("normalizer") or {}), None)
    model.normalizer_spec.precompiled_charsmap = (
        stored or default.normalizer_spec.precompiled_charsmap
    )
    if isinstance(description["vocab"], dict):
        model.trainer_spec.model_type = model.trainer_spec.BPE
        scores = _merge_scores(description["merges"])
    else:
        scores = dict(description["vocab"])
    lowest = min(scores.values(), default=0) - 1
    for index, piece in enumerate(sorted(ids, key=ids.__getitem__)):
        if ids[piece] != index:
            break  # The rest are added tokens, or else `_add_tokens` finds the gap.
        model.pieces.add(piece=piece, score=scores.get(piece, lowest))
    return model


def _charsmaps(normalizer: Mapping[str, Any]) -> Iterator[bytes]:
    if charsmap := normalizer.get("precompiled_charsmap"):
        yield base64.b64decode(charsmap)
    for inner in normalizer.get("normalizers", ()):
        yield from _charsmaps(inner)


def _merge_scores(merges: Sequence[str | Sequence[str]]) -> dict[str, float]:
    """SentencePiece merges first the pair that makes the piece of the highest score."""
    made = dict.fromkeys("".join(m.split(" ") if isinstance(m, str) else m) for m in merges)
    return {piece: -rank for rank, piece in enumerate(made)}


def _add_tokens(model: Any, added: Added, info: VocabularyInfo, where: str) -> None:
    kinds = type(model).SentencePiece
    size = max([len(model.pieces), *(index + 1 for index in added)])
    has_gap = any(index not in added for index in range(len(model.pieces), min(size, info.size)))
    if has_gap or not 0 <= info.size - size <= _MAX_SPARE_ROWS:
        count = len(added.keys() | range(len(model.pieces)))
        raise UnityError(
            f"{where}: its tokenizer has {count:,} tokens with ids up to {size - 1:,}, but the"
            f" model has {info.size:,}; save the matching tokenizer, or resize the embeddings"
        )
    for index in range(len(model.pieces), info.size):
        model.pieces.add(piece=f"<unused_{index}>", type=kinds.CONTROL)
    for index, (name, is_special) in added.items():
        is_language = bool(
            _LANGUAGE.fullmatch(name) or (is_special and re.fullmatch(r"[a-z][\w-]+", name))
        )
        model.pieces[index].piece = (
            f"__{name.strip('_')}__" if is_language else name.replace(" ", "▁")
        )
        model.pieces[index].type = (
            kinds.CONTROL if is_special or is_language else kinds.USER_DEFINED
        )
    for special, name in _special_pieces(info).items():
        if model.pieces[special].piece != name:
            raise UnityError(
                f"{where}: its config has {name} at id {special}, but its tokenizer does not"
            )
        model.pieces[special].type = kinds.UNKNOWN if name == "<unk>" else kinds.CONTROL
