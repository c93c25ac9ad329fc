"""The parts of a model, and cutting a model down to some of its layers."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.layer import GROUP, Layer, join
from unity_ggml.formats.model import Model

# Name prefixes. The first four divide a model; the others divide `text`.
PARTS = {
    "speech": ("speech_encoder",),
    "text": ("text_", "final_proj"),
    "t2u": ("t2u_model",),
    "vocoder": ("vocoder",),
    "text_encoder": ("text_encoder",),
    "text_decoder": ("text_decoder", "final_proj"),
}


def part_of(name: str) -> str:
    """Returns the part that a tensor or a layer is in: speech, text, t2u, vocoder or other."""
    return next((part for part, prefixes in PARTS.items() if name.startswith(prefixes)), "other")


def select(model: Model, parts: Collection[str] = (), layers: str = "") -> Model:
    """Keeps the layers that are in one of `parts` and have a tensor whose name `layers` matches.

    An empty `parts` or `layers` keeps everything. A layer that loses anything inside it becomes a
    plain group, which cannot be run.
    """
    if not parts and not layers:
        return model
    try:
        pattern = re.compile(layers)
    except (re.error, OverflowError, RecursionError) as error:
        raise UnityError(f"--layers {layers!r} is not a regular expression: {error}") from None
    present = [p for p in PARTS if any(name.startswith(PARTS[p]) for name in model.specs)]
    if absent := [part for part in parts if part not in present]:
        raise UnityError(f"the model has no part {absent[0]!r}; it has {', '.join(present)}")
    prefixes = tuple(prefix for part in parts for prefix in PARTS[part]) or ("",)
    added_prefix = traits_of(model).added_prefix

    def wanted(name: str) -> bool:
        original = name.removeprefix(added_prefix)  # Meta's converter filters by fairseq2's names.
        return name.startswith(prefixes) and bool(pattern.match(name) or pattern.match(original))

    root = _prune(model.root, "", wanted)
    if root is None:
        example = next(iter(model.specs))
        raise UnityError(f"--layers {layers!r} matches no tensor; names look like {example}")

    kept = root.tensor_specs()
    tensors = {name: tensor for name, tensor in model.tensors.items() if name in kept}
    ties = {}
    heirs: dict[str, str] = {}  # If a tie's owner is cut, the first alias that is kept takes over.
    for alias, owner in model.ties.items():
        if alias not in kept:
            continue
        heir = owner if owner in kept else heirs.setdefault(owner, alias)
        if heir != alias:
            ties[alias] = heir
        elif alias not in tensors and model.has_tensor(alias):
            tensors[alias] = model.tensor(alias)
    ordered = {name: tensors[name] for name in kept if name in tensors}
    return replace(model, root=root, tensors=ordered, ties=ties)


def _has_tensors(layer: Layer) -> bool:
    return any(each.own_tensors(name) for name, each in layer.walk())


def _prune(layer: Layer, name: str, wanted: Callable[[str], bool]) -> Layer | None:
    """Returns `layer` with only the wanted layers inside it, or None if it has none."""
    if layer.own_tensors(name):
        return layer if any(map(wanted, [name, *layer.tensor_specs(name)])) else None
    weighted = {key: child for key, child in layer.children.items() if _has_tensors(child)}
    pruned = {key: _prune(child, join(name, key), wanted) for key, child in weighted.items()}
    if not any(pruned.values()):
        return None
    if all(pruned[key] is child for key, child in weighted.items()):
        return layer
    children = {}
    for key, child in layer.children.items():
        if kept := pruned.get(key, child):
            children[key] = kept
    return replace(layer, kind=GROUP, children=children)
