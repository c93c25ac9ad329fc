"""Chooses the recipe to quantize with: the one that was named, or the best for a goal."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.base.inputs import PathLike
from unity_ggml.base.progress import Progress
from unity_ggml.formats import LEGACY, WHISPER_CPP, Model, UnityError, container_for
from unity_ggml.packages import require
from unity_ggml.quantize import RECIPES, Recipe, recipe_named
from unity_ggml.quantize.budget import Budget, parse_size
from unity_ggml.quantize.costs import Choices, Costs, estimate_costs
from unity_ggml.quantize.plan import unmatched_patterns, warn_of_unmatched
from unity_ggml.quantize.recipes import TYPES
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.conversion.paths import recipe_file
from unity_ggml.toolkit.conversion.subject import Subject
from unity_ggml.toolkit.conversion.trials import measuring, smallest_within
from unity_ggml.toolkit.conversion.writing import preview, writable_container


@dataclass(frozen=True)
class TypeRequest:
    """What the user asked of the types."""

    recipe: Recipe
    """For `auto`, it has only the overrides."""
    file: Path | None
    """The file that the recipe came from."""
    patterns: Sequence[str]
    """Those of `--tensor-type`."""
    is_auto: bool
    max_bytes: int | None
    max_kl: float | None

    @staticmethod
    def of(
        type: PathLike,
        tensor_types: str | Sequence[str],
        max_size: str | int | None,
        max_kl: float | None,
    ) -> TypeRequest:
        rules = [tensor_types] if isinstance(tensor_types, str) else tensor_types
        max_bytes = None if max_size is None else parse_size(max_size)
        if max_kl is not None and not 0 < max_kl < math.inf:
            raise UnityError(f"--max-kl must be a number above 0, such as 0.02, not {max_kl:g}")
        if is_auto := os.fspath(type).lower() == "auto":
            if max_bytes is None and max_kl is None:
                raise UnityError("`auto` needs --max-size or --max-kl")
            require("the type `auto`", "torch")
        elif max_kl is not None:
            raise UnityError("--max-kl is for the type `auto`")
        recipe = (Recipe("auto", {}) if is_auto else recipe_named(type)).overridden(rules)
        patterns = [rule.rpartition("=")[0] for rule in rules]
        return TypeRequest(recipe, recipe_file(type), patterns, is_auto, max_bytes, max_kl)

    def check(self, model: Model, target: Path) -> None:
        """Raises before any slow step, if this does not suit the model or the target's format."""
        if unmatched := unmatched_patterns(model, self.patterns):
            raise UnityError(unmatched[0])
        if self.file:  # It may serve many models, so its patterns get only a warning.
            warn_of_unmatched(model, self.recipe)
        if self.is_auto and container_for(target, model) in (LEGACY, WHISPER_CPP):
            advice = "write a .gguf"
            if self.max_bytes is not None:
                advice = _advice_on_size(model, target, self.max_bytes)
            raise UnityError(f"{target}: a .bin has one type, and `auto` mixes them; {advice}")

    def choose(self, subject: Subject, progress: Progress | None) -> Recipe:
        """Returns the recipe to write with, or raises if none is within the limits."""
        if self.max_kl is not None:
            with measuring(subject, progress) as measure:
                budget = _budget(subject, self.recipe, self.max_bytes)
                return smallest_within(budget, self.max_kl, measure)
        if self.is_auto:
            return _budget(subject, self.recipe, self.max_bytes).best().recipe
        if self.max_bytes is None:
            return self.recipe
        size_bytes = preview(
            subject.model, subject.target, self.recipe, subject.calibration
        ).size_bytes
        if size_bytes > self.max_bytes:
            raise UnityError(
                f"{self.recipe.name} takes {size_bytes:,} bytes, over the {self.max_bytes:,} of"
                " --max-size; the type `auto` fits a size"
            )
        return self.recipe


def _advice_on_size(model: Model, path: Path, max_bytes: int) -> str:
    """Names the largest plain type in which `path` would fit `max_bytes`."""
    writable_container(model, path)
    # Of two types of one size, the K type is the more precise.
    for name in sorted(TYPES, key=lambda name: (TYPES[name].bits, name[-1]), reverse=True):
        with suppress(UnityError):
            summary = preview(model, path, RECIPES[name], None)
            if summary.size_bytes <= max_bytes and not summary.fallbacks:
                return f"the nearest type that fits is {name}, and .gguf allows any mix"
    return "no type fits that size, so try .gguf"


def _budget(subject: Subject, fixed: Recipe, max_bytes: int | None) -> Budget:
    model, calibration, threads = subject.model, subject.calibration, subject.threads

    def estimate(choices: Choices) -> dict[str, Costs]:
        from unity_ggml.toolkit.calibration.sensitivity import (
            measure_sensitivities,  # This imports torch.
        )

        examples = subject.calibration_examples()
        measured = measure_sensitivities(Runner(subject.source, threads), examples)
        return estimate_costs(model, choices, measured, calibration, threads)

    container = writable_container(model, subject.target)
    return Budget(model, container, max_bytes, fixed, calibration, estimate)
