"""Reads M2M-100's or Marian's tokenizer: SentencePiece cuts a text, and JSON gives the ids."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import sentencepiece

from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.tokenizers import added_tokens, pipeline
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.pieces import to_bytes
from unity_ggml.formats.sentencepiece_model import ModelProto, parse_model, placeholder
from unity_ggml.formats.vocabulary import TokenType

_CONTROL_PIECES = ("<s>", "<pad>", "</s>", "<unk>")


def read_tokenizer(
    repository: Repository,
    files: tuple[str, str],
    num_rows: int,
    special_ids: Mapping[str, object],
    language_token: re.Pattern[str],
    appended: Sequence[str] = (),
) -> Vocabulary:
    """Returns the vocabulary, with a SentencePiece model whose ids are the model's token ids.

    `files` names the ids and the SentencePiece model. `special_ids` has the ids that the config
    gives to some pieces. The language tokens in `appended` follow those that have an id.
    """
    ids_file, origin = (repository.first([name]) for name in files)
    ids, saved = read_mapping(ids_file), parse_model(read_sentencepiece(origin)[0])
    with pipeline.reading(ids_file):
        if options := repository.settings("tokenizer_config.json").get("sp_model_kwargs"):
            raise pipeline.UnsupportedError(f"sp_model_kwargs = {options}")
        names = {index: piece for piece, index in ids.items()} | dict(enumerate(appended, len(ids)))
        _add_languages(names, added_tokens.from_separate_files(repository, ids), language_token)
        added_tokens.check_rows(names, num_rows, added_tokens.MAX_SPARE_ROWS)
        added_tokens.check_ids(names, special_ids)
        if absent := [piece for piece in ("</s>", "<unk>") if piece not in ids]:
            raise UnityError(f"it has no {absent[0]}")
        pieces = [names.get(index, f"<unused_{index}>") for index in range(num_rows)]
        words = {p for p in ids if p not in _CONTROL_PIECES and not language_token.fullmatch(p)}
        data = _renumbered(saved, pieces, words).SerializeToString()
        to_bytes("".join(pieces))  # Raises for a lone surrogate, which JSON allows.
        sentencepiece.SentencePieceProcessor(model_proto=data)  # Refuses a piece that occurs twice.
    return Vocabulary(tuple(pieces), Vocabulary.rank_scores(len(pieces)), data, origin=origin)


def _add_languages(
    names: dict[int, str], added: Iterable[added_tokens.Token], language_token: re.Pattern[str]
) -> None:
    known = set(names.values())
    for token in added:
        content = token["content"]
        if content in known:
            continue
        if not language_token.fullmatch(content):
            raise pipeline.UnsupportedError(f"the added token {content!r}, which is no language's,")
        if token["id"] in names:
            raise UnityError(f"{content} and {names[token['id']]} both have the id {token['id']:,}")
        names[token["id"]] = content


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
