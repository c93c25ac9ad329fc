"""T5, Flan-T5, mT5 and MADLAD-400."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.family import PLAIN_TOKENIZERS, Family, Lexicon, Settings
from unity_ggml.converter.generation import GenerationConfig
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.tokenizers.unigram import read_t5_tokenizer
from unity_ggml.formats.architectures import t5
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.architectures.t5 import T5Config
from unity_ggml.formats.conventions import t5_protocol
from unity_ggml.formats.layer import Config
from unity_ggml.formats.parts import select
from unity_ggml.formats.protocol import Direction, Protocol

log = logging.getLogger(__name__)

_TRANSLATION = re.compile(r"translation_([a-z]{2,3})_to_([a-z]{2,3})")
_MT5 = {"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6}
_RULES = KeyRules(
    rename=[
        (r"^text_", ""),
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"^final_proj", "lm_head"),
        (r"coder\.layer_norm", "coder.final_layer_norm"),
        (r"\.layers\.", ".block."),
        (r"\.self_attn", ".layer.0.SelfAttention"),
        (r"\.encoder_decoder_attn", ".layer.1.EncDecAttention"),
        (r"^(encoder.*)\.ffn", r"\1.layer.1.DenseReluDense"),
        (r"^(decoder.*)\.ffn", r"\1.layer.2.DenseReluDense"),
        (r"(layer\.\d)\.\w+_layer_norm", r"\1.layer_norm"),
        (r"position_bias", "relative_attention_bias"),
        (r"\.([qkv])_proj", r".\1"),
        (r"Attention\.output_proj", "Attention.o"),
        (r"gate_proj", "wi_0"),
        (r"inner_proj", "wi", "wi_1"),
        (r"output_proj", "wo"),
    ],
    drop=[r"shared\.weight", r".*\.EncDecAttention\.relative_attention_bias\.weight"],
)


def _is_encoder_alone(settings: Settings) -> bool:
    """Returns whether the config is that of a class without a decoder, such as `T5EncoderModel`."""
    classes = str(settings.get("architectures"))
    has_such_class = "EncoderModel" in classes or "ForTokenClassification" in classes
    return has_such_class or settings.get("is_encoder_decoder") is False


def _config(settings: Settings, keys: Collection[str] = ()) -> T5Config:
    given = {key: value for key, value in settings.items() if value is not None}
    is_mt5 = given.get("model_type") == "mt5"
    if is_mt5:
        given = _MT5 | given

    projection = given.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    if not isinstance(projection, str):
        raise UnityError(f"feed_forward_proj must be of type str, not {projection!r}")
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    implied = {
        "num_decoder_layers": given.get("num_layers", T5Config.num_layers),
        "is_gated_act": projection.startswith("gated-"),
        "dense_act_fn": activation,
        # Before transformers 5 gave it a key of its own, this went with a tied output.
        "scale_decoder_outputs": not is_mt5 and given.get("tie_word_embeddings") is not False,
    }
    return from_settings(T5Config(), implied | given)


def _tasks(config: Settings) -> dict[str, Settings]:
    tasks = config.get("task_specific_params") or {}
    if not isinstance(tasks, dict) or not all(isinstance(each, dict) for each in tasks.values()):
        raise UnityError("task_specific_params must have keys and values for each task")
    return tasks


def _shared_search_settings(config: Settings) -> dict[str, Any]:
    """Returns the search settings on which all the translating tasks agree."""
    tasks = [task for name, task in _tasks(config).items() if _TRANSLATION.fullmatch(name)]
    if not tasks:
        return {}
    return {
        key: value
        for key, value in tasks[0].items()
        if key != "prefix" and all(task.get(key) == value for task in tasks)
    }


def _directions(config: Settings, where: str) -> list[Direction]:
    """Returns the translating tasks' prefixes, and warns of what the runtime will not follow."""
    shared = _shared_search_settings(config)
    prefixes, unfollowed = [], []
    for name, task in _tasks(config).items():
        languages, text = _TRANSLATION.fullmatch(name), task.get("prefix")
        # The runtime tokenizes a prefix apart from the text, so a space must separate the two.
        if languages and isinstance(text, str) and text.endswith(" ") and text.isprintable():
            prefixes.append(Direction(languages[1], languages[2], text.rstrip()))
            unfollowed += [f"{name}'s {key}" for key in task if key not in ("prefix", *shared)]
        else:
            unfollowed.append(name)
    if unfollowed:
        log.warning(
            "%s: these presets of its config are not stored: %s."
            " To use one, write its prefix in your text, and give its settings as options",
            where,
            ", ".join(unfollowed),
        )
    return prefixes


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    vocabulary = read_t5_tokenizer(repository, _config(settings).vocab_size)
    pieces, where = vocabulary.pieces, vocabulary.origin
    eos = settings.get("eos_token_id", 1)
    if pieces.index("</s>") not in (eos if isinstance(eos, list) else [eos]):
        raise UnityError(f"{where}: the config has </s> at id {eos}, but this tokenizer does not")
    start = settings.get("decoder_start_token_id")
    if start is None:
        start = settings.get("pad_token_id", 0)
    if type(start) is not int or not 0 <= start < len(pieces):
        raise UnityError(f"{where}: decoder_start_token_id = {start!r} is none of its tokens")
    return Lexicon(vocabulary, t5_protocol(pieces, start, _directions(settings, repository.where)))


def _encoder_lexicon(repository: Repository, settings: Settings) -> Lexicon:
    return _lexicon(repository, {**settings, "task_specific_params": None})


def _defaults(generation: GenerationConfig, protocol: Protocol) -> Config:
    generation.fill_in(_shared_search_settings(generation.config))
    return generation.for_translation(protocol)


_TOKENIZERS = ("T5Tokenizer", "MT5Tokenizer", *PLAIN_TOKENIZERS)
_ENCODER_ALONE = Family(
    "T5's encoder",
    [],
    _config,
    lambda config: select(t5.declare(config), ["text_encoder"]),
    replace(_RULES, drop=[*_RULES.drop, r"(decoder|lm_head)\..*"]),
    dict.fromkeys(_TOKENIZERS, _encoder_lexicon),
    lambda generation, protocol: {},
)
FAMILY = Family(
    "T5 with Flan-T5, mT5 and MADLAD-400",
    ["t5", "mt5"],
    _config,
    t5.declare,
    _RULES,
    dict.fromkeys(_TOKENIZERS, _lexicon),
    _defaults,
    variant=lambda settings: _ENCODER_ALONE if _is_encoder_alone(settings) else None,
)
