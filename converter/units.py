"""The text-to-unit model's tables from a card, and running one that a file only carries."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import sentencepiece

from unity_ggml.converter.hub.cards import Card
from unity_ggml.converter.positions import position_tables
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece
from unity_ggml.formats import Layer, Model, UnityError
from unity_ggml.formats.architectures import t2u
from unity_ggml.formats.architectures.config import updated
from unity_ggml.formats.architectures.t2u import T2UConfig
from unity_ggml.formats.speech import T2U, pack_table, with_options, with_part

log = logging.getLogger(__name__)

CHARACTERS = f"{T2U}.decoder_frontend.embed_char"


def with_unit_languages(model: Model, card: Card) -> Model:
    """Adds the card's languages, if the model's table of units has room for their tokens."""
    if not card.unit_langs or f"{T2U}.final_proj" not in model.layers:
        return model
    first = t2u.NUM_CONTROL_SYMBOLS + card.num_units
    if CHARACTERS not in model.layers:
        # v1's table has the languages and a mask twice over, and it was trained on the second.
        first += len(card.unit_langs) + 1
    if first + len(card.unit_langs) > model.layers[f"{T2U}.final_proj"].settings["output_dim"]:
        return model
    table = pack_table((code, first + index) for index, code in enumerate(card.unit_langs))
    return with_options(model, T2U, {"languages": table})


def with_characters(model: Model, tokenizer: Path) -> Model:
    """Adds the ids of v2's characters, which are those of its `char_tokenizer`."""
    if CHARACTERS not in model.layers:
        return model
    data, pieces = read_sentencepiece(tokenizer)
    num_rows = model.layers[CHARACTERS].settings["num_embeddings"]
    if len(pieces) > num_rows:
        raise UnityError(f"{tokenizer} has more than the model's {num_rows:,} characters")
    table = pack_table((piece, index) for index, piece in enumerate(pieces) if len(piece) == 1)
    unknown = sentencepiece.SentencePieceProcessor(model_proto=data).unk_id()
    return with_options(model, T2U, {"characters": table, "unknown_character": unknown})


def is_carried(model: Model) -> bool:
    """Returns whether the file holds a text-to-unit model without saying how to run it.

    Meta's files do, and so do those of version 0.1.1.
    """
    return T2U in model.layers and bool(model.layers[T2U].options.get("carried"))


def made_runnable(model: Model, where: object) -> Model:
    """Declares a carried part anew, from the file's hparams, or warns that it cannot."""
    try:
        part = t2u.declare(_carried_config(model))
        declared = with_part(model, T2U, part)
        ties = {**model.ties, **t2u.position_ties(declared.specs)}
        tables = position_tables(replace(model, root=Layer(children={T2U: part})))
        computed = {name: table for name, table in tables.items() if name not in ties}
        found = computed | dict(model.tensors)
        # Tensors go in their declared order. Any others follow, for `check_tensors` to report.
        tensors = {name: found[name] for name in declared.specs if name in found} | found
        runnable = replace(declared, tensors=tensors, ties=ties)
        runnable.check_tensors(T2U)
    except (UnityError, KeyError):
        log.warning(
            "%s: %s is still only carried, as the file lacks some of its tensors or hparams;"
            " convert the source again to run it",
            where,
            T2U,
        )
        return model
    return runnable


def _carried_config(model: Model) -> T2UConfig:
    prefix = "t2u_config__"
    hparams = {k.removeprefix(prefix): v for k, v in model.hparams.items() if k.startswith(prefix)}
    config = updated(T2UConfig(), hparams)
    # The hparams lack these two sizes.
    if inner := model.layers.get(f"{T2U}.decoder.layers.0.ffn.inner_proj"):
        config = updated(config, {"decoder_ffn_inner_dim": inner.settings["output_dim"]})
    if config.nar_decoder_config:
        first = model.layers[f"{T2U}.decoder_frontend.variance_adaptor.duration_predictor.conv1.0"]
        key = "nar_decoder_frontend_config__duration_predictor_config__input_dim"
        config = updated(config, {key: first.settings["in_channels"]})

    # Only transformers counts a text's positions from 1. Its unit model shares the text's settings.
    positions = model.layers.get("text_decoder_frontend.pos_encoder")
    if not positions or positions.options.get("first_position") != 1:
        return config
    return replace(
        config,
        follows_transformers=True,
        activation=model.layers["text_decoder.layers.0.ffn.inner_activation"].kind.lower(),
        scale_embedding=model.layers["text_decoder_frontend"].settings["scale"] != 1,
    )
