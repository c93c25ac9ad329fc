"""Meta's vocoders, which have cards and checkpoints of their own.

A card for a vocoder of other sizes, which lies beside its checkpoint, looks like this:

    name: my_vocoder
    base: vocoder_36langs
    checkpoint: my_vocoder.pt
    model_config:
      upsample_initial_channel: 256
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from unity_ggml.converter.hub import cards
from unity_ggml.converter.readers.checkpoint import read_checkpoint
from unity_ggml.converter.readers.documents import read_mappings
from unity_ggml.converter.readers.wrappers import unwrap_keys
from unity_ggml.converter.vocoder_weights import META_RULES, match_vocoder
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.architectures.config import updated
from unity_ggml.formats.architectures.vocoder import VocoderConfig
from unity_ggml.formats.speech import VOCODER, pack_table, with_options

_TOP_NAMES = ("dict", "spkr", "lang", "dur_predictor", "conv_pre", "ups", "resblocks", "conv_post")


@dataclass(frozen=True)
class VocoderCard:
    name: str
    config: VocoderConfig
    languages: Mapping[str, int]
    speakers: Mapping[str, int]
    """The first speaker of each language, which is its default."""
    checkpoint: cards.Location | None


@cache
def _built_in_fields() -> dict[str, dict[str, Any]]:
    documents = read_mappings(Path(__file__).with_name("vocoder_cards.yaml"))
    return {card["name"]: card for card in documents}


@cache
def built_in_vocoders() -> dict[str, VocoderCard]:
    known = _built_in_fields()
    return {name: _card(fields, known, Path()) for name, fields in known.items()}


def is_vocoder_card(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in cards.SUFFIXES:
        return False
    documents = read_mappings(path)
    return any(
        each.get("model_type") == cards.VOCODER_TYPE or str(each.get("base")) in _built_in_fields()
        for each in documents
    )


def read_vocoder_card(path: Path) -> VocoderCard:
    return cards.read_card_file(path, _built_in_fields(), _card)


def _card(fields: dict[str, Any], known: Mapping[str, dict[str, Any]], folder: Path) -> VocoderCard:
    lineage = cards.lineage_of(fields, known)
    merged = {key: value for each in lineage for key, value in each.items()}
    for key, expected in ("model_type", cards.VOCODER_TYPE), ("model_arch", "base"):
        if merged.get(key) != expected:
            raise UnityError(f"`{key}` is {merged.get(key)!r}, but a vocoder's is {expected}")
    config = VocoderConfig()
    voices: dict[str, Any] = {}
    for each in lineage:
        changes = dict(each.get("model_config") or {})
        given = changes.pop("lang_spkr_idx_map", {})
        if not isinstance(given, dict):
            given = {"multilingual": None}  # `_read_voices` reports it.
        voices |= given
        config = updated(config, changes)
    languages, speakers = _read_voices(voices, config)
    checkpoint = cards.locate(merged.get("checkpoint"), folder)
    return VocoderCard(merged["name"], config, languages, speakers, checkpoint)


def _read_voices(
    voices: Mapping[str, Any], config: VocoderConfig
) -> tuple[dict[str, int], dict[str, int]]:
    """Returns the row of each language, and the row of each language's first speaker."""

    def is_row(number: object, num_rows: int) -> bool:
        return type(number) is int and 0 <= number < num_rows

    languages, speakers = voices.get("multilingual"), voices.get("multispkr")
    if not languages or not isinstance(languages, dict) or not isinstance(speakers, dict):
        raise UnityError("its `lang_spkr_idx_map` must have `multilingual` and `multispkr`")
    for code, row in languages.items():
        own = speakers.get(code)
        if not isinstance(code, str):
            raise UnityError(f'the language {code!r} is not text; put a code like "no" in quotes')
        if not is_row(row, config.num_langs):
            raise UnityError(f"`multilingual` must give {code} a number under {config.num_langs}")
        if not own or not isinstance(own, list) or not is_row(own[0], config.num_spkrs):
            raise UnityError(f"`multispkr` must list speakers under {config.num_spkrs} for {code}")
    return languages, {code: speakers[code][0] for code in languages}


def load_meta_vocoder(card: VocoderCard, path: Path) -> Model:
    checkpoint, _ = unwrap_keys(read_checkpoint(path), _TOP_NAMES, path)
    if not any(key.startswith("conv_pre.") for key in checkpoint):
        raise UnityError(f"{path} is not the checkpoint of a vocoder")
    advice = (
        f"It was read as {card.name}. For other sizes, put beside it {path.stem}.yaml, a card with"
        " their `model_config`."
    )
    model = match_vocoder(card.config, checkpoint, META_RULES, path, advice)
    tables = {"languages": card.languages, "speakers": card.speakers}
    return with_options(model, VOCODER, {k: pack_table(each.items()) for k, each in tables.items()})
