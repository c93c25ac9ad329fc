"""Writes a model file in another type."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from unity_ggml.base.checks import current_checks, postponed_checks
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import atomic_output, check_distinct
from unity_ggml.base.progress import Progress
from unity_ggml.formats import GGUF, WHISPER_CPP, Container, TensorType, UnityError, read_file
from unity_ggml.formats.tensor import UNKNOWN_DISTANCE
from unity_ggml.quantize import Calibration, Recipe
from unity_ggml.quantize.recipes import check_recipe_output
from unity_ggml.toolkit.conversion.choice import TypeRequest
from unity_ggml.toolkit.conversion.paths import output_path, stem_without_type
from unity_ggml.toolkit.conversion.quality import measure_written
from unity_ggml.toolkit.conversion.subject import Subject
from unity_ggml.toolkit.conversion.writing import (
    Summary,
    check_early,
    check_requantizing,
    preview,
    rounded_plainly,
    with_trimming,
    write_model,
)
from unity_ggml.toolkit.trimming import Trimming
from unity_ggml.toolkit.tuning.request import TuningProgress, TuningRequest


@postponed_checks()
def quantize_model(
    path: PathLike,
    type: PathLike,
    out: PathLike | None = None,
    *,
    tensor_types: str | Sequence[str] = (),
    calibration: PathLike | None = None,
    max_size: str | int | None = None,
    max_kl: float | None = None,
    tune: float | None = None,
    texts: Iterable[str] | None = None,
    audio: PathLike | Sequence[PathLike] = (),
    src_lang: str | None = None,
    tgt_langs: str | Sequence[str] = (),
    on_tuning: TuningProgress | None = None,
    save_recipe: PathLike | None = None,
    force: bool = False,
    dry_run: bool = False,
    measure: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    languages: str | Sequence[str] = (),
    vocabulary_from: PathLike | Sequence[PathLike] = (),
    vocabulary_size: int | None = None,
    encoding: str | None = None,
) -> Summary:
    """Writes the model file `path` in another type, by default as `NAME.TYPE.EXT` beside it.

    `type` is a recipe's name or file, or "auto". That is the smallest file within `max_kl` if it
    is given, and else the best within `max_size`. Each of `tensor_types` is a `REGEX=TYPE`.
    `languages`, `vocabulary_from` and `vocabulary_size` trim the vocabulary, and `encoding` is
    that of the texts. With `measure`, a file that has fewer than eight bits is run on a small
    sample, for the summary's `qualities`.

    `tune` is a number of minutes to tune for, on `texts` and `audio`, which `src_lang` and
    `tgt_langs` describe as for `calibrate_model`. `on_tuning` is told how far it has come.
    """
    path = Path(path)
    request = TypeRequest.of(type, tensor_types, max_size, max_kl)
    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    tuning = TuningRequest.of(tune, texts, audio, src_lang, tgt_langs)
    recordings = tuning.audio if tuning else []
    input_files = InputFiles([calibration, request.file, *trimming.texts, *recordings])
    with input_files.recording():
        opened = read_file(path)
    check_requantizing(opened.model, path, request.recipe, force)
    default = _default_path(path, opened.container, request, trimming)
    target = output_path(out, default, path, bool(trimming))
    check_distinct(target, input_files)
    request.check(opened.model, target)
    check_early(opened.model, target, request.recipe, trimming)
    if save_recipe:
        _check_recipe_path(save_recipe, target, input_files)
    statistics = Calibration(Path(calibration), opened.model) if calibration else None
    if not dry_run:
        current_checks().add(partial(opened.check_checksums, threads))
    # These are slow, or keep something before the model is written, so they must fail early.
    fails_early = trimming or tuning or statistics or request.is_auto or save_recipe
    if fails_early:
        current_checks().run()

    trimmed = trimming.applied_to(opened.model)
    subject = Subject(path, trimmed.model, bool(trimming), target, statistics, threads)
    recipe = request.choose(_with_marks(subject) if tuning else subject, progress)
    if dry_run or fails_early:
        summary = preview(subject.model, target, recipe, statistics)
    if save_recipe:
        _save_recipe(recipe, Path(save_recipe), input_files)

    if not dry_run:
        write = partial(write_model, threads=threads, progress=progress, inputs=input_files)
        if tuning:
            from unity_ggml.toolkit.conversion.tuned import tuned  # This imports torch.

            with tuned(subject, recipe, tuning, on_tuning) as (model, status):
                summary = replace(write(model, target, recipe), tuning=status)
            if model.is_tuned or statistics:
                summary = replace(summary, uncalibrated=rounded_plainly(model))
        else:
            summary = write(subject.model, target, recipe, calibration=statistics)
        if measure and (max_kl or _has_few_bits(summary)):
            found = measure_written(subject, is_thorough=bool(max_kl))
            summary = replace(summary, qualities=found.qualities, unmeasured=found.omission)
    trim_summary = trimmed.summary if dry_run else trimmed.judged(target.parent, threads)
    summary = with_trimming(summary, trim_summary, opened.model, recipe)
    return replace(summary, input_size_bytes=opened.size)


def _default_path(
    source: Path, container: Container, request: TypeRequest, trimming: Trimming
) -> Path:
    if request.is_auto or (trimming and container is WHISPER_CPP):
        container = GGUF
    return source.with_name(f"{stem_without_type(source)}.{request.recipe.name}{container.suffix}")


def _with_marks(subject: Subject) -> Subject:
    """Marks every tensor as tuning may, so that a limit on the size counts those marks."""
    marked = {
        name: replace(tensor, tuned_distance=UNKNOWN_DISTANCE, calibrated=len(tensor.shape) > 1)
        for name, tensor in subject.model.tensors.items()
    }
    return replace(subject, model=replace(subject.model, tensors=marked))


def _has_few_bits(summary: Summary) -> bool:
    """Eight bits lose next to nothing, and take far less time to write than to measure."""
    return any(TensorType[name.upper()].bits < 8 for name in summary.types.values())


def _check_recipe_path(path: PathLike, model_path: Path, input_files: InputFiles) -> None:
    check_recipe_output(Path(path))
    check_distinct(Path(path), input_files)
    if os.path.realpath(path) == os.path.realpath(model_path):
        raise UnityError(f"{path} and {model_path} are one file; choose another name")


def _save_recipe(recipe: Recipe, path: Path, input_files: InputFiles) -> None:
    with atomic_output(path, input_files) as temporary:
        temporary.write_text(json.dumps(recipe.to_json(), indent=2) + "\n", newline="\n")
