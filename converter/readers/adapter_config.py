"""The options of a PEFT adapter that we merge. Any other that is set is refused."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from unity_ggml.base.errors import UnityError

_READ = (
    *("peft_type", "base_model_name_or_path", "revision", "init_lora_weights"),
    *("lora_alpha", "alpha_pattern", "use_rslora", "modules_to_save", "trainable_token_indices"),
)
_SHOWN_BY_THE_TENSORS = (
    *("r", "rank_pattern", "target_modules", "exclude_modules", "layers_to_transform"),
    *("layers_pattern", "bias", "use_dora", "ensure_weight_tying"),
)
_FOR_TRAINING_ONLY = (
    *("task_type", "auto_mapping", "peft_version", "inference_mode", "runtime_config"),
    *("lora_dropout", "eva_config", "loftq_config", "corda_config", "astra_config"),
    "lora_ga_config",
)
# PEFT always writes these. They count only with `megatron_config` or `use_qalora`.
_DETAILS_OF_REFUSED_OPTIONS = ("megatron_core", "qalora_group_size")
_KNOWN = {*_READ, *_SHOWN_BY_THE_TENSORS, *_FOR_TRAINING_ONLY, *_DETAILS_OF_REFUSED_OPTIONS}

# The other ways to start change the base model too, in a way that the adapter does not record.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


def check_options(config: Mapping[str, Any], where: str) -> None:
    """Raises if the adapter's config sets an option that we cannot merge."""
    if config.get("peft_type") != "LORA":
        refused = ["peft_type"]
    else:
        refused = [key for key, value in config.items() if value and key not in _KNOWN]
        if config.get("init_lora_weights", True) not in _PLAIN_STARTS:
            refused.insert(0, "init_lora_weights")
    if refused:
        options = ", ".join(f"{key} = {config.get(key)!r}" for key in refused)
        raise UnityError(
            f"{where}: {options} is not supported; merge the adapter with PEFT's"
            " `merge_and_unload()`, and convert the result"
        )
