"""Applies a recipe to the tensors of one model, in one container."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from unity_ggml.formats import GGML, Container, Model, Role, TensorType, UnityError
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.parts import part_of
from unity_ggml.quantize.recipes import QUANTIZABLE, Recipe

log = logging.getLogger(__name__)

OUTPUT = "final_proj.weight"
# With its table in q4_0, t5-small loses five points of chrF.
_COARSEST_FRAGILE_TYPE = TensorType.Q5_K

# When a type does not fit, the next one to try, which is no smaller. After these comes f16.
_FALLBACKS = {
    TensorType.IQ2_S: TensorType.Q2_K,
    TensorType.IQ3_XXS: TensorType.Q3_K,
    TensorType.IQ3_S: TensorType.Q3_K,
    TensorType.IQ4_XS: TensorType.IQ4_NL,
    TensorType.Q2_K: TensorType.IQ4_NL,
    TensorType.Q3_K: TensorType.IQ4_NL,
    TensorType.IQ4_NL: TensorType.Q4_1,
    TensorType.Q4_K: TensorType.Q5_0,
    TensorType.Q5_K: TensorType.Q5_1,
    TensorType.Q6_K: TensorType.Q8_0,
}


@dataclass(frozen=True)
class Plan:
    types: Mapping[str, TensorType]
    """The type of every declared tensor, stored or tied."""
    fallbacks: Mapping[str, str]
    """The tensors that get a wider type than the recipe's, and why."""
    recipe: str = ""
    """The JSON for the file to record."""


def plan_types(model: Model, recipe: Recipe | None, container: Container) -> Plan:
    """Returns the type that each tensor gets.

    With no recipe, each tensor keeps its type if the container allows it.
    """
    record = json.dumps(recipe.to_json()) if recipe else model.recipe
    by_role = dict(recipe.types) if recipe else {}
    if container is GGML and by_role.get(Role.MATRIX) is TensorType.F16:
        by_role[Role.VECTOR] = TensorType.F16  # Meta's converter halves every tensor.
    if Role.MATRIX in by_role:
        # Speech shows rounding errors that text hides. docs/speech.md has the measurements.
        is_exact = by_role[Role.MATRIX] is TensorType.F32
        by_role.setdefault(Role.VOCODER, TensorType.F32 if is_exact else TensorType.F16)
    by_name: dict[str, TensorType] = {}
    if recipe:
        for pattern, tensor_type in recipe.overrides:
            by_name |= dict.fromkeys(_matching(model, pattern), tensor_type)
    asked = {
        name: by_name.get(name) or by_role.get(role_of(model, name), model.tensor(name).type)
        for name in model.specs
    }
    if container.type_beside:
        matrices = _only_type(model, asked, container)
        fixed = {name: container.type_beside(model.specs[name].role, matrices) for name in asked}
        widened = (
            name for name in asked if asked[name].is_quantized and asked[name] != fixed[name]
        )
        return Plan(fixed, dict.fromkeys(widened, "the format has no other for them"), record)
    types = {}
    fallbacks: dict[str, str] = {}
    for name, chosen in asked.items():
        if name not in by_name and recipe and _is_too_coarse(model, name, chosen):
            chosen = _COARSEST_FRAGILE_TYPE
            fallbacks[name] = "this model's tied output projection fails in fewer bits"
        while reason := objection(model, name, chosen, container):
            chosen = _FALLBACKS.get(chosen, TensorType.F16)
            fallbacks.setdefault(name, reason)
        types[name] = chosen
    return Plan(types, fallbacks, record)


def _only_type(model: Model, asked: Mapping[str, TensorType], container: Container) -> TensorType:
    """Returns the one type that is asked of every matrix, or raises and names the nearest."""
    roles = (Role.MATRIX, Role.EMBEDDING)
    matrices = {name: each for name, each in asked.items() if model.specs[name].role in roles}

    def first_objection(tensor_type: TensorType) -> str | None:
        reasons = (objection(model, name, tensor_type, container) for name in matrices)
        return next(filter(None, reasons), None)

    usual, *others = (each for each, _ in Counter(matrices.values()).most_common())
    nearest = usual
    while first_objection(nearest):
        nearest = _FALLBACKS.get(nearest, TensorType.F16)
    if others:
        mix = " and ".join(map(str, [usual, *others]))
        problem = f"a {container.suffix} has one type for every matrix, but these would be {mix}"
    elif nearest is not usual:
        problem = f"this model's {container.suffix} cannot be {usual}, as {first_objection(usual)}"
    else:
        return usual
    raise UnityError(
        f"{problem}; the nearest type that loads is {nearest.name.lower()}, and .gguf allows any"
    )


def _is_too_coarse(model: Model, name: str, tensor_type: TensorType) -> bool:
    is_tied_output = name == OUTPUT and name in model.ties.values()
    is_fragile = is_tied_output and traits_of(model).has_fragile_tied_output
    return is_fragile and tensor_type.bits < _COARSEST_FRAGILE_TYPE.bits


def role_of(model: Model, name: str) -> Role:
    """Returns the role under which a recipe gives a tensor its type.

    An output projection has a row for each token, so it counts as an embedding.
    """
    role = model.specs[name].role
    if part_of(name) == "vocoder" and role in QUANTIZABLE:
        return Role.VOCODER
    return Role.EMBEDDING if name.endswith("final_proj.weight") else role


def calibratable(model: Model) -> list[str]:
    """Returns the matrices that calibration can help, which are those that have inputs.

    That leaves out the embeddings, but not the text's output projection.
    """
    roles = set(QUANTIZABLE) - {Role.EMBEDDING}
    return [name for name in model.specs if role_of(model, name) in roles or name == OUTPUT]


def objection(model: Model, name: str, tensor_type: TensorType, container: Container) -> str | None:
    """Returns why the tensor `name` cannot have this type, or None if it can."""
    if reason := container.objection(model.specs[name].role, tensor_type):
        return reason
    row_size = model.tensor(name).row_size
    if row_size % tensor_type.block_size:
        return f"a row of {row_size} does not fit blocks of {tensor_type.block_size}"
    return None


def unmatched_patterns(model: Model, patterns: Iterable[str]) -> list[str]:
    """Returns a warning for each pattern that matches no matrix."""
    matrices = _matching(model, "")
    hint = ""
    if len(matrices) > 2:
        example = matrices[2]  # The first ones may be tables, whose names are not typical.
        hint = f"; names look like {example}"
    return [
        f"the pattern {pattern!r} matches no matrix{hint}"
        for pattern in patterns
        if not _matching(model, pattern)
    ]


def warn_of_unmatched(model: Model, recipe: Recipe) -> None:
    for message in unmatched_patterns(model, (pattern for pattern, _ in recipe.overrides))[:5]:
        log.warning("%s", message)


def _matching(model: Model, pattern: str) -> list[str]:
    """Returns the matrices that `pattern` matches. A tied table matches by any of its names."""
    search = re.compile(pattern).search
    names = [n for n in filter(search, model.specs) if model.specs[n].role in QUANTIZABLE]
    return [*names, *(model.ties[name] for name in names if name in model.ties)]
