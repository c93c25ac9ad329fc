"""Cuts a model down to some of its tokens: its tables and its tokenizer together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.layer import Config, Layer, join
from unity_ggml.formats.model import Model
from unity_ggml.formats.pipeline import Step, pack_steps, unpack_steps
from unity_ggml.formats.protocol import LANGUAGE_MODEL, Protocol
from unity_ggml.formats.sentencepiece_model import ModelProto, parse_model
from unity_ggml.formats.speech import T2U, pack_table, table_entries, with_part
from unity_ggml.formats.tensor import CHUNK_ELEMENTS, Bytes, Tensor
from unity_ggml.formats.vocabulary import TokenType, Vocabulary

_SOURCE_TABLE = "text_encoder_frontend.embed"
# The layers that have a row for each token, and their names for the number of rows.
TABLES = {
    _SOURCE_TABLE: "num_embeddings",
    "text_decoder_frontend.embed": "num_embeddings",
    "final_proj": "output_dim",
}
_SIZE_HPARAMS = ("vocab_size", "vocab_info__size", "mt_model_config__vocab_info__size")


class Kept(NamedTuple):
    """The ascending ids that stay of each vocabulary, with the pieces that they are merged from."""

    source: Sequence[int]
    target: Sequence[int]

    def of_table(self, layer: str) -> Sequence[int]:
        return self.source if layer == _SOURCE_TABLE else self.target


def is_table(tensor_name: str) -> bool:
    """Returns whether a tensor has a row for each token."""
    return tensor_name.rpartition(".")[0] in TABLES


def check_trimmable(model: Model) -> None:
    if not model.vocabulary or not any(map(is_table, model.specs)):
        raise UnityError("this model has no tables of tokens, so there is nothing to trim")
    if model.protocol.role == LANGUAGE_MODEL:
        raise UnityError("a language model's vocabulary cannot be trimmed")
    for vocabulary in model.vocabularies:
        if not vocabulary.sentencepiece and not vocabulary.merges:
            raise UnityError(
                "trimming needs the SentencePiece model; `convert --tokenizer` adds it"
            )


def written_languages(model: Model) -> list[str]:
    """Returns the languages whose words it has. A trimmed model for speech hears others too."""
    kept = model.vocabulary.trimmed_to.split() if model.vocabulary else []
    return [code for code in model.protocol.languages if code in kept or not kept]


def first_piece_id(vocabulary: Vocabulary, sentencepiece: ModelProto) -> int:
    """Returns the token id of SentencePiece's first piece. Meta's models put `<pad>` before it."""
    kinds = (each.type for each in sentencepiece.pieces)
    unknown = next((index for index, kind in enumerate(kinds) if kind == TokenType.UNKNOWN), None)
    if unknown is None or "<unk>" not in vocabulary.pieces[unknown:]:
        raise UnityError("the model's tokenizer does not match its vocabulary")
    return vocabulary.pieces.index("<unk>") - unknown


def places_in(part: Vocabulary, whole: Vocabulary) -> list[int] | None:
    """Returns the id in `whole` of each token of `part`, or None unless all are there in order."""
    remaining = enumerate(whole.pieces)  # Each search goes on from where the last one stopped.
    ids = []
    for piece in part.pieces:
        index = next((index for index, found in remaining if found == piece), None)
        if index is None:
            return None
        ids.append(index)
    return ids


def kept_in(part: Model, whole: Model) -> Kept | None:
    """Returns the tokens of `whole` that `part` has, or None if it is no part of that."""
    pairs = zip(part.vocabularies, whole.vocabularies, strict=False)
    places = [places_in(ours, theirs) or [] for ours, theirs in pairs]
    return Kept(places[0], places[-1]) if places and all(places) else None


def keep_tokens(model: Model, kept: Kept, trimming: str, trimmed_to: str) -> Model:
    """Returns the model with only these tokens.

    `trimming` and `trimmed_to` are recorded in the `Vocabulary` fields of those names.
    """
    check_trimmable(model)
    assert model.vocabulary
    source_ids, target_ids = ({old: new for new, old in enumerate(ids)} for ids in kept)
    vocabulary = replace(model.vocabulary, trimming=trimming, trimmed_to=trimmed_to)
    narrowed, generation = _within(model, trimmed_to.split())
    try:
        protocol = narrowed.renumbered(source_ids, target_ids)
    except KeyError as error:
        raise UnityError(
            f"the trimmed vocabulary lacks the token {error}, which it needs"
        ) from None
    hparams = _with_size(model.hparams, _SIZE_HPARAMS, len(kept.source))
    tensors = {
        name: _rows(tensor, kept.of_table(name.rpartition(".")[0])) if is_table(name) else tensor
        for name, tensor in model.tensors.items()
    }
    trimmed = replace(
        model,
        hparams=_with_size(hparams, ["decoder_vocab_size"], len(kept.target)),
        root=_resized(model.root, "", kept),
        tensors=tensors,
        vocabulary=_with_tokens(vocabulary, source_ids),
        target_vocabulary=model.target_vocabulary
        and _with_tokens(model.target_vocabulary, target_ids),
        protocol=protocol,
        generation=generation,
        probes=b"",
    )
    return _with_renumbered_spellings(trimmed, target_ids)


def _within(model: Model, codes: Sequence[str]) -> tuple[Protocol, Config]:
    """Returns the protocol and the defaults of a model that keeps the words of these languages."""
    protocol, generation = model.protocol, dict(model.generation)
    if protocol.markers and codes:
        # It still hears and names every language, so the runtime can say what it cannot spell.
        directions = tuple(each for each in protocol.directions if each.target in codes)
        protocol, written = replace(protocol, directions=directions), codes
    else:
        protocol = protocol.within(codes)
        written = list(protocol.languages)
    if generation.get("tgt_lang") not in written:
        generation.pop("tgt_lang", None)
    if (
        protocol.markers
        and "tgt_lang" not in generation
        and protocol.default_language not in written
    ):
        protocol = replace(protocol, default_language="")
    return protocol, generation


def _with_size(config: Config, keys: Sequence[str], size: int) -> Config:
    return {key: size if key in keys else value for key, value in config.items()}


def _resized(layer: Layer, name: str, kept: Kept) -> Layer:
    if name in TABLES:
        size = len(kept.of_table(name))
        return replace(layer, config=_with_size(layer.config, [TABLES[name]], size))
    children = {key: _resized(each, join(name, key), kept) for key, each in layer.children.items()}
    return replace(layer, children=children)


def _rows(table: Tensor, kept: Sequence[int]) -> Tensor:
    ids = np.array(kept)
    if len(ids) < table.shape[0]:
        table = table.altered()
    if len(table.shape) == 1:  # A bias.
        bias = Tensor.from_array(table.numpy()[ids])
        return replace(bias, rounded_to=table.rounded_to, tuned_distance=table.tuned_distance)
    rows_per_read = max(1, CHUNK_ELEMENTS // table.row_size)

    def read(start: int, stop: int) -> Bytes:
        wanted = ids[start:stop]
        # Rows that lie near each other are read together, with those between them.
        groups = np.split(wanted, np.flatnonzero(np.diff(wanted // rows_per_read)) + 1)
        picked = []
        for group in groups:
            first, last = int(group[0]), int(group[-1])
            picked.append(table.read(first, last + 1)[group - first])
        return np.concatenate(picked)

    return replace(table, shape=(len(ids), table.row_size), read=read)


def _with_tokens(vocabulary: Vocabulary, new_ids: Mapping[int, int]) -> Vocabulary:
    pieces = tuple(vocabulary.pieces[index] for index in new_ids)
    are_ranks = np.array_equal(vocabulary.scores, Vocabulary.rank_scores(len(vocabulary.pieces)))
    return replace(
        vocabulary,
        pieces=pieces,
        scores=Vocabulary.rank_scores(len(pieces)) if are_ranks else vocabulary.scores[[*new_ids]],
        sentencepiece=vocabulary.sentencepiece and _kept_sentencepiece(vocabulary, new_ids),
        merges=_kept_merges(vocabulary.merges, set(pieces)),
        pipeline=pack_steps(_renumbered_steps(vocabulary.pipeline, new_ids)),
    )


def _kept_sentencepiece(vocabulary: Vocabulary, new_ids: Mapping[int, int]) -> bytes:
    whole = parse_model(vocabulary.sentencepiece)
    model = parse_model(vocabulary.sentencepiece)
    model.ClearField("pieces")
    model.DiscardUnknownFields()  # Among them is a self-test, which would now fail on loading.
    for index, piece in enumerate(whole.pieces, first_piece_id(vocabulary, whole)):
        if index in new_ids or index >= len(vocabulary.pieces):  # M2M-100 has some with no token.
            model.pieces.append(piece)
    return bytes(model.SerializeToString())


def _kept_merges(merges: bytes, pieces: set[str]) -> bytes:
    pieces = {piece.replace("\n", "\0") for piece in pieces}  # That is how merges have it.
    pairs = (line.split(" ") for line in merges.decode().split("\n"))
    return "\n".join(" ".join(pair) for pair in pairs if {*pair, "".join(pair)} <= pieces).encode()


def _renumbered_steps(pipeline: bytes, new_ids: Mapping[int, int]) -> Iterator[Step]:
    for step in unpack_steps(pipeline):
        if step.name == "added":
            old_id, *flags = step.argument.split(" ")
            new_id = _new_id(old_id, new_ids)
            if new_id is not None:
                yield step._replace(argument=" ".join([str(new_id), *flags]))
        elif step.name != "first_spare_row":  # No spare row is kept.
            yield step


def _new_id(digits: str, new_ids: Mapping[int, int]) -> int | None:
    return new_ids.get(int(digits)) if digits.isdecimal() and len(digits) < 10 else None


def _with_renumbered_spellings(model: Model, new_ids: Mapping[int, int]) -> Model:
    """Returns the model with the new ids in the table by which v2's unit model spells tokens."""
    part = model.root.children.get(T2U)
    if not part or "spellings" not in part.options:
        return model
    entries = ((text, _new_id(old, new_ids)) for text, old in table_entries(part, "spellings"))
    options = {key: value for key, value in part.options.items() if key != "spellings"}
    if table := pack_table((text, new) for text, new in entries if new is not None):
        options["spellings"] = table
    return with_part(model, T2U, replace(part, options=options))
