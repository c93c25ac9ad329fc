"""Finds each declared tensor in a checkpoint, by the key rules of the checkpoint's layout."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unity_ggml.converter.positions import position_tables
from unity_ggml.converter.readers.checkpoint import Checkpoint
from unity_ggml.formats import Model, Role, Tensor, TensorType
from unity_ggml.formats.tensor import NUMPY_TYPES, same_weights

Rule = tuple[str, ...]
"""A regular expression, then its replacement and any other spellings of that."""


@dataclass(frozen=True)
class KeyRules:
    """How a layout names and stores the tensors of a declaration."""

    rename: Sequence[Rule] = ()
    """Applied one after another to a declared name, to get the checkpoint's key."""
    drop: Sequence[str] = ()
    """Regular expressions for whole keys that inference does not need."""
    fix: Mapping[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    """Functions that repair a checkpoint's tensor, by the tensor's declared name."""
    stores_positions: bool = False
    """Whether a table of sinusoids that a checkpoint holds counts, and not the computed one."""

    def keys_for(self, name: str) -> list[str]:
        """Returns the keys under which a checkpoint may hold the declared tensor `name`."""
        keys = [name]
        for pattern, spellings in self._compiled:
            if any(map(pattern.search, keys)):
                keys = [pattern.sub(spelling, key) for key in keys for spelling in spellings]
        return keys

    @cached_property
    def _compiled(self) -> list[tuple[re.Pattern[str], list[str]]]:
        return [(re.compile(pattern), spellings) for pattern, *spellings in self.rename]


@dataclass(frozen=True)
class Match:
    """A declaration with the tensors that a checkpoint has for it, not yet checked."""

    model: Model
    keys: Mapping[str, str]
    unexpected: Sequence[str]

    @property
    def agreement(self) -> float:
        """The share of tensors, declared or found, that are present and in shape."""
        model = self.model
        present = [name for name in model.specs if model.has_tensor(name)]
        good = sum(model.tensor(name).shape == model.specs[name].shape for name in present)
        return good / (len(model.specs) + len(self.unexpected))


def match(declared: Model, checkpoint: Checkpoint, rules: KeyRules) -> Match:
    """Returns the declaration with the checkpoint's tensors, and the keys that are left over."""
    found, keys = position_tables(declared), {}
    for name, spec in declared.specs.items():
        candidates = rules.keys_for(name)
        if spec.role is Role.POSITIONS and not (
            rules.stores_positions and candidates[0] in checkpoint
        ):
            continue
        keys[name] = next((key for key in candidates if key in checkpoint), candidates[0])
        if keys[name] in checkpoint:
            tensor = checkpoint[keys[name]]
            if tensor.shape != spec.shape and tensor.fits(spec.shape):
                tensor = replace(tensor, shape=spec.shape)
            if spec.role is Role.COUNTER and tensor.shape == spec.shape:
                tensor = _as_int32(tensor)
            found[name] = rules.fix[name](tensor) if name in rules.fix else tensor
        elif spec.role is Role.COUNTER and _has_statistics(name, found):
            # Only training reads a batch norm's counter, and PyTorch too loads one without it.
            found[name] = Tensor.from_array(np.zeros(spec.shape, np.int32))

    claimed = set(keys.values())
    unexpected = [
        key
        for key in checkpoint
        if key not in claimed and not any(re.fullmatch(pattern, key) for pattern in rules.drop)
    ]
    tensors = {name: found[name] for name in declared.specs if name in found}
    return Match(replace(declared, tensors=tensors), keys, unexpected)


def settle_ties(model: Model) -> Model:
    """Keeps one copy of each tied table, and unties a copy whose values differ."""
    tensors, ties = dict(model.tensors), dict(model.ties)
    distinct = {owner: [owner] for owner in model.ties.values() if owner in tensors}
    for alias, owner in model.ties.items():
        if alias not in tensors or owner not in tensors:
            continue
        twins = (name for name in distinct[owner] if same_weights(tensors[alias], tensors[name]))
        twin = next(twins, None)
        if twin:
            ties[alias] = twin
            del tensors[alias]
        else:
            distinct[owner].append(alias)
            del ties[alias]
    return replace(model, tensors=tensors, ties=ties)


def _has_statistics(counter_name: str, found: Mapping[str, Tensor]) -> bool:
    return counter_name.replace("num_batches_tracked", "running_mean") in found


def _as_int32(counter: Tensor) -> Tensor:
    """Returns a batch norm's counter as int32.

    The old ggml has no int64, and a checkpoint that was cast to half may hold it as a float.
    """
    if counter.type is TensorType.I64:
        values = counter.read(0, 1).view(NUMPY_TYPES[counter.type])
    else:
        values = np.nan_to_num(counter.floats(), posinf=0, neginf=0)
    return Tensor.from_array(values.astype(np.int32).reshape(counter.shape))
