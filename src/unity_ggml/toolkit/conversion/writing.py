"""Encodes a model with a recipe and writes it, or says what that would write."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from unity_ggml.base.checks import current_checks
from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import atomic_output
from unity_ggml.base.progress import Progress
from unity_ggml.formats import GGML, GGUF, WHISPER_CPP, Container, Model, UnityError, container_for
from unity_ggml.formats.gguf_layout import why_in_our_dialect
from unity_ggml.formats.whisper_file import NEEDS_EVERY_TOKEN
from unity_ggml.quantize import Calibration, ErrorReport, Recipe, encode, plan_types
from unity_ggml.quantize.plan import calibratable
from unity_ggml.toolkit.conversion.quality import Quality
from unity_ggml.toolkit.trimming import Trimming, TrimSummary
from unity_ggml.toolkit.tuning.request import TuningStatus
from unity_ggml.toolkit.verify import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What was written. It can be used as the file's path."""

    path: Path
    size_bytes: int
    num_parameters: int
    fallbacks: Mapping[str, str]
    """The tensors that got a wider type than was asked for, and why."""
    errors: Mapping[str, float]
    """The relative error of each rounded tensor, worst first. Empty for a dry run."""
    gguf_size_bytes: int | None = None
    """For a quantized `.ggml`, the size that the same model has in GGUF."""
    input_size_bytes: int | None = None
    verification: Report | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    """The type of each stored tensor."""
    uncalibrated: Sequence[str] = ()
    """The matrices that were rounded plainly because the calibration never reached them."""
    left_out: Sequence[str] = ()
    """The parts of the model that the container cannot hold."""
    trimming: TrimSummary | None = None
    tuning: TuningStatus | None = None
    qualities: Sequence[Quality] = ()
    """If the file was measured, how far its output is from the source's, on text and on speech."""
    unmeasured: str = ""
    """What was to be measured but could not be, and why."""

    @property
    def bits_per_weight(self) -> float:
        """The whole file's bits for each trained weight, counting a tied table once."""
        return 8 * self.size_bytes / max(1, self.num_parameters)

    def __fspath__(self) -> str:
        return str(self.path)


def write_model(
    model: Model,
    path: Path,
    recipe: Recipe | None,
    *,
    calibration: Calibration | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    check: Callable[[Path], Report | None] = lambda written: None,
    inputs: InputFiles | None = None,
) -> Summary:
    """Writes `path` whole or not at all. `check` sees the file before it takes that name.

    `inputs` are the files that `model` came from, which `path` may not replace. Any checks of
    them that were postponed must pass first.
    """
    container = container_for(path, model)
    if container is GGUF and lacks_merges(model):
        log.warning(
            "the model has no merges, which llama.cpp needs; `convert --tokenizer` adds them"
        )
    if container is GGUF and (reason := why_in_our_dialect(model)):
        log.warning("llama.cpp will not open this file: %s", reason)
    errors = ErrorReport()
    encoded, summary = _prepare(model, path, recipe, errors, calibration)
    for warning in container.warnings(encoded):
        log.warning("%s: %s", path, warning)
    with atomic_output(path, inputs) as temporary:
        container.write(encoded, temporary, threads, progress)
        try:
            current_checks().run()
        finally:  # A file that changed meanwhile fails its checksums too, but is not damaged.
            if inputs:
                inputs.check_unchanged()
        verification = check(temporary)
    return replace(summary, errors=errors.relative_errors(), verification=verification)


def writable_container(model: Model, path: Path) -> Container:
    """Returns the container that `path` asks for, or raises if it cannot hold the model."""
    container = container_for(path, model)
    if reason := container.refusal(model):
        advice = "" if container is GGUF else f"; write this model as {GGUF.suffix}"
        raise UnityError(f"{path}: {reason}{advice}")
    return container


def check_early(model: Model, path: Path, recipe: Recipe | None, trimming: Trimming) -> None:
    """Raises before any slow step, if whisper.cpp could not load what is asked for."""
    if container_for(path, model) is WHISPER_CPP:
        if trimming:
            raise UnityError(f"{path}: {NEEDS_EVERY_TOKEN}; write this model as {GGUF.suffix}")
        plan_types(model, recipe, writable_container(model, path))


def with_trimming(
    summary: Summary, trimming: TrimSummary | None, whole: Model, recipe: Recipe | None
) -> Summary:
    """Returns the summary with how many bytes trimming saved, against `whole` in the same types."""
    if trimming is None:
        return summary
    saved_bytes = preview(whole, summary.path, recipe, None).size_bytes - summary.size_bytes
    return replace(summary, trimming=replace(trimming, saved_bytes=saved_bytes))


def preview(
    model: Model, path: Path, recipe: Recipe | None, calibration: Calibration | None
) -> Summary:
    """Returns the summary that `write_model` would, or raises its error. No weights are read."""
    _, summary = _prepare(model, path, recipe, ErrorReport(), calibration)
    return summary


def _prepare(
    model: Model,
    path: Path,
    recipe: Recipe | None,
    errors: ErrorReport,
    calibration: Calibration | None,
) -> tuple[Model, Summary]:
    """Returns the model to write and its summary. Its tensors are encoded as they are read."""

    def encoded_for(target: Container) -> tuple[Model, Mapping[str, str]]:
        plan = plan_types(model, recipe, target)
        arranged = target.arrange(model)
        fallbacks = {name: why for name, why in plan.fallbacks.items() if name in arranged.tensors}
        return encode(arranged, plan, errors, calibration), fallbacks

    container = writable_container(model, path)
    encoded, fallbacks = encoded_for(container)
    left_out = [name for name in model.root.children if name not in encoded.root.children]
    summary = Summary(
        path=path,
        size_bytes=container.size_of(encoded),
        num_parameters=(encoded if left_out else model).num_parameters,
        fallbacks=fallbacks,
        errors={},
        types={name: str(tensor.type) for name, tensor in encoded.tensors.items()},
        uncalibrated=rounded_plainly(encoded) if calibration else [],
        left_out=left_out,
    )
    if container is GGML and encoded.is_quantized:
        as_gguf, _ = encoded_for(GGUF)
        summary = replace(summary, gguf_size_bytes=GGUF.size_of(as_gguf))
    return encoded, summary


def rounded_plainly(encoded: Model) -> list[str]:
    """Returns the quantized matrices that no calibration or tuning reached."""
    tensors = {name: encoded.tensor(name) for name in calibratable(encoded)}
    return [
        name for name, each in tensors.items() if each.type.is_quantized and not each.calibrated
    ]


def lacks_merges(model: Model) -> bool:
    """Returns whether the model's tokenizer needs merges that it lacks, as in a legacy file."""
    return model.vocabulary is not None and model.vocabulary.lacks_merges


def check_requantizing(model: Model, path: Path, recipe: Recipe | None, force: bool) -> None:
    """Raises if a quantized model would be quantized again, unless `force` is set."""
    if recipe and not force and model.is_quantized:
        raise UnityError(
            f"{path} is quantized already, and its errors would carry over;"
            " start from the f32 or f16 file, or use `quantize --force`"
        )
