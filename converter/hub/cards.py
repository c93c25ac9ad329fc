"""Asset cards: fairseq2's description of a model's architecture, languages and files.

A card has a `name`, and a `base` that is built in or is another document of its file. Without one
it gives `model_type`, `model_arch` and `langs`. It may give `checkpoint`, `tokenizer`,
`model_config`, `default_lang` and `license`. A file beside the card stands for a URL of its name.

A model that speaks also needs `num_units`, `unit_langs` and, in SeamlessM4T v2, `char_tokenizer`.
Our own field `vocoder` names the card or file that `--parts vocoder` brings. With `tokenizer_type:
plain_spm`, as in Meta's on-device models, the languages are numbered alphabetically and a few rows
of the embedding may have no token.

`later_cards.py` reads the fields of fairseq2 up to 0.8.
"""

from __future__ import annotations

import difflib
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from unity_ggml.base.errors import errors_about
from unity_ggml.converter.hub.later_cards import Fields, restated
from unity_ggml.converter.readers.documents import read_mappings
from unity_ggml.converter.supported import LONE_VOCODER, not_supported
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.architectures import nllb, unity, w2v_bert
from unity_ggml.formats.architectures.config import updated
from unity_ggml.formats.architectures.nllb import NllbConfig
from unity_ggml.formats.architectures.unity import SpeechEncoderConfig, UnitYConfig

log = logging.getLogger(__name__)

CardT = TypeVar("CardT")
Config = UnitYConfig | NllbConfig | SpeechEncoderConfig

VOCODER_TYPE = "vocoder_code_hifigan"
SUFFIXES = (".json", ".yaml", ".yml")
_PRESETS: dict[str, Mapping[str, Config]] = {
    "unity": unity.PRESETS,
    "nllb": nllb.PRESETS,
    "w2vbert": w2v_bert.FAIRSEQ2_PRESETS,
}
# The defaults of fairseq2's config classes, which a card with no `model_arch` gets.
_DEFAULT_PRESETS = {"nllb": "dense_1b", "w2vbert": "600m"}
_TOKENIZER_FIELDS = ("tokenizer", "tokenizer_type", "langs", "default_lang")
_TEXT_FIELDS = (
    *("name", "base", "model_type", "model_arch", "license", "tokenizer_ref"),
    *("checkpoint", "tokenizer", "char_tokenizer", "tokenizer_type", "default_lang", "vocoder"),
)

_UNSUPPORTED = {
    "moe": "NLLB's mixture of experts",
    "seamless_expressivity": "SeamlessExpressive",
    "seamless_streaming": "SeamlessStreaming",
}

Location = Path | str
"""A local file, or a URL."""


@dataclass(frozen=True)
class Card:
    name: str
    config: Config
    langs: tuple[str, ...]
    default_lang: str
    plain_tokenizer: bool
    """The SentencePiece ids are the token ids, and sources have no language token."""
    checkpoint: Location | None
    tokenizer: Location | None
    licenses: tuple[str, ...]
    """Those of its bases, starting with the most distant, and then its own."""
    char_tokenizer: Location | None = None
    folder: Path | None = None
    """Where the card is, if it was read from a file."""
    num_units: int = 0
    unit_langs: tuple[str, ...] = ()
    vocoder: str = ""
    """The card or the file that `--parts vocoder` brings."""


def declare(config: Config) -> Model:
    """Returns the model that `config` describes, without tensors."""
    if isinstance(config, SpeechEncoderConfig):
        return w2v_bert.declare_fairseq2(config)
    return unity.declare(config) if isinstance(config, UnitYConfig) else nllb.declare(config)


@cache
def _built_in_fields() -> dict[str, dict[str, Any]]:
    return {card["name"]: card for card in read_mappings(Path(__file__).with_name("cards.yaml"))}


@cache
def built_in_cards() -> dict[str, Card]:
    """Returns, by name, the built-in cards that have a checkpoint."""
    known = _built_in_fields()
    return {
        name: _card(fields, known, Path())
        for name, fields in known.items()
        if "checkpoint" in fields
    }


