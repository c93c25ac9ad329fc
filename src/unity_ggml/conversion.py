"""Convert, quantize and repack, which are all `write(encode(arrange(read(x))))`."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unity_ggml.converter import Source, load_source
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.examples import Example, Runner
from unity_ggml.formats import (
    GGML,
    GGUF,
    LEGACY,
    Container,
    Model,
    UnityError,
    Value,
    container_for,
    read_file,
    sniff_container,
)
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.output import PART_SUFFIX, atomic_output, check_distinct
from unity_ggml.formats.storage import Progress
from unity_ggml.native_loader import NativeError, NativeModel
from unity_ggml.quantize import (
    RECIPES,
    Calibration,
    ErrorReport,
    Recipe,
    encode,
    plan_types,
    recipe_named,
)
from unity_ggml.quantize.budget import Budget, Sensitivity, parse_size
from unity_ggml.quantize.plan import calibratable, unmatched_patterns, warn_of_unmatched
from unity_ggml.quantize.recipes import check_recipe_output
from unity_ggml.verify import Report, VerificationError, verify_file
from unity_ggml.verify.inputs import Inputs

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

_TYPE_SUFFIX = re.compile(rf"\.({'|'.join(RECIPES)})$", re.IGNORECASE)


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
    """Of each stored tensor."""
    uncalibrated: Sequence[str] = ()
    """The matrices that were rounded plainly because the calibration never reached them."""

    @property
    def bits_per_weight(self) -> float:
        """Counts the whole file against the trained weights, a tied table once."""
        return 8 * self.size_bytes / max(1, self.num_parameters)

    def __fspath__(self) -> str:
        return str(self.path)


def convert_model(
    source: PathLike | Module,
    out: PathLike | None = None,
    *,
    type: str | None = None,
    card: PathLike | None = None,
    tokenizer: PathLike | None = None,
    parts: str | Collection[str] = (),
    layers: str = "",
    hparams: Mapping[str, Value] | None = None,
    base: PathLike | None = None,
    revision: str | None = None,
    model_type: str = "auto",
    fp16: bool = False,
    force: bool = False,
    verify: bool = False,
    audio: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Converts a card name, hub id, folder, checkpoint or live module, or repacks a model file.

    `type` defaults to f32, or for a model file to the types that it has. With `verify`, a file
    that fails raises `VerificationError`. Whatever fails, `out` is left as it was.
    `model_type` and `fp16` are those of Meta's converter.
    """
    request = Source.of(source, card, tokenizer, hparams, parts, layers, base, revision)
    origin, expected_type = Path(request.location), _model_type(model_type)
    if fp16 and (type or "f16").lower() != "f16":
        raise UnityError(f"--fp16 contradicts --type {type}")
    type = "f16" if fp16 else type
    is_repack = request.is_model_file
    recipe = recipe_named(type or "f32") if type or not is_repack else None
    if out is not None and not _is_folder(out):
        container_for(Path(out))
        check_distinct(Path(out), [])  # A mistake here should not wait for a download.
    input_files = InputFiles([recipe_file(type), tokenizer, audio])
    inputs = Inputs.read(audio) if verify else None
    with input_files.recording():
        model = load_checked_source(request)[0] if verify else load_source(request)
    found_type = "bitext" if model.target_vocabulary else model.architecture
    if expected_type not in ("auto", found_type):
        raise UnityError(
            f"{request.location} is of the model type {found_type}, not {expected_type}"
        )

    if is_repack:
        check_requantizing(model, origin, recipe, force)
        container = GGML if sniff_container(origin) is GGUF else GGUF
        stem = _TYPE_SUFFIX.sub("", _stem(origin)) if recipe else _stem(origin)
    else:
        container, stem = GGML, Path(model.name).name or "model"
    if container.refusal(model):
        container = GGUF
    infix = (
        f".{recipe.name}" if recipe and (is_repack or (recipe.name != "f32" and not fp16)) else ""
    )
    path = output_path(out, Path(f"{stem}{infix}{container.suffix}"), origin)

    def check(written: Path) -> Report | None:
        if request.module is not None:
            _check_loads(written, request.location)
        if inputs is None:
            return None
        report = verify_file(written, model, inputs, threads=threads)
        if not report.ok:
            raise VerificationError(report, f"{path} was not written")
        return report

    return write_model(
        model, path, recipe, threads=threads, progress=progress, check=check, inputs=input_files
    )


