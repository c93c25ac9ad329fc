"""Recipes: data that gives each role of tensor a type, with exceptions by name."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.formats import Role, TensorType, UnityError

RECIPE_VERSION = 1
TYPES = {
    name: TensorType[name.upper()]
    for name in (
        *("f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"),
        *("q6_k", "q5_k", "q4_k", "q3_k", "q2_k"),
        *("iq4_xs", "iq3_s", "iq3_xxs", "iq2_s"),
    )
}
QUANTIZABLE = (Role.MATRIX, Role.EMBEDDING, Role.CONVOLUTION, Role.FEATURE_PROJECTION)

Override = tuple[str, TensorType]


@dataclass(frozen=True)
class Recipe:
    name: str
    types: Mapping[Role, TensorType]
    """A role that is not here keeps its type."""
    overrides: tuple[Override, ...] = ()
    """Regular expressions, searched for in the names of matrices. The last that matches wins."""

    def overridden(self, rules: Iterable[str]) -> Recipe:
        """Returns the recipe with more overrides, each written as `REGEX=TYPE`."""
        added = []
        for rule in rules:
            pattern, _, type_name = rule.rpartition("=")
            if not pattern:
                raise UnityError(f"expected REGEX=TYPE, not {rule!r}")
            added.append(_override(pattern, type_name))
        return replace(self, overrides=(*self.overrides, *added))

    def to_json(self) -> dict[str, Any]:
        return {
            "version": RECIPE_VERSION,
            "name": self.name,
            "roles": {role.value: str(each) for role, each in self.types.items()},
            "overrides": [f"{pattern}={each}" for pattern, each in self.overrides],
        }

    @staticmethod
    def from_json(fields: Any) -> Recipe:
        if not isinstance(fields, dict) or not isinstance(fields.get("roles"), dict):
            raise UnityError("a recipe must be an object with `roles`; see --save-recipe")
        version = fields.get("version", RECIPE_VERSION)
        if version != RECIPE_VERSION:
            raise UnityError(f"recipe version {version!r} is not known; upgrade unity-ggml")
        if unknown := fields.keys() - {"version", "name", "roles", "overrides"}:
            raise UnityError(f"a recipe has no field {min(unknown)!r}")
        name, rules = fields.get("name", "custom"), fields.get("overrides", [])
        if not isinstance(name, str) or not re.fullmatch(r"[\w+-]{1,64}", name):
            raise UnityError(f"the name {name!r} must be letters, digits, `_`, `+` and `-`")
        if not isinstance(rules, list) or not all(isinstance(rule, str) for rule in rules):
            raise UnityError('`overrides` must be a list of "REGEX=TYPE"')
        types = dict(_role_and_type(*item) for item in fields["roles"].items())
        return Recipe(name, types).overridden(rules)


def _type_named(name: object) -> TensorType:
    key = str(name).strip().lower()
    if key not in TYPES:
        raise UnityError(f"unknown tensor type {name!r}; the types are {', '.join(TYPES)}")
    return TYPES[key]


def _override(pattern: str, type_name: str) -> Override:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UnityError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern, _type_named(type_name)


def _role_and_type(role_name: str, type_name: object) -> tuple[Role, TensorType]:
    roles = {role.value: role for role in Role if role is not Role.COUNTER}
    if role_name not in roles:
        raise UnityError(f"unknown role {role_name!r}; the roles are {', '.join(roles)}")
    role, tensor_type = roles[role_name], _type_named(type_name)
    if tensor_type.is_quantized and role not in (*QUANTIZABLE, Role.VOCODER):
        raise UnityError(f"the role {role_name} must be f32, f16 or bf16, not {tensor_type}")
    return role, tensor_type


def _plain(name: str) -> Recipe:
    tables = TYPES["f32" if name == "f32" else "f16"]
    types = {
        Role.MATRIX: TYPES[name],
        Role.EMBEDDING: TYPES[name],
        # In q8_0, this one small matrix nearly doubles the error of w2v-BERT's output.
        Role.FEATURE_PROJECTION: tables,
        Role.CONVOLUTION: tables,
        Role.DEPTHWISE: tables,
        Role.POSITIONS: tables,
        Role.LEARNED_POSITIONS: tables,
        Role.VECTOR: TYPES["f32"],
    }
    return Recipe(name, types)


def _mixed(name: str, matrices: str, embedding: str, sensitive: str) -> Recipe:
    types = {
        **_plain(matrices).types,
        Role.EMBEDDING: TYPES[embedding],
        Role.CONVOLUTION: TYPES[sensitive],
    }
    return Recipe(name, types, ((_SENSITIVE, TYPES[sensitive]),))


# For their size, these are the most sensitive matrices of BART and w2v-BERT.
_SENSITIVE = r"\.v_proj\.|^(text_decoder|speech_encoder)\..*attn\.output_proj"
RECIPES = {
    recipe.name: recipe
    for recipe in (
        *map(_plain, TYPES),
        _mixed("q5_k_m", "q5_k", "q6_k", "q6_k"),
        _mixed("q4_k_m", "q4_k", "q5_k", "q5_k"),
        _mixed("q3_k_m", "q3_k", "q4_k", "q4_k"),
    )
}


def recipe_named(name: str | os.PathLike[str]) -> Recipe:
    """Returns the built-in recipe of that name, or the one in that JSON file."""
    name = os.fspath(name)
    if name.lower() in RECIPES:
        return RECIPES[name.lower()]
    if not name.lower().endswith(".json"):
        raise UnityError(
            f"unknown type {name!r}; the types are {', '.join(RECIPES)}, or a recipe's .json file"
        )
    try:
        return Recipe.from_json(json.loads(Path(name).read_bytes()))
    except UnityError as error:
        raise UnityError(f"{name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UnityError(f"{name}: not valid JSON: {error}") from None


def check_recipe_output(path: Path) -> None:
    """Raises unless `path` is a `.json` file that is new, is empty, or holds a recipe."""
    if path.suffix.lower() != ".json":
        raise UnityError(f"{path}: a recipe's name must end in .json")
    try:
        if path.exists() and path.stat().st_size:
            recipe_named(path)
    except UnityError:
        raise UnityError(
            f"{path} is not a recipe, and would be lost; choose another name"
        ) from None
