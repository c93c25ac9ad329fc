"""The options of `release`, grouped by what they decide, and checked before any work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unity_ggml.formats import UnityError
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.quantize import Recipe, recipe_named
from unity_ggml.toolkit.conversion import PathLike, recipe_file
from unity_ggml.toolkit.release import hub


@dataclass(frozen=True)
class Variants:
    """The files of a release: each recipe in each container."""

    recipes: Sequence[Recipe]
    suffixes: Sequence[str]
    recipe_files: Sequence[Path]

    @staticmethod
    def of(types: str | Sequence[PathLike], formats: str | Sequence[str]) -> Variants:
        type_names = _listed(types)
        recipes = [recipe_named(each) for each in type_names]
        suffixes = list(dict.fromkeys(f".{each.lower().lstrip('.')}" for each in _listed(formats)))
        if not suffixes or not set(suffixes) <= set(SUFFIXES):
            raise UnityError(f"--formats must list some of {', '.join(s[1:] for s in SUFFIXES)}")
        if not recipes or len({recipe.name for recipe in recipes}) < len(recipes):
            raise UnityError("--types must list one or more types, whose names differ")
        recipe_files = [path for each in type_names if (path := recipe_file(each))]
        return Variants(recipes, suffixes, recipe_files)


@dataclass(frozen=True)
class Destination:
    """The release's folder, and any repository on the hub that gets a copy."""

    folder: Path
    repository: str | None
    is_private: bool

    def __post_init__(self) -> None:
        if self.repository:
            hub.check_repository_name(self.repository)

    def named_in(self, header: dict[str, Any]) -> dict[str, Any]:
        """Returns the header with the repository, from which the card's commands then load."""
        if not self.repository or "/" not in self.repository:  # Only the hub knows the owner.
            return header
        return header | {"card": header.get("card", {}) | {"repository": self.repository}}

    def upload_if_asked(self) -> None:
        if self.repository:
            hub.upload(self.folder, self.repository, private=self.is_private)


def _listed(items: str | Sequence[PathLike]) -> list[str]:
    """Returns the items of a list, or of one string with commas, without blanks or repeats."""
    words = items.split(",") if isinstance(items, str) else [os.fspath(x) for x in items]
    return list(dict.fromkeys(filter(None, (word.strip() for word in words))))