def _model_type(given: str) -> str:
    name = given.lower().removeprefix("modeltype.")
    name = {"mt": "bitext", "mts": "bitext_scripted"}.get(name, name)
    if name == "bitext_scripted":
        raise UnityError("TorchScript is not supported; convert the checkpoint that it came from")
    if name not in ("auto", "unity", "nllb", "bitext"):
        raise UnityError(f"unknown model type {given!r}; the types are auto, unity, nllb, bitext")
    return name


def _check_loads(path: Path, name: str) -> None:
    """A module's layers are put together by its user, so only the loader knows whether they fit."""
    try:
        NativeModel(path, 1)
    except NativeError as error:
        raise UnityError(
            f"the runtime cannot run this {str(error).replace(str(path), name)}"
        ) from None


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
) -> Summary:
    """Writes the model file `path` in another type, by default as `NAME.TYPE.EXT` beside it.

    `type` is a recipe's name or file, or "auto" to fit `max_size`. Each of `tensor_types` is a
    `REGEX=TYPE`.
    """
    path, is_auto = Path(path), os.fspath(type).lower() == "auto"
    if is_auto and max_size is None:
        raise UnityError("`auto` needs --max-size")
    tensor_types = [tensor_types] if isinstance(tensor_types, str) else tensor_types
    max_bytes = None if max_size is None else parse_size(max_size)
    input_files = InputFiles([calibration, recipe_file(type)])
    recipe = (Recipe("auto", {}) if is_auto else recipe_named(type)).overridden(tensor_types)
    with input_files.recording():
        opened = read_file(path)
    model, suffix = opened.model, (GGUF if is_auto else opened.container).suffix
    check_requantizing(model, path, recipe, force)
    if unmatched := unmatched_patterns(model, (rule.rpartition("=")[0] for rule in tensor_types)):
        raise UnityError(unmatched[0])
    if not is_auto and os.fspath(type).lower() not in RECIPES:
        warn_of_unmatched(model, recipe)
    name = f"{_TYPE_SUFFIX.sub('', _stem(path))}.{recipe.name}{suffix}"
    target = output_path(out, path.with_name(name), path)
    check_distinct(target, input_files)
    if is_auto and container_for(target) is LEGACY:
        raise UnityError(f"{target}: the legacy format has one type, and `auto` mixes them")
    if save_recipe:
        check_recipe_output(Path(save_recipe))
        check_distinct(Path(save_recipe), input_files)
        if os.path.realpath(save_recipe) == os.path.realpath(target):
            raise UnityError(f"{save_recipe} and {target} are one file; choose another name")
    statistics = Calibration(Path(calibration), model) if calibration else None
    if not dry_run:
        opened.check_checksums()
    if is_auto and max_bytes is not None:
        budget = Budget(model, writable_container(model, target), max_bytes, recipe, statistics)
        recipe = budget.spend(_sensitivities(path, statistics, threads), threads)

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
    return replace(summary, input_size_bytes=opened.size)


def recipe_file(type: PathLike | None) -> Path | None:
    """The file that a type names, unless it is built in."""
    return Path(type) if type and os.fspath(type).lower().endswith(".json") else None


def _sensitivities(
    path: Path, calibration: Calibration | None, threads: int | None
) -> dict[str, Sensitivity]:
    from unity_ggml.sensitivity import measure_sensitivities  # This imports torch.

    examples = []
    if calibration:
        with calibration.reading():
            examples = [Example.from_json(each) for each in calibration.examples]
    return measure_sensitivities(Runner(path, threads), examples)


