"""Merges one of PEFT's LoRA adapters into a checkpoint, a few rows at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from unity_ggml.converter.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.huggingface.repository import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Repository
from unity_ggml.formats import Tensor, UnityError
from unity_ggml.formats.errors import listing
from unity_ggml.formats.tensor import Floats

_UPDATE = re.compile(
    r"(.*?)\.(?:lora_(?:embedding_)?(A|B|magnitude)(?:_vector)?(?:\.weight)?|token_adapter\.trainable_tokens_(delta))"
)
_WRAPPERS = re.compile(r"^base_model\.model\.|\.(base_layer|token_adapter(?=\.base_layer))(?=\.)")
_UNSUPPORTED = (
    "fan_in_fan_out",
    "lora_bias",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
    "target_parameters",
)
# The other ways to start change the base model too, in a way that the adapter does not record.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


class Adapter:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._config = config = repository.settings(ADAPTER_CONFIG)
        refused = [key for key in _UNSUPPORTED if config.get(key)]
        if config.get("peft_type") != "LORA":
            refused.append("peft_type")
        if config.get("init_lora_weights", True) not in _PLAIN_STARTS:
            refused.append("init_lora_weights")
        if refused:
            raise self._error(
                f"{refused[0]} = {config.get(refused[0])!r} is not supported;"
                " merge the adapter with PEFT"
            )
        self.base_name = str(config.get("base_model_name_or_path") or "")
        self.base_revision: str | None = config.get("revision")

        self._updates: dict[str, dict[str, Tensor]] = {}
        self._replacements: Checkpoint = {}
        for key, tensor in read_checkpoint(repository.first(ADAPTER_WEIGHTS)).items():
            if found := _UPDATE.fullmatch(key := _WRAPPERS.sub("", key)):
                self._updates.setdefault(found[1], {})[found[2] or found[3]] = tensor
            else:
                self._replacements[key] = tensor

    def _error(self, message: str) -> UnityError:
        return UnityError(f"{self.repository.where}: {message}")

    def num_rows(self, tables: Sequence[str]) -> int | None:
        """The size of the vocabulary, if the adapter has a table of its own."""
        return next(
            (self._replacements[k].num_rows for k in tables if k in self._replacements), None
        )

    def merge(self, base: Checkpoint, tables: Sequence[str], unread: Collection[str]) -> Checkpoint:
        """`tables` are the names of the tied tables, and `unread` the keys of parts left out."""
        keys = [*self._replacements, *(f"{module}.weight" for module in self._updates)]
        if foreign := [key for key in keys if key not in base and key not in unread]:
            raise self._error(
                "\n".join(
                    ["this adapter is for another model", *listing("not in the base", foreign)]
                )
            )
        merged = base | {key: t for key, t in self._replacements.items() if key in base}
        # A table that was trained as a module of its own has left its tie. Any other has not.
        own = tuple(f"{name}.weight" for name in self._config.get("modules_to_save") or ())
        for new in (key for key in tables if key in self._replacements and key in base):
            for key in (key for key in tables if key not in self._replacements):
                is_tied = base[key] is base[new] and not new.endswith(own)
                if is_tied or merged[key].shape != merged[new].shape:
                    merged[key] = merged[new]
        for module, parts in self._updates.items():
            if (key := f"{module}.weight") not in merged:
                continue
            if "delta" in parts:
                table, updated = (
                    merged[key],
                    self._with_new_rows(module, merged[key], parts["delta"]),
                )
                merged |= {name: updated for name in tables if merged[name] is table} | {
                    key: updated
                }
            else:
                merged[key] = self._with_update(module, merged[key], parts)
        return merged

    def _by_pattern(self, module: str, patterns: Mapping[str, Any] | None, default: Any) -> Any:
        found = (
            v for key, v in (patterns or {}).items() if re.fullmatch(rf"(.*\.)?({key})", module)
        )
        return next(found, default)

    def _with_update(self, module: str, weight: Tensor, parts: Mapping[str, Tensor]) -> Tensor:
        a, b, magnitude = parts.get("A"), parts.get("B"), parts.get("magnitude")
        # An embedding's factors are those of the transposed table.
        is_embedding = bool(
            a
            and b
            and module.endswith(
                ("shared", "embed_tokens", "embed_char", "embed_positions", "embedding")
            )
        )
        expected = (weight.num_rows, weight.row_size)[:: -1 if is_embedding else 1]
        if not a or not b or (b.num_rows, a.row_size) != expected or a.num_rows != b.row_size:
            raise self._error(f"the factors for {module} do not fit its shape, {weight.shape}")
        if magnitude and (is_embedding or magnitude.size != weight.num_rows):
            raise self._error(f"DoRA is not supported for {module}; merge the adapter with PEFT")
        alpha = self._by_pattern(
            module, self._config.get("alpha_pattern"), self._config.get("lora_alpha", 8)
        )
        if type(alpha) not in (int, float):
            raise self._error(f"lora_alpha must be a number, not {alpha!r}")
        scale = alpha / (math.sqrt(a.num_rows) if self._config.get("use_rslora") else a.num_rows)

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

    def _with_new_rows(self, module: str, table: Tensor, trained: Tensor) -> Tensor:
        given = self._config.get("trainable_token_indices")
        ids = np.array(
            self._by_pattern(module, given, ()) if isinstance(given, dict) else given or ()
        )
        if trained.shape != (ids.size, table.row_size) or ids.max() >= table.num_rows:
            raise self._error(f"trainable_token_indices does not fit {module}")

        def rows(start: int, stop: int) -> Floats:
            values, inside = table.floats(start, stop).copy(), (start <= ids) & (ids < stop)
            values[ids[inside] - start] = trained.floats()[inside]
            return values

        return Tensor.computed(table.shape, rows)
