"""Merges one of PEFT's LoRA adapters into a checkpoint, a few rows at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unity_ggml.base.errors import examples
from unity_ggml.converter.family import Family
from unity_ggml.converter.hub.repository import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Repository
from unity_ggml.converter.readers import token_tables, trainable_tokens
from unity_ggml.converter.readers.adapter_config import check_options
from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.formats import Tensor, UnityError
from unity_ggml.formats.tensor import Floats

_UPDATE_KEY = re.compile(
    r"(?P<module>.*?)\.(?:token_adapter\.)?"
    r"(?P<part>lora_(?:embedding_)?[AB]|lora_magnitude_vector|trainable_tokens_delta)(?:\.weight)?"
)
# Under these names, a wrapper of PEFT's keeps the layer that it wraps.
_FROZEN_LAYER = re.compile(r"((\.token_adapter)?\.base_layer|\.original_module)(?=\.)")
_TRAINED_ROWS = "trainable_tokens_delta"
_PEFT_PREFIX = "base_model.model."


@dataclass
class _Update:
    module: str
    """The name that PEFT knew it by, to which the config's patterns apply."""
    parts: dict[str, Tensor] = field(default_factory=dict)


class Adapter:
    """A LoRA adapter's options, which can be read before its base is known."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.options = repository.settings(ADAPTER_CONFIG)
        check_options(self.options, repository.where)
        self.base_name = str(self.options.get("base_model_name_or_path") or "")
        self.base_revision: str | None = self.options.get("revision")


class AdapterWeights:
    """An adapter's tensors, sorted into updates of the base's tensors and replacements for them."""

    def __init__(self, adapter: Adapter, family: Family) -> None:
        self._where = adapter.repository.where
        self._options = adapter.options
        self._family = family
        self._tables = family.tables
        self._input_table = family.input_table
        # All three are by the key of the base's tensor.
        self._updates: dict[str, _Update] = {}
        self._replacements: Checkpoint = {}
        self._trained_in_full: Checkpoint = {}

        saved = read_checkpoint(adapter.repository.first(ADAPTER_WEIGHTS))
        saved_keys, self.left_out = family.unwrap({key: key for key in saved}, self._where)
        modules_to_save = [f"{name}." for name in self._options.get("modules_to_save") or ()]
        for key, saved_key in saved_keys.items():
            tensor = saved[saved_key]
            peft_key = saved_key.removeprefix(_PEFT_PREFIX)
            if ".modules_to_save." in key:
                continue  # The same tensor is saved under the module's own name too.
            if update_key := _UPDATE_KEY.fullmatch(key):
                module = peft_key.removesuffix(key[update_key.end("module") :])
                update = self._updates.setdefault(f"{update_key['module']}.weight", _Update(module))
                update.parts[update_key["part"]] = tensor
            elif any(name in peft_key for name in modules_to_save) and not _FROZEN_LAYER.search(
                key
            ):
                self._trained_in_full[key] = tensor
            else:
                self._replacements[_FROZEN_LAYER.sub("", key)] = tensor

    def _error(self, message: str) -> UnityError:
        return UnityError(f"{self._where}: {message}")

    def num_rows(self, num_base_rows: object = None) -> int | None:
        """Returns the size of the vocabulary, if the adapter's tensors show it."""
        whole = self._replacements | self._trained_in_full
        sizes = [whole[key].num_rows for key in self._tables if key in whole]
        trained_ids = []
        for update in (self._updates[key] for key in self._tables if key in self._updates):
            if "lora_embedding_A" in update.parts:
                sizes.append(update.parts["lora_embedding_A"].row_size)
            elif "lora_B" in update.parts:
                sizes.append(update.parts["lora_B"].num_rows)
            else:
                trained_ids += self._listed_ids(update)
        if sizes:
            return sizes[0]
        if trained_ids and isinstance(num_base_rows, int):
            return max(num_base_rows, max(trained_ids) + 1)
        return None

    def merge(
        self, base: Checkpoint, unread: Collection[str], used: Collection[str], *, is_tied: bool
    ) -> Checkpoint:
        """Returns `base` with the adapter merged in.

        `unread` has the keys of the parts that are left out, and `used` those that the model
        computes with. `is_tied` is the config's `tie_word_embeddings`.
        """
        keys = [*self._replacements, *self._trained_in_full, *self._updates]
        if foreign := [key for key in keys if key not in base and key not in unread]:
            title = "this adapter is for another model; name its own with --base"
            raise self._error("\n".join([title, *examples("not in the base", foreign)]))
        trained_rows = self._trained_rows(is_tied)
        merged = self._with_replacements(base, used, trained_rows, is_tied)
        for key, weight in merged.items():
            if key in trained_rows:
                weight = self._with_trained_rows(weight, trained_rows[key])
            if key in self._updates and _TRAINED_ROWS not in self._updates[key].parts:
                weight = self._with_factors(weight, self._updates[key])
            merged[key] = weight
        return merged

    def _with_replacements(
        self,
        base: Checkpoint,
        used: Collection[str],
        trained_rows: Mapping[str, _Update],
        is_tied: bool,
    ) -> Checkpoint:
        """Returns `base` with the adapter's whole tensors, and its tables in the adapter's size."""
        num_base_rows = next((base[key].num_rows for key in self._tables if key in base), 0)
        num_rows = self.num_rows(num_base_rows) or num_base_rows
        is_resized = num_rows != num_base_rows
        if is_resized:
            base = token_tables.tied_anew(base, self._family, is_tied)
        tables = token_tables.frozen_tables(base, self._replacements, self._tables)
        # A table that was trained as a module of its own has left its tie.
        merged = base | self._replacements | tables | self._trained_in_full
        if is_resized:
            for key in tables:
                if key in used and key not in self._trained_in_full:
                    self._check_new_rows(key, merged[key], num_rows, trained_rows.get(key))
                if merged[key].num_rows == num_base_rows:
                    merged[key] = token_tables.resized(merged[key], num_rows)
            merged |= token_tables.resized_bias(base, num_rows)
        return {key: merged[key] for key in base}

    def _check_new_rows(
        self, key: str, table: Tensor, num_rows: int, trained: _Update | None
    ) -> None:
        """Raises unless each row that `table` lacks is among the `trained` ones."""
        known = set(self._listed_ids(trained) if trained else ())
        if any(index not in known for index in range(table.num_rows, num_rows)):
            raise self._error(
                f"this adapter was trained with {num_rows:,} tokens, but its base has"
                f" {table.num_rows:,}, and the new rows of {key} were not saved\n"
                "Save it with `save_pretrained(DIR, save_embedding_layers=True)`, merge it"
                " with `merge_and_unload()`, or name the resized model with --base."
            )

    def _trained_rows(self, is_tied: bool) -> dict[str, _Update]:
        """Returns, for each table that has trained rows, the update that holds them.

        PEFT gives the rows of the input embedding to the tables that are tied to it, unless the
        config asks for different tokens in them. The rows of any other table stay in that table.
        """
        own = {key: each for key, each in self._updates.items() if _TRAINED_ROWS in each.parts}
        if not is_tied or self._input_table not in own:
            return own
        tied_ids = [self._token_ids(own[key]) for key in self._tables if key in own]
        if any(ids != tied_ids[0] for ids in tied_ids):
            return own
        return dict.fromkeys(self._tables, own[self._input_table]) | own

    def _token_ids(self, update: _Update) -> Any:
        option = self._options.get("trainable_token_indices")
        return trainable_tokens.token_ids(option, update.module)

    def _listed_ids(self, update: _Update) -> list[int]:
        """Returns the numbers among `_token_ids`, which may be anything until they are checked."""
        ids = self._token_ids(update)
        return [index for index in ids if type(index) is int] if isinstance(ids, list) else []

    def _with_trained_rows(self, table: Tensor, update: _Update) -> Tensor:
        ids, trained = self._token_ids(update), update.parts[_TRAINED_ROWS]
        if not trainable_tokens.fits(ids, trained, table):
            raise self._error(f"trainable_token_indices does not fit {update.module}")
        return trainable_tokens.with_trained_rows(table, ids, trained)

    def _scale(self, module: str, rank: int) -> float:
        alpha = self._options.get("lora_alpha", 8)
        for pattern, value in (self._options.get("alpha_pattern") or {}).items():
            if re.fullmatch(rf"(.*\.)?({pattern})", module):
                alpha = value
                break
        if type(alpha) not in (int, float):
            raise self._error(f"lora_alpha must be a number, not {alpha!r}")
        return float(alpha) / (math.sqrt(rank) if self._options.get("use_rslora") else rank)

    def _with_factors(self, weight: Tensor, update: _Update) -> Tensor:
        """Returns `weight` plus the scaled product of the update's two low-rank factors."""
        module, parts = update.module, update.parts
        is_embedding = "lora_embedding_A" in parts
        if is_embedding:  # Its factors are those of the transposed table.
            a, b = parts.get("lora_embedding_A"), parts.get("lora_embedding_B")
            expected = weight.row_size, weight.num_rows
        else:
            a, b = parts.get("lora_A"), parts.get("lora_B")
            expected = weight.num_rows, weight.row_size
        if not a or not b or (b.num_rows, a.row_size) != expected or a.num_rows != b.row_size:
            raise self._error(f"the factors for {module} do not fit its shape, {weight.shape}")
        magnitude = parts.get("lora_magnitude_vector")
        if magnitude and (is_embedding or magnitude.size != weight.num_rows):
            raise self._error(f"DoRA is not supported for {module}; merge the adapter with PEFT")
        scale = self._scale(module, a.num_rows)

        def rows(start: int, stop: int) -> Floats:
            if is_embedding:
                left, right = a.floats()[:, start:stop].T, b.floats().T
            else:
                left, right = b.floats(start, stop), a.floats()
            # In f64, so that the result does not depend on the BLAS that sums it.
            values = weight.floats(start, stop) + scale * (left.astype(np.float64) @ right)
            if magnitude:
                lengths = magnitude.floats().reshape(-1, 1)[start:stop]
                values *= lengths / np.linalg.norm(values, axis=1, keepdims=True)
            return np.ascontiguousarray(values, np.float32)

        return Tensor.computed(weight.shape, rows)
