"""Writes a model file in another type."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import atomic_output, check_distinct
from unity_ggml.base.progress import Progress
from unity_ggml.formats import (
    GGUF,
    LEGACY,
    WHISPER_CPP,
    Model,
    UnityError,
    container_for,
    read_file,
)
from unity_ggml.packages import require
from unity_ggml.quantize import RECIPES, Calibration, Recipe, recipe_named
from unity_ggml.quantize.budget import Budget, Sensitivity, parse_size
from unity_ggml.quantize.plan import unmatched_patterns, warn_of_unmatched
from unity_ggml.quantize.recipes import TYPES, check_recipe_output
from unity_ggml.toolkit.calibration.examples import Example, Runner
from unity_ggml.toolkit.conversion.paths import output_path, recipe_file, stem_without_type
from unity_ggml.toolkit.conversion.writing import (
    Summary,
    check_early,
    check_requantizing,
    preview,
    with_trimming,
    writable_container,
    write_model,
)
from unity_ggml.toolkit.trimming import Trimming


def quantize_model(
    path: PathLike,
    type: PathLike,
    out: PathLike | None = None,
    *,
    tensor_types: str | Sequence[str] = (),
    calibration: PathLike | None = None,
    max_size: str | int | None = None,
    save_recipe: PathLike | None = None,
    force: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    languages: str | Sequence[str] = (),
    vocabulary_from: PathLike | Sequence[PathLike] = (),
    vocabulary_size: int | None = None,
    encoding: str | None = None,
) -> Summary:
    """Writes the model file `path` in another type, by default as `NAME.TYPE.EXT` beside it.

    `type` is a recipe's name or file, or "auto" to fit `max_size`. Each of `tensor_types` is a
    `REGEX=TYPE`. `languages`, `vocabulary_from` and `vocabulary_size` trim the vocabulary, and
    `encoding` is that of the texts.
    """
    path, type = Path(path), os.fspath(type)
    overrides = [tensor_types] if isinstance(tensor_types, str) else tensor_types
    max_bytes = None if max_size is None else parse_size(max_size)
    if is_auto := type.lower() == "auto":
        if max_bytes is None:
            raise UnityError("`auto` needs --max-size")
        require("the type `auto`", "torch")
    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    input_files = InputFiles([calibration, recipe_file(type), *trimming.texts])
    # For `auto`, the recipe has only the overrides so far.
    recipe = (Recipe("auto", {}) if is_auto else recipe_named(type)).overridden(overrides)
    with input_files.recording():
        opened = read_file(path)
    model = opened.model
    check_requantizing(model, path, recipe, force)
    if unmatched := unmatched_patterns(model, (rule.rpartition("=")[0] for rule in overrides)):
        raise UnityError(unmatched[0])
    if recipe_file(type):  # The file may serve many models, so its patterns get only a warning.
        warn_of_unmatched(model, recipe)

    needs_gguf = is_auto or (trimming and opened.container is WHISPER_CPP)
    container = GGUF if needs_gguf else opened.container
    default_name = f"{stem_without_type(path)}.{recipe.name}{container.suffix}"
    target = output_path(out, path.with_name(default_name), path, bool(trimming))
    check_distinct(target, input_files)
    if is_auto and max_bytes is not None and container_for(target, model) in (LEGACY, WHISPER_CPP):
        advice = _advice_on_size(model, target, max_bytes)
        raise UnityError(f"{target}: a .bin has one type, and `auto` mixes them; {advice}")
    check_early(model, target, recipe, trimming)
    if save_recipe:
        _check_recipe_path(save_recipe, target, input_files)

    statistics = Calibration(Path(calibration), model) if calibration else None
    if not dry_run:
        opened.check_checksums(threads)
    trimmed = trimming.applied_to(model)
    model = trimmed.model
    if is_auto and max_bytes is not None:
        container = writable_container(model, target)
        budget = Budget(model, container, max_bytes, recipe, statistics)
        recipe = budget.spend(_sensitivities(path, statistics, threads), threads)
    if dry_run or save_recipe or max_bytes is not None:
        summary = preview(model, target, recipe, statistics)
        if max_bytes is not None and summary.size_bytes > max_bytes:
            raise UnityError(
                f"{recipe.name} takes {summary.size_bytes:,} bytes, over the {max_bytes:,} of"
                " --max-size; the type `auto` fits a size"
            )

    if save_recipe:
        with atomic_output(Path(save_recipe), input_files) as temporary:
            temporary.write_text(json.dumps(recipe.to_json(), indent=2) + "\n", newline="\n")
    if not dry_run:
        summary = write_model(
            model,
            target,
            recipe,
            calibration=statistics,
            threads=threads,
            progress=progress,
            inputs=input_files,
        )
    trim_summary = trimmed.summary if dry_run else trimmed.judged(target.parent, threads)
    summary = with_trimming(summary, trim_summary, opened.model, recipe)
    return replace(summary, input_size_bytes=opened.size)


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


def _check_recipe_path(path: PathLike, model_path: Path, input_files: InputFiles) -> None:
    check_recipe_output(Path(path))
    check_distinct(Path(path), input_files)
    if os.path.realpath(path) == os.path.realpath(model_path):
        raise UnityError(f"{path} and {model_path} are one file; choose another name")


def _sensitivities(
    path: Path, calibration: Calibration | None, threads: int | None
) -> dict[str, Sensitivity]:
    from unity_ggml.toolkit.calibration.sensitivity import (
        measure_sensitivities,  # This imports torch.
    )

    examples = []
    if calibration:
        with calibration.reading():
            examples = [Example.from_json(each) for each in calibration.examples]
    return measure_sensitivities(Runner(path, threads), examples)
