"""Reads M2M-100's tokenizer: SentencePiece cuts a text, and `vocab.json` gives the pieces' ids."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

import sentencepiece

from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.tokenizers import added_tokens, pipeline
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.pieces import to_bytes
from unity_ggml.formats.sentencepiece_model import ModelProto, parse_model, placeholder
from unity_ggml.formats.vocabulary import TokenType

_IDS, _SENTENCEPIECE = "vocab.json", "sentencepiece.bpe.model"
_CONTROL_PIECES = ("<s>", "<pad>", "</s>", "<unk>")
_LANGUAGE_TOKEN = re.compile(r"__[a-z].+__")


def read_tokenizer(
    repository: Repository, info: VocabularyInfo, languages: Mapping[str, str]
) -> Vocabulary:
    """Returns the vocabulary, with a SentencePiece model whose ids are the model's token ids.

    `languages` has the codes that follow `vocab.json`, for each value of `language_codes`.
    """
    settings = repository.settings("tokenizer_config.json")
    ids_file, origin = repository.first([_IDS]), repository.first([_SENTENCEPIECE])
    ids, saved = read_mapping(ids_file), parse_model(read_sentencepiece(origin)[0])
    with pipeline.reading(repository.where, ids_file):
        if options := settings.get("sp_model_kwargs"):
            raise pipeline.UnsupportedError(f"sp_model_kwargs = {options}")
        if (group := settings.get("language_codes", "m2m100")) not in languages:
            raise pipeline.UnsupportedError(f"language_codes = {group!r}")
        names = _token_names(repository, ids, languages[group].split())
        added_tokens.check_rows(names, info.size, added_tokens.MAX_SPARE_ROWS)
        for index, name in (info.eos_idx, "</s>"), (info.unk_idx, "<unk>"):
            if index is None or names.get(index) != name:
                raise UnityError(
                    f"the config has {name} at id {index}, but this tokenizer does not"
                )
        pieces = [names.get(index, f"<unused_{index}>") for index in range(info.size)]
        words = {p for p in ids if p not in _CONTROL_PIECES and not _LANGUAGE_TOKEN.fullmatch(p)}
        data = _renumbered(saved, pieces, words).SerializeToString()
        to_bytes("".join(pieces))  # Raises for a lone surrogate, which JSON allows.
        sentencepiece.SentencePieceProcessor(model_proto=data)  # Refuses a piece that occurs twice.
    return Vocabulary(tuple(pieces), Vocabulary.rank_scores(len(pieces)), data, origin=origin)


def _token_names(
    repository: Repository, ids: Mapping[str, int], codes: Sequence[str]
) -> dict[int, str]:
    names = {index: piece for piece, index in ids.items()}
    names |= {i: f"__{code}__" for i, code in enumerate(codes, len(ids))}
    known = set(names.values())
    for token in added_tokens.from_separate_files(repository, ids):
        content = token["content"]
        if content in known:
            continue
        if not _LANGUAGE_TOKEN.fullmatch(content):
            raise pipeline.UnsupportedError(f"the added token {content!r}, which is no language's,")
        if token["id"] in names:
            raise UnityError(f"{content} and {names[token['id']]} both have the id {token['id']:,}")
        names[token["id"]] = content
    return names


def _renumbered(saved: ModelProto, pieces: Sequence[str], words: Collection[str]) -> ModelProto:
    """Returns a copy of `saved` that starts with `pieces`, in their order, and cuts as it does.

    Its pieces that have no token come last. Merges still pass through them, and they mean `<unk>`.
    Those of `words` that it lacks get placeholders. SentencePiece gives a run of characters that it
    does not know as one piece, and the runtime then finds that among them, as transformers does.
    """
    own = {each.piece: (each.score, each.type) for each in saved.pieces}
    lowest = min(score for score, kind in own.values() if kind == TokenType.NORMAL)
    model = parse_model(saved.SerializeToString())
    del model.pieces[:]
    model.trainer_spec.unk_surface = ""  # transformers leaves it out of a text.
    for index, piece in enumerate(pieces):
        if piece in words and piece not in own:
            model.pieces.add(piece=placeholder(index), score=lowest, type=TokenType.NORMAL)
        else:
            score, kind = own.pop(piece, (lowest, TokenType.CONTROL))
            model.pieces.add(piece=piece, score=score, type=kind)
    for piece, (score, kind) in own.items():
        model.pieces.add(piece=piece, score=score, type=kind)
    return model