def suggest_cards(name: str) -> str:
    """Returns advice for someone who asked for the unknown card `name`."""
    if "vocoder" in name.lower():
        return LONE_VOCODER
    for word, kind in _UNSUPPORTED.items():
        if word in name.lower():
            return not_supported(kind)
    if "whisper" in name.lower():
        return "a hub id starts with its owner, as openai/whisper-base does"
    by_lower_case = {each.lower(): each for each in built_in_cards()}
    close = difflib.get_close_matches(name.lower(), by_lower_case, 1, 0.8)
    listed = f"the built-in cards are {', '.join(built_in_cards())}"
    return f"did you mean {by_lower_case[close[0]]}? ({listed})" if close else listed


def named_card(name: str, changes: Fields | None = None) -> Card | None:
    """Returns the card from fairseq2's asset store, or else the built-in one, or else None."""
    known = _built_in_fields() | (stored := _from_asset_store(name))
    if not stored and (name not in known or not (changes or "checkpoint" in known[name])):
        return None
    with errors_about(f"the card {name}"):
        return _card(known[name], known, Path(), changes)


def _from_asset_store(name: str) -> dict[str, Fields]:
    """Returns the fields of the card and of each of its bases, or {} if the store lacks it."""
    if not find_spec("fairseq2") or Path(name).name != name or "@" in name:
        return {}
    try:
        assets = import_module("fairseq2.assets")
        if find_spec("seamless_communication"):
            import_module("seamless_communication")  # Adds its cards to the store.
        store = assets.asset_store if hasattr(assets, "asset_store") else assets.get_asset_store()
        card = store.retrieve_card(name)
    except Exception as error:  # Importing fairseq2 fails in many ways beside the wrong PyTorch.
        if type(error).__name__ != "AssetNotFoundError":
            log.warning("fairseq2's asset store cannot be used: %s", error)
        return {}
    known = {}
    while card:
        fields = {key: str(v) if isinstance(v, Path) else v for key, v in card.metadata.items()}
        known[card.name] = _built_in_fields().get(card.name, {}) | fields | {"name": card.name}
        card = card.base
    return known


def load_card(card: str | Path, changes: Fields | None = None) -> Card:
    """Returns the card in the file `card` or, if there is no such file, the card of that name.

    `changes` are fields that apply after the card's own.
    """
    path = Path(card)
    if not path.is_file():
        if found := named_card(str(card), changes):
            return found
        raise UnityError(f"{card}: no such card or file; {suggest_cards(str(card))}")
    found = read_card_file(path, _built_in_fields(), partial(_card, changes=changes))
    return replace(found, folder=path.parent)


def read_card_file(
    path: Path,
    built_in: Mapping[str, Fields],
    make_card: Callable[[Fields, Mapping[str, Fields], Path], CardT],
) -> CardT:
    """Returns the one card in a file, which may also hold that card's bases."""
    documents = read_mappings(path)
    with errors_about(path):
        for document in documents:
            _check_types(document)
        bases = {each.get(key) for each in documents for key in ("base", "tokenizer_ref")}
        leaves = [document for document in documents if document.get("name", "") not in bases]
        if len(leaves) > 1:
            raise UnityError(f"it describes {len(leaves)} models; keep one card and its bases")
        card_fields = leaves[0] if leaves else documents[0]
        others = {each.get("name", ""): each for each in documents if each is not card_fields}
        name = path.resolve().parent.name if path.stem == "card" else path.stem
        return make_card({"name": name} | card_fields, {**built_in, **others}, path.parent)


def find_card(folder: Path, stem: str = "card") -> Path | None:
    """Returns the folder's card: `STEM.yaml`, `card.json` or the like, or its only YAML card."""
    for name in f"{stem}.yaml", f"{stem}.yml", *(f"card{suffix}" for suffix in SUFFIXES):
        if (folder / name).is_file():
            return folder / name
    files = [*folder.glob("*.yaml"), *folder.glob("*.yml")]
    texts = {path: path.read_bytes() for path in files if path.is_file()}
    cards = [
        path
        for path, text in texts.items()
        if (b"model_arch" in text or b"model_family" in text) and VOCODER_TYPE.encode() not in text
    ]
    return cards[0] if len(cards) == 1 else None


