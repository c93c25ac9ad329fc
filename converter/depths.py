"""Finds the stacks of layers whose depth in a checkpoint is not the one in its config."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from unity_ggml.converter.keys import Match
from unity_ggml.formats import Model

_IN_STACK = re.compile(r"(?P<stack>.+?)\.(?P<index>\d{1,6})\..+", re.ASCII)


class WrongDepth(NamedTuple):
    stack: str
    found: int
    declared: int


def wrong_depths(matched: Match, selected: Model) -> list[WrongDepth]:
    """Returns the stacks that have more or fewer layers in the checkpoint than in the config.

    `selected` is the part of the matched model that is to be converted.
    """
    present = [key for name, key in matched.keys.items() if name in matched.model.tensors]
    found_layers = _layers_by_stack([*present, *matched.unexpected])
    declared_layers = _layers_by_stack(matched.keys)
    wanted_layers = _layers_by_stack(selected.specs)

    wrong = []
    for stack, stack_in_checkpoint in _checkpoint_stacks(matched).items():
        found = found_layers.get(stack_in_checkpoint, set())
        declared = declared_layers[stack]
        has_extra = bool(found - declared)
        lacks_wanted = bool(wanted_layers.get(stack, set()) - found)
        # A stack that is absent, or has a gap, is not one of another depth.
        is_whole = bool(found) and found == set(range(len(found)))
        if is_whole and (has_extra or lacks_wanted):
            wrong.append(WrongDepth(stack.removesuffix(".layers"), len(found), len(declared)))
    return wrong


def _layers_by_stack(keys: Iterable[str]) -> dict[str, set[int]]:
    layers: dict[str, set[int]] = {}
    for key in keys:
        if place := _IN_STACK.fullmatch(key):
            layers.setdefault(place["stack"], set()).add(int(place["index"]))
    return layers


def _checkpoint_stacks(matched: Match) -> dict[str, str]:
    """Returns the checkpoint's name for each declared stack."""
    stacks = {}
    for name, key in matched.keys.items():
        ours, theirs = _IN_STACK.fullmatch(name), _IN_STACK.fullmatch(key)
        if ours and theirs and ours["stack"].endswith("layers") and name in matched.model.tensors:
            stacks[ours["stack"]] = theirs["stack"]
    return stacks