def find_unquantized(folder: Path) -> Path:
    """The one model file in `folder` that `quantize` takes when it is given none."""
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES)
    found, skipped = [], []
    for path in files:
        try:
            if not _is_quantized(read_file(path).model):
                found.append(path)
        except (UnityError, OSError) as error:
            skipped.append(f"\n  skipped {error}")
    # `X.f16.ggml` beside `X.ggml` is an earlier result of `quantize`.
    stems = {path.stem.removesuffix(".f32") for path in found}
    found = [p for p in found if not (p.stem.endswith(".f16") and p.stem[:-4] in stems)]
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(path.name for path in found)
        raise UnityError(f"this folder has several unquantized models ({names}); name one")
    advice = "convert one first, or name the file"
    raise UnityError(f"this folder has no unquantized model; {advice}{''.join(skipped)}")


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

    `inputs` are the files that `model` came from, which `path` may not replace.
    """
    if container_for(path) is GGUF and lacks_merges(model):
        log.warning(
            "the model has no merges, which llama.cpp needs; `convert --tokenizer` adds them"
        )
    if container_for(path) is LEGACY and model.generation:
        log.warning("the legacy format cannot hold the generation config; GGUF can")
    errors = ErrorReport()
    encoded, summary = _prepare(model, path, recipe, errors, calibration)
    with atomic_output(path, inputs) as temporary:
        container_for(path).write(encoded, temporary, threads, progress)
        verification = check(temporary)
    return replace(summary, errors=errors.relative_errors(), verification=verification)


def writable_container(model: Model, path: Path) -> Container:
    container = container_for(path)
    if reason := container.refusal(model):
        raise UnityError(
            f"{path}: {reason}" + f"; write this model as {GGUF.suffix}" * (container is not GGUF)
        )
    return container


def preview(model: Model, path: Path, recipe: Recipe, calibration: Calibration | None) -> Summary:
    """What `write_model` would write, or the error that it would raise, with no weights read."""
    return _prepare(model, path, recipe, ErrorReport(), calibration)[1]


def _prepare(
    model: Model,
    path: Path,
    recipe: Recipe | None,
    errors: ErrorReport,
    calibration: Calibration | None,
) -> tuple[Model, Summary]:
    def encoded_for(target: Container) -> tuple[Model, Mapping[str, str]]:
        plan, arranged = plan_types(model, recipe, target), target.arrange(model)
        stored = {name: why for name, why in plan.fallbacks.items() if name in arranged.tensors}
        return encode(arranged, plan, errors, calibration), stored

    container = writable_container(model, path)
    encoded, fallbacks = encoded_for(container)
    summary = Summary(
        path,
        container.size_of(encoded),
        model.num_parameters,
        fallbacks,
        {},
        types={name: str(tensor.type) for name, tensor in encoded.tensors.items()},
        uncalibrated=[
            name
            for name in calibratable(model)
            if calibration and name not in calibration and encoded.tensor(name).type.is_quantized
        ],
    )
    if container is GGML and _is_quantized(encoded):
        summary = replace(summary, gguf_size_bytes=GGUF.size_of(encoded_for(GGUF)[0]))
    return encoded, summary


def lacks_merges(model: Model) -> bool:
    """Whether it came from a legacy MPT file."""
    return model.vocabulary is not None and model.vocabulary.lacks_merges


def _is_quantized(model: Model) -> bool:
    return any(tensor.type.is_quantized for tensor in model.tensors.values())


def check_requantizing(model: Model, path: Path, recipe: Recipe | None, force: bool) -> None:
    if recipe and not force and _is_quantized(model):
        raise UnityError(
            f"{path} is quantized already, and its errors would carry over;"
            " start from the f32 or f16 file, or use `quantize --force`"
        )


def _stem(path: Path) -> str:
    return Path(PART_SUFFIX.sub("", path.name)).stem


def _is_folder(out: PathLike) -> bool:
    return Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep))


def output_path(out: PathLike | None, default: Path, source: Path) -> Path:
    path = default if out is None else Path(out, default.name) if _is_folder(out) else Path(out)
    check_distinct(path, [source])
    return path
