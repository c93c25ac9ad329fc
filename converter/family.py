"""What it takes to convert one family of models from transformers' layout."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from unity_ggml.converter import fairseq
from unity_ggml.converter.generation import GenerationConfig
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.keys import KeyRules
from unity_ggml.converter.readers.wrappers import unwrap_keys
from unity_ggml.formats import Model, Vocabulary
from unity_ggml.formats.layer import Config
from unity_ggml.formats.protocol import Protocol

Settings = Mapping[str, Any]
T = TypeVar("T")

PLAIN_TOKENIZERS = ("PreTrainedTokenizer", "TokenizersBackend")
"""These classes do only what their `tokenizer.json` says."""

TEXT_RULES = KeyRules(
    rename=[
        *fairseq.TRANSFORMER_LAYER,
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"_frontend\.pos_encoder", ".embed_positions"),
        (r"_frontend\.layer_norm", ".layernorm_embedding"),
        (r"^text_", ""),
        (r"^final_proj\.weight", "lm_head.weight"),
        (r"^final_proj\.bias", "final_logits_bias"),
    ],
    drop=[r"shared\.weight", r"(en|de)coder\.(version|embed_positions\.weights)"],
)
"""For BART and its descendants."""


class Lexicon(NamedTuple):
    """A model's tokens, and how they are used."""

    vocabulary: Vocabulary
    protocol: Protocol
    target_vocabulary: Vocabulary | None = None


def _with_bans(generation: GenerationConfig, lexicon: Lexicon, config: Any) -> Protocol:
    if not lexicon.protocol.target:
        return lexicon.protocol
    size = len((lexicon.target_vocabulary or lexicon.vocabulary).pieces)
    return replace(lexicon.protocol, never_written=generation.banned_tokens(size))


@dataclass(frozen=True)
class Family:
    """The defaults describe an encoder and a decoder that share one table of tokens."""

    title: str
    model_types: Collection[str]
    configure: Callable[[Settings, Collection[str]], Any]
    """Returns the architecture's config, given the settings and the checkpoint's keys."""
    declare: Callable[[Any], Model]
    rules: KeyRules
    """The rules for the keys that `unwrap` returns."""
    tokenizers: Mapping[str, Callable[[Repository, Settings], Lexicon]] = field(
        default_factory=dict
    )
    """A reader for each class of tokenizer. The first also reads one whose class is not named."""
    read_defaults: Callable[[GenerationConfig, Protocol], Config] = GenerationConfig.for_translation
    """Returns the defaults of the runtime's options."""
    usual_tokenizer: Callable[[Settings], str] = lambda settings: ""
    """Returns the hub id of the tokenizer that a model without one needs, if that is known."""
    read_protocol: Callable[[GenerationConfig, Lexicon, Any], Protocol] = _with_bans
    """Returns the lexicon's protocol with what the generation config adds, given the config."""
    tables: Sequence[str] = (
        *("shared.weight", "decoder.embed_tokens.weight"),
        *("encoder.embed_tokens.weight", "lm_head.weight"),
    )
    """The keys of the tied tables. A missing one is the first that is there."""
    input_table: str = "shared.weight"
    """The one of the `tables` that `get_input_embeddings` gives."""
    output_table: str = "lm_head.weight"
    top_names: Collection[str] = ("shared", "encoder", "decoder", "lm_head", "final_logits_bias")
    """What a key starts with, after any `model.` or `transformer.` that a task's class adds."""
    heads: Collection[str] = ()
    """The `top_names` of layers that come after all that we run."""
    more_settings: Sequence[str] = ()
    """Other files that have settings, besides `config.json`."""
    variant: Callable[[Settings], Family | None] = lambda settings: None
    """Returns the family to use instead, for a config that has other parts or tables."""

    def unwrap(self, entries: Mapping[str, T], where: object) -> tuple[dict[str, T], list[str]]:
        """Returns the entries under the bare model's keys, and the keys that are left out."""
        bare, outside = unwrap_keys(entries, self.top_names, where)
        heads = [key for key in bare if key.partition(".")[0] in self.heads]
        return {key: entry for key, entry in bare.items() if key not in heads}, outside + heads
