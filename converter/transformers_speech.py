"""What transformers saves for speaking: a vocoder, and tables in the generation config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unity_ggml.base.errors import errors_about
from unity_ggml.converter.hub.repository import CONFIG, GENERATION_CONFIG, Repository
from unity_ggml.converter.readers.checkpoint import Checkpoint
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.shards import Shards
from unity_ggml.converter.readers.wrappers import unwrap_keys
from unity_ggml.converter.vocoder_weights import TRANSFORMERS_RULES, match_vocoder
from unity_ggml.formats import Model, UnityError, Value, Vocabulary
from unity_ggml.formats.architectures.config import from_settings, size
from unity_ggml.formats.architectures.vocoder import VocoderConfig, VocoderDurationConfig
from unity_ggml.formats.speech import VOCODER, pack_table, with_options

Settings = Mapping[str, Any]

_PUBLISHED = VocoderConfig()
_TOP_NAMES = (
    *("unit_embedding", "speaker_embedding", "language_embedding"),
    *("dur_predictor", "hifi_gan"),
)
_UNKNOWN_CHARACTER = 1  # transformers has this in its code.


@dataclass(frozen=True)
class _Sizes:
    """The vocoder's sizes that transformers names differently from Meta's code."""

    unit_hifi_gan_vocab_size: int = size(_PUBLISHED.num_embeddings)
    unit_embed_dim: int = size(_PUBLISHED.embedding_dim)
    vocoder_num_langs: int = size(_PUBLISHED.num_langs)
    lang_embed_dim: int = size(_PUBLISHED.lang_embedding_dim)
    vocoder_num_spkrs: int = size(_PUBLISHED.num_spkrs)
    spkr_embed_dim: int = size(_PUBLISHED.spkr_embedding_dim)
    variance_predictor_kernel_size: int = size(3)


def _vocoder_config(settings: Settings) -> VocoderConfig:
    c = from_settings(_Sizes(), settings)
    dim = c.unit_embed_dim
    config = VocoderConfig(
        model_in_dim=c.lang_embed_dim + dim + c.spkr_embed_dim,
        num_embeddings=c.unit_hifi_gan_vocab_size,
        embedding_dim=dim,
        dur_predictor_params=VocoderDurationConfig(dim, dim, c.variance_predictor_kernel_size),
        lang_embedding_dim=c.lang_embed_dim,
        num_langs=c.vocoder_num_langs,
        spkr_embedding_dim=c.spkr_embed_dim,
        num_spkrs=c.vocoder_num_spkrs,
    )
    return from_settings(config, settings)


def _entries(table: object) -> list[tuple[str, int]]:
    """Returns the entries of a table in the generation config, or [] if it is missing."""
    items = table.items() if isinstance(table, dict) else ()
    return [(name, number) for name, number in items if type(number) is int]


def _language_table(table: object) -> str:
    return pack_table((code.strip("_"), number) for code, number in _entries(table))


def unit_tables(generation: Settings, vocabulary: Vocabulary | None) -> dict[str, Value]:
    """Returns the options that the text-to-unit model gets from a generation config."""
    tables: dict[str, Value] = {"languages": _language_table(generation.get("t2u_lang_code_to_id"))}
    texts, characters = generation.get("id_to_text"), _entries(generation.get("char_to_id"))
    if vocabulary and characters and isinstance(texts, dict):
        # As in transformers, a token that the table lacks is spelled "None".
        spelled = ((str(texts.get(str(token))), token) for token in range(len(vocabulary.pieces)))
        differing = [(text, token) for text, token in spelled if text != vocabulary.pieces[token]]
        tables["characters"] = pack_table(characters)
        tables["unknown_character"] = _UNKNOWN_CHARACTER
        tables["spellings"] = pack_table(differing)
    return tables


def read_vocoder(
    checkpoint: Checkpoint, settings: Settings, generation: Settings, where: object
) -> Model:
    """Returns the vocoder in `checkpoint`, which has only its tensors, under any prefix."""
    with errors_about(where):
        config = _vocoder_config(settings)
    tensors, _ = unwrap_keys(checkpoint, _TOP_NAMES, where)
    advice = f"Check that {CONFIG} is for this checkpoint, and correct its sizes."
    model = match_vocoder(config, tensors, TRANSFORMERS_RULES, where, advice)
    languages = _language_table(generation.get("vocoder_lang_code_to_id"))
    return with_options(model, VOCODER, {"languages": languages})


def load_vocoder(repository: Repository) -> Model:
    """Loads the vocoder of a whole SeamlessM4T model, or one that was saved alone."""
    settings = read_mapping(repository.first([CONFIG]))
    if not str(settings.get("model_type")).startswith("seamless_m4t"):
        raise UnityError(f"{repository.where} is not a SeamlessM4T model, and so has no vocoder")
    generation = repository.settings(GENERATION_CONFIG)
    if not _entries(generation.get("vocoder_lang_code_to_id")):
        raise UnityError(
            f"{repository.where} does not name its vocoder's languages;"
            f" its {GENERATION_CONFIG} needs a `vocoder_lang_code_to_id`"
        )
    shards = Shards(repository)
    keys = {key for key in shards.keys if not set(_TOP_NAMES).isdisjoint(key.split("."))}
    own = {key: tensor for key, tensor in shards.read(keys).items() if key in keys}
    if not own:
        raise UnityError(f"{shards.path} has no vocoder")
    return read_vocoder(own, settings, generation, shards.path)