def _check_types(fields: Mapping[str, Any]) -> None:
    for key in _TEXT_FIELDS:
        if not isinstance(fields.get(key) or "", str):
            raise UnityError(f"`{key}` must be text, not {fields[key]!r}; put it in quotes")
    for key, langs in (
        ("langs", fields.get("langs", [])),
        ("unit_langs", fields.get("unit_langs") or []),
    ):
        if not isinstance(langs, list) or not all(isinstance(code, str) and code for code in langs):
            raise UnityError(
                f'`{key}` must be a list of codes; in YAML, put a code like "no" in quotes'
            )
    num_units = fields.get("num_units") or 0
    if type(num_units) is not int or num_units < 0:
        raise UnityError(f"`num_units` must be a whole number, not {num_units!r}")
    if not isinstance(fields.get("model_config") or {}, dict):
        raise UnityError("`model_config` must have keys and values")


def lineage_of(fields: Fields, known: Mapping[str, Fields]) -> list[Fields]:
    """Returns the card's bases, starting with the most distant, and then the card itself."""
    lineage, unused = [fields], dict(known)
    while base := lineage[0].get("base"):
        if base not in unused:
            raise UnityError(f"its base {base!r} is not built in or in this file, or is circular")
        lineage.insert(0, unused.pop(base))
    return lineage


def _restated_lineage(lineage: list[Fields], known: Mapping[str, Fields]) -> list[Fields]:
    """Returns the cards in fairseq2 0.2's fields, each with any tokenizer that it refers to."""
    cards = []
    for fields in map(restated, lineage):
        _check_types(fields)
        if name := fields.get("tokenizer_ref"):
            others = {**_from_asset_store(name), **known}
            if name not in others:
                raise UnityError(f"its tokenizer is that of the unknown card {name!r}")
            theirs = [each | {"tokenizer_ref": ""} for each in lineage_of(others[name], others)]
            for each in _restated_lineage(theirs, others):
                cards.append({key: each[key] for key in _TOKENIZER_FIELDS if key in each})
        cards.append(fields)
    return cards


def _card(
    fields: Fields, known: Mapping[str, Fields], folder: Path, changes: Fields | None = None
) -> Card:
    lineage = _restated_lineage([*lineage_of(fields, known), changes or {}], known)
    merged = {key: value for each in lineage for key, value in each.items()}
    if merged.get("model_type") == VOCODER_TYPE:
        raise UnityError(LONE_VOCODER)

    def choose(key: str, choices: Mapping[str, Any]) -> Any:
        if merged.get(key) not in choices:
            raise UnityError(f"`{key}` is {merged.get(key)!r}, not one of {', '.join(choices)}")
        return choices[merged[key]]

    presets = choose("model_type", _PRESETS)
    merged["model_arch"] = merged.get("model_arch") or _DEFAULT_PRESETS.get(merged["model_type"])
    config = choose("model_arch", presets)
    for each in lineage:
        config = updated(config, each.get("model_config") or {})
    langs = tuple(merged.get("langs", ()))
    if repeated := [lang for lang, count in Counter(langs).items() if count > 1]:
        raise UnityError(f"`langs` has {repeated[0]} twice")
    default_lang = merged.get("default_lang") or ""
    if default_lang and default_lang not in langs:
        raise UnityError(f"its `default_lang`, {default_lang}, is not in `langs`")
    vocoder = merged.get("vocoder") or ""
    if vocoder and (folder / vocoder).exists():
        vocoder = str(folder / vocoder)
    return Card(
        name=merged["name"] or "model",
        config=config,
        langs=langs,
        default_lang=default_lang,
        plain_tokenizer=merged.get("tokenizer_type") == "plain_spm",
        checkpoint=locate(merged.get("checkpoint"), folder),
        tokenizer=locate(merged.get("tokenizer"), folder),
        licenses=tuple(each["license"] for each in lineage if each.get("license")),
        char_tokenizer=locate(merged.get("char_tokenizer"), folder),
        num_units=merged.get("num_units") or 0,
        unit_langs=tuple(merged.get("unit_langs") or ()) if merged.get("num_units") else (),
        vocoder=vocoder,
    )


def locate(value: str | None, folder: Path) -> Location | None:
    """Returns the URL or the file that a card's field names. A path is relative to `folder`."""
    if not value:
        return None
    if value.startswith(("http://", "https://")):
        return value
    path = unquote(value.removeprefix("file://")) if value.startswith("file://") else value
    return folder / Path(path).expanduser()
