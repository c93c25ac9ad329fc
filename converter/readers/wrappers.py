"""Takes a model out of the wrappers that training puts around it and around its layers."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from unity_ggml.base.errors import UnityError

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)

T = TypeVar("T")
Names = tuple[str, ...]
"""The parts of a key, between its dots."""

# For each class of wrapper, the attribute that holds the wrapped module.
_LAYER_WRAPPERS = {
    "OptimizedModule": "_orig_mod",  # torch.compile
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "FlattenParamsWrapper": "_fpw_module",  # Inside fairscale's FSDP.
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "_FabricModule": "_forward_module",
}
_MODEL_WRAPPERS = {"LightningModule": "model", "UnitYFinetuneWrapper": "model"}

_OUTPUTS = {"lm_head", "proj_out"}
_PEFT_KEY = re.compile(r"\.(lora_(embedding_)?[AB]|base_layer|modules_to_save)(\.|$)")


def unwrap_keys(
    entries: Mapping[str, T], top_names: Collection[str], where: object
) -> tuple[dict[str, T], list[str]]:
    """Returns the entries under the bare model's keys, and the keys that are not the model's.

    A key of the bare model starts with one of `top_names`. Whatever stands before that is the
    path to the model inside a trainer or a task's class, as in `model.wav2vec2_bert.`. A tensor
    that is not under such a path belongs to that trainer or class.
    """
    names = {key: _without_layer_wrappers(key) for key in entries}
    paths = _paths_to_model(names, top_names)
    counts = Counter(path for path in paths.values() if path is not None)
    # The output stands beside the bare model, and may have most of a small adapter's tensors.
    inner = {
        path for key, path in paths.items() if path is not None and _OUTPUTS.isdisjoint(names[key])
    }
    main_path = max(counts, key=lambda path: (path in inner, counts[path]), default=())

    original_keys: dict[str, str] = {}
    for key, path in paths.items():
        # An unknown layer among the model's own stays, so that it is reported as a mismatch.
        if path is None and _starts_with(names[key], main_path):
            path = paths[key] = main_path
        if path is None:
            continue
        bare_key = ".".join(names[key][len(path) :])
        if bare_key in original_keys:
            raise UnityError(
                f"{where}: {original_keys[bare_key]} and {key} are both {bare_key} without their"
                " wrappers; save the state dict of one model alone"
            )
        original_keys[bare_key] = key

    def belongs_to_model(key: str) -> bool:
        """Returns whether the key is in the bare model, or beside it as a task's output may be."""
        path = paths[key]
        return path is not None and _starts_with(main_path, path)

    bare = {name: entries[key] for name, key in original_keys.items() if belongs_to_model(key)}
    return bare, [key for key in entries if not belongs_to_model(key)]


def _without_layer_wrappers(key: str) -> Names:
    return tuple(name for name in key.split(".") if name not in _LAYER_WRAPPERS.values())


def _starts_with(names: Names, start: Names) -> bool:
    return names[: len(start)] == start


def _paths_to_model(
    keys: Mapping[str, Names], top_names: Collection[str]
) -> dict[str, Names | None]:
    """Returns, for each key, what precedes its top-level layer, or None if it has no such layer."""
    places = {
        key: [place for place, name in enumerate(names) if name in top_names]
        for key, names in keys.items()
    }
    # A trainer may hold the whole model in an attribute that is named like one of its parts.
    outermost = {keys[key][own[0]] for key, own in places.items() if own}
    next_inside = set()
    for key, own in places.items():
        if len(own) > 1 and keys[key][own[0] + 1 : own[1]] in ((), ("model",)):
            next_inside.add(keys[key][own[1]])
    depth = 1 if len(outermost) == 1 and len(next_inside) > 1 else 0
    return {
        key: keys[key][: own[depth]] if len(own) > depth else None for key, own in places.items()
    }


def warn_of_left_out(keys: Iterable[str], where: object) -> None:
    """Warns, in one line, that the layers which own `keys` were left out."""
    layers = set()
    for key in keys:
        names = _without_layer_wrappers(key)
        own_names = [name for name in names if name not in ("model", "base_model")]
        layers.add(own_names[0] if own_names else key)
    if layers:
        log.warning(
            "%s: left out %s, because the runtime does not run a task's head or a trainer's layers",
            where,
            ", ".join(sorted(layers)),
        )


def refuse_unmerged_adapter(keys: Iterable[str], where: object) -> None:
    """Raises if `keys` has LoRA tensors, which cannot be merged without the adapter's config."""
    if example := next(filter(_PEFT_KEY.search, keys), None):
        raise UnityError(
            f"{where} still holds a LoRA adapter's tensors, such as {example}\n"
            "Merge the adapter first, with PEFT's `model.merge_and_unload().save_pretrained(DIR)`."
            " Or save it alone with `model.save_pretrained(DIR)`, and convert that with --base."
        )


def unwrap_module(module: Module) -> Module:
    """Returns the live module inside any wrappers. Those around its own layers stay."""
    while attribute := _wrapped_attribute(module):
        module = getattr(module, attribute)
    return module


def unwrapped_state(module: Module) -> dict[str, Any]:
    """Returns a live module's state dict, without the wrappers' names in its keys.

    A layer that merely has the name of a wrapper's attribute keeps it.
    """
    state = {}
    for key, tensor in module.state_dict().items():
        owner: Any = module
        kept = []
        for name in key.split("."):
            if name != _wrapped_attribute(owner):
                kept.append(name)
            owner = getattr(owner, name, None)
        state[".".join(kept)] = tensor
    return state


def _wrapped_attribute(module: Any) -> str | None:
    """Returns the attribute that holds the wrapped module, or None if `module` is no wrapper."""
    for parent_class in type(module).__mro__:
        if parent_class.__name__ in _LAYER_WRAPPERS:
            return _LAYER_WRAPPERS[parent_class.__name__]
        if attribute := _MODEL_WRAPPERS.get(parent_class.__name__):
            # With weights of its own beside the model's, it is a model itself.
            if {key.partition(".")[0] for key in module.state_dict()} == {attribute}:
                return attribute
            return None
    return None
