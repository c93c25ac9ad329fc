"""A model's generation config, as the defaults of the runtime's options."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any

from unity_ggml.converter.hub.repository import GENERATION_CONFIG, Repository
from unity_ggml.formats import UnityError, Value
from unity_ggml.formats.protocol import TO, Protocol

log = logging.getLogger(__name__)

# What transformers does when a config is silent.
_DEFAULTS: dict[str, Any] = {
    "decoder_start_token_id": None,
    "do_sample": False,
    "early_stopping": False,
    "eos_token_id": None,
    "force_bos_token_to_be_generated": False,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "length_penalty": 1.0,
    "max_length": None,
    "max_new_tokens": None,
    "min_length": 0,
    "min_new_tokens": None,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "repetition_penalty": 1.0,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "bad_words_ids": None,
    "renormalize_logits": False,
    "suppress_tokens": None,
    # The runtime has none of these.
    "begin_suppress_tokens": None,
    "diversity_penalty": 0.0,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "exponential_decay_length_penalty": None,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "typical_p": 1.0,
}
_LARGE = 1 << 30
_RANGES: dict[str, tuple[float, float]] = {
    "forced_bos_token_id": (0, _LARGE),
    "length_penalty": (-10.0, 10.0),
    "max_length": (1, _LARGE),
    "max_new_tokens": (0, _LARGE),
    "min_length": (-_LARGE, _LARGE),
    "min_new_tokens": (-_LARGE, _LARGE),
    "no_repeat_ngram_size": (0, _LARGE),
    "num_beams": (1, 1024),
    "repetition_penalty": (0.001, 1000.0),
    "temperature": (0.0, 1e6),
    "top_k": (0, _LARGE),
    "top_p": (0.0, 1.0),
}
_FIRST_TOKENS = ("decoder_start_token_id", "forced_bos_token_id")
_ENDS = ("eos_token_id", "forced_eos_token_id")
_BANS = ("bad_words_ids", "suppress_tokens")
_LIMITS = ("max_length", "max_new_tokens")
_SEARCH = (
    *("num_beams", "length_penalty", "early_stopping", "no_repeat_ngram_size"),
    *("min_length", "min_new_tokens", "forced_bos_token_id", "forced_eos_token_id"),
)
_ONLY_FOR_SAMPLING = ("temperature", "top_k", "top_p")
_SAMPLING = ("do_sample", "repetition_penalty", "no_repeat_ngram_size", *_ONLY_FOR_SAMPLING)
# Bookkeeping, ways to get the same tokens faster, and SeamlessM4T's tables.
_WITHOUT_EFFECT = re.compile(
    r"_.*|transformers_version|(bos|pad)_token_id|use_cache|cache_.*|output_.*|return_dict_.*"
    r"|.*assistant.*|target_lookbehind|.*_to_(id|code_id|text)"
)
_SEARCH_RULES = {False: "transformers", True: "transformers_early", "never": "transformers_never"}


class GenerationConfig:
    """The settings that a model's author chose."""

    def __init__(self, repository: Repository, config: Mapping[str, Any]) -> None:
        """Reads the repository's generation config or, as older models have none, `config`."""
        path = repository.find(GENERATION_CONFIG)
        self.where = path if path and repository.is_local else repository.where
        if path:
            try:
                settings = repository.settings(GENERATION_CONFIG)
            except UnityError as error:
                raise UnityError(f"{error}; mend it, or delete it to do without it") from None
        else:
            settings = {key: value for key, value in config.items() if key in _DEFAULTS}
        self.config = config
        self.given = {key: value for key, value in settings.items() if value is not None}
        # The spelling of transformers 3, which it still follows.
        if self.given.pop("force_bos_token_to_be_generated", False):
            self.given.setdefault("forced_bos_token_id", config.get("bos_token_id") or 0)
        self._check_numbers()

    def _check_numbers(self) -> None:
        """Gives each number the type of its limits, or else drops it with a warning."""
        for key, (least, most) in _RANGES.items():
            if key not in self.given:
                continue
            value, kind = self.given[key], type(least)
            if type(value) in (int, float) and least <= value <= most and kind(value) == value:
                self.given[key] = kind(value)
            else:
                self.pass_over(key, f"it takes a number from {least} to {most}")

    def pass_over(self, key: str, reason: str) -> None:
        """Drops a setting, with a warning."""
        setting = f"{key} = {self.given.pop(key)!r:.40}"
        log.warning("%s: the runtime does not follow %s, as %s", self.where, setting, reason)

    def get(self, key: str) -> Any:
        return self.given.get(key, _DEFAULTS.get(key))

    def sets(self, key: str) -> bool:
        """Returns whether it gives a value other than transformers' default."""
        return bool(self.get(key) != _DEFAULTS.get(key))

    def fill_in(self, settings: Mapping[str, Any]) -> None:
        """Takes those of `settings` that the generation config does not give."""
        self.given = {**settings, **self.given}
        self._check_numbers()

    def banned_tokens(self, vocabulary_size: int) -> tuple[int, ...]:
        """Returns the tokens that are banned wherever they stand."""
        tokens = (token for key in _BANS for token in self._bans(key) if type(token) is int)
        return tuple(sorted({token for token in tokens if 0 <= token < vocabulary_size}))

    def _bans(self, key: str) -> list[Any]:
        """Returns what a setting bans: tokens, and lists for the sequences of several."""
        listed = self.get(key) or []
        if key == "suppress_tokens" or not isinstance(listed, list):
            return listed if isinstance(listed, list) else [[listed]]
        words = (word[0] if isinstance(word, list) and len(word) == 1 else word for word in listed)
        # transformers never takes the EOS for a bad word.
        return [word for word in words if self.get("eos_token_id") not in (word, [word])]

    def for_translation(
        self, protocol: Protocol, language_is_given: bool = False
    ) -> dict[str, Value]:
        """Returns the default options of `translate`, and warns of settings that it cannot follow.

        `language_is_given` says that transformers' `generate` takes the target language's token as
        a part of its input. A config that only limits the length describes no search, so the
        runtime keeps its own.
        """
        prefix_length, given_length = len(protocol.target), 2 if language_is_given else 1
        honoured = {*_LIMITS, *_SEARCH, *_ONLY_FOR_SAMPLING} - {*_FIRST_TOKENS, *_ENDS}
        honoured.update(key for key in _ENDS if self.get(key) in (*protocol.ends, [*protocol.ends]))
        banned = protocol.never_written
        honoured.update(key for key in _BANS if all(each in banned for each in self._bans(key)))

        options: dict[str, Value] = {}
        if self.get("renormalize_logits") is True:
            options["renormalize"] = True
            honoured.add("renormalize_logits")
        for key, item in zip(_FIRST_TOKENS, protocol.target, strict=False):
            codes = [code for code, token in protocol.languages.items() if token == self.get(key)]
            if item == TO and codes and not language_is_given:
                options["tgt_lang"] = codes[0]
                honoured.add(key)
            elif self.get(key) in (item, [item]):
                honoured.add(key)
        if longest := self._total_length("max_length", "max_new_tokens", given_length):
            options["max_length"] = max(1, longest - prefix_length)
        if not self.given.keys().isdisjoint([*_SEARCH, "do_sample"]):
            options |= self._search_options()
            options["force_eos"] = "forced_eos_token_id" in honoured
            # transformers' minimum leaves out the final EOS, and ours counts it.
            shortest = self._total_length("min_length", "min_new_tokens", given_length) + 1
            if longest:
                shortest = min(shortest, longest)
            options["min_length"] = max(1, shortest - prefix_length)
            if language_is_given:
                options["language_is_given"] = True
        self.report_all_but(honoured)
        return options

    def _search_options(self) -> dict[str, Value]:
        early_stopping = self.get("early_stopping")
        if early_stopping not in (False, True, "never"):
            raise UnityError(f'{self.where}: early_stopping must be true, false or "never"')
        return {
            "beam_size": self.get("num_beams"),
            "len_penalty": self.get("length_penalty"),
            "no_repeat_ngram": self.get("no_repeat_ngram_size"),
            "search_rule": _SEARCH_RULES[early_stopping],
        }

    def for_language_model(self) -> dict[str, Value]:
        """Returns the default options of `generate`, and warns of settings that it cannot follow.

        If the config only limits the length, the runtime keeps its own way of sampling.
        """
        options: dict[str, Value] = {}
        if "max_new_tokens" in self.given:
            options["max_tokens"] = self.get("max_new_tokens")
        elif "max_length" in self.given:
            options["max_tokens"] = options["max_seq_len"] = self.get("max_length")
        if not self.given.keys().isdisjoint([*_SAMPLING, "num_beams"]):
            options |= {
                "temperature": self.get("temperature") if self.get("do_sample") else 0.0,
                "top_k": self.get("top_k"),
                "top_p": self.get("top_p"),
                "repeat_penalty": self.get("repetition_penalty"),
                "repeat_last_n": -1,
                "no_repeat_ngram": self.get("no_repeat_ngram_size"),
            }
        self.report_all_but({*_LIMITS, *_SAMPLING, "eos_token_id"})
        return options

    def _total_length(self, total_key: str, new_key: str, given_length: int) -> int:
        """Returns the limit on a whole sequence's length, or 0. `new_key` takes precedence."""
        if new_key in self.given:
            return int(given_length + self.get(new_key))
        return int(self.get(total_key)) if total_key in self.given else 0

    def report_all_but(self, honoured: set[str]) -> None:
        """Warns of each other setting that would change what transformers writes."""

        def matters(key: str, value: Any) -> bool:
            if key in honoured or _WITHOUT_EFFECT.fullmatch(key):
                return False
            if key in _DEFAULTS:
                return value not in (_DEFAULTS[key], [])
            # An unknown setting is taken to be off when it is false, zero or empty.
            return bool(value)

        ignored = [f"{k} = {value!r:.40}" for k, value in self.given.items() if matters(k, value)]
        if ignored:
            log.warning("%s: the runtime does not follow %s", self.where, ", ".join(ignored))
