"""BART."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from unity_ggml.converter.family import PLAIN_TOKENIZERS, TEXT_RULES, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers.byte_pairs import read_byte_pairs
from unity_ggml.formats import Tensor
from unity_ggml.formats.architectures import bart
from unity_ggml.formats.architectures.config import ConfigT, from_settings
from unity_ggml.formats.protocol import SEQUENCE_TO_SEQUENCE, TEXT, Protocol


def read_config(defaults: ConfigT, settings: Settings, keys: Collection[str] = ()) -> ConfigT:
    """Only the checkpoint says whether BART, or one of its descendants, has an output bias."""
    return from_settings(defaults, {**settings, "has_logits_bias": "final_logits_bias" in keys})


_config = partial(read_config, bart.BartConfig())


def _without_reserved_rows(table: Tensor) -> Tensor:
    """Returns BART's table of positions without the two rows before that of position 0."""
    if len(table.shape) != 2:
        return table
    shape = (table.num_rows - 2, table.row_size)
    return replace(table, shape=shape, read=lambda start, stop: table.read(start + 2, stop + 2))


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    config = _config(settings)
    vocabulary = read_byte_pairs(repository, config.vocab_size)
    bos, eos = map(vocabulary.pieces.index, ("<s>", "</s>"))
    forced = config.forced_bos_token_id
    target = (eos, forced) if forced is not None and forced < config.vocab_size else (eos,)
    protocol = Protocol(
        SEQUENCE_TO_SEQUENCE, (bos, TEXT, eos), target, (eos,), sentence_level=False
    )
    return Lexicon(vocabulary, protocol)


_POSITIONS = [f"text_{stack}_frontend.pos_encoder.weight" for stack in ("encoder", "decoder")]
FAMILY = Family(
    "BART",
    ["bart"],
    _config,
    bart.declare,
    replace(TEXT_RULES, fix=dict.fromkeys(_POSITIONS, _without_reserved_rows)),
    dict.fromkeys(["BartTokenizer", "RobertaTokenizer", *PLAIN_TOKENIZERS], _lexicon),
)
