"""Chooses a type for each tensor, from its role."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from unity_ggml.formats import GGML, Container, Model, Role, TensorType, UnityError

F32, F16 = TensorType.F32, TensorType.F16


@dataclass(frozen=True)
class Recipe:
    name: str
    types: Mapping[Role, TensorType]
    """A role that is not here keeps its type."""


def _plain(weights: TensorType) -> Recipe:
    tables = F32 if weights is F32 else F16
    types = {
        Role.MATRIX: weights,
        Role.EMBEDDING: weights,
        # In q8_0, this one small matrix nearly doubles the error of w2v-BERT's output.
        Role.FEATURE_PROJECTION: tables,
        Role.CONVOLUTION: tables,
        Role.POSITIONS: tables,
        Role.LEARNED_POSITIONS: tables,
        Role.VECTOR: F32,
    }
    return Recipe(str(weights), types)


RECIPES = {
    name: _plain(TensorType[name.upper()])
    for name in ("f32", "f16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0")
}


def recipe_named(name: str) -> Recipe:
    if name.lower() not in RECIPES:
        raise UnityError(f"unknown type {name!r}; the types are {', '.join(RECIPES)}")
    return RECIPES[name.lower()]


@dataclass(frozen=True)
class Plan:
    types: Mapping[str, TensorType]
    """For every declared tensor, stored or tied."""
    fallbacks: Mapping[str, str]
    """The tensors that get a wider type than the recipe's, and why."""


def plan_types(model: Model, recipe: Recipe | None, container: Container) -> Plan:
    """With no recipe, each tensor keeps its type if the container allows it."""
    wanted = dict(recipe.types) if recipe else {}
    if container is GGML and wanted.get(Role.MATRIX) is F16:
        wanted[Role.VECTOR] = F16  # Meta's converter halves every tensor.
    types, fallbacks = {}, {}
    for name, spec in model.specs.items():
        tensor = model.tensor(name)
        chosen = wanted.get(spec.role, tensor.type)
        if not container.allows(spec.role, chosen):
            chosen, fallbacks[name] = F16, "Meta's runtime cannot read a quantized embedding"
        elif tensor.row_size % chosen.block_size:
            reason = f"a row of {tensor.row_size} does not fit blocks of {chosen.block_size}"
            chosen, fallbacks[name] = F16, reason
        types[name] = chosen
    return Plan(types, fallbacks)
