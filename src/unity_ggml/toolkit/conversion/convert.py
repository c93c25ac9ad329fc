"""Converts a source to a model file, or repacks a model file."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unity_ggml.base.checks import current_checks, postponed_checks
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import check_distinct
from unity_ggml.base.progress import Progress
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.licenses import is_non_commercial
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.formats import (
    GGML,
    GGUF,
    LEGACY,
    WHISPER_CPP,
    Model,
    UnityError,
    Value,
    container_for,
    sniff_container,
)
from unity_ggml.native_loader import NativeError, NativeModel, check_device
from unity_ggml.packages import require
from unity_ggml.quantize import Recipe, recipe_named
from unity_ggml.toolkit.conversion.paths import (
    file_stem,
    is_folder,
    output_path,
    recipe_file,
    stem_of,
    stem_without_type,
)
from unity_ggml.toolkit.conversion.writing import (
    Summary,
    check_early,
    check_requantizing,
    with_trimming,
    write_model,
)
from unity_ggml.toolkit.learned_directions import parse_directions, with_directions
from unity_ggml.toolkit.trimming import Trimming
from unity_ggml.toolkit.verify import Report, VerificationError, verify_file
from unity_ggml.toolkit.verify.inputs import Inputs

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)


@postponed_checks()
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
    device: str = "cpu",
    progress: Progress | None = None,
    vocoder: PathLike | None = None,
    languages: str | Sequence[str] = (),
    vocabulary_from: PathLike | Sequence[PathLike] = (),
    vocabulary_size: int | None = None,
    encoding: str | None = None,
    name: str | None = None,
    license: str | None = None,
    directions: str | Sequence[str] = (),
) -> Summary:
    """Converts a card name, hub id, folder, checkpoint or live module, or repacks a model file.

    `type` defaults to f32, to f16 for whisper.cpp, or for a model file to the types that it has.
    With `verify`, a file that fails raises `VerificationError`. Whatever fails, `out` is left as
    it was.
    `vocoder` is a source for that part, which only GGUF holds.
    It is verified on `device`. `model_type` and `fp16` are those of Meta's converter.
    `languages`, `vocabulary_from` and `vocabulary_size` trim the vocabulary, and `encoding` is
    that of the texts. `name` and `license` replace the source's own, and `directions` are
    those that a fine-tune learned, each as `FROM:TO` or `FROM:TO:WORDS`.
    """
    request = Source.of(
        source, card, tokenizer, hparams, parts, layers, base, revision, vocoder, name, license
    )
    if verify:
        require("--verify", "torch")
        check_device(device)
    learned = parse_directions(directions)
    expected_type = _parse_model_type(model_type)
    recipe, type_suffix = _recipe_and_suffix(request, type, fp16)
    _check_output(out, request)
    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    input_files = InputFiles([recipe_file(type), tokenizer, audio, *trimming.texts])
    verification_inputs = Inputs.read(audio) if verify else None

    with input_files.recording():
        model = load_checked_source(request, input_files) if verify else load_source(request)
    _check_model_type(model, expected_type, request)
    model = with_directions(model, learned)
    if request.is_model_file:
        check_requantizing(model, Path(request.location), recipe, force)
    default = _default_name(model, request, type_suffix, is_trimmed=bool(trimming))
    path = output_path(out, default, Path(request.location), bool(trimming))
    if container_for(path, model) is WHISPER_CPP and not type and not model.is_quantized:
        recipe = recipe_named("f16")  # As in its own converters, since not every version runs f32.
    check_early(model, path, recipe, trimming)
    is_bare = container_for(path, model) in (LEGACY, WHISPER_CPP)
    if is_bare and (name or license or is_non_commercial(model.license)):
        log.warning("%s has no room for the model's name or licence", path)
    if trimming:  # It is slow, and runs the model.
        current_checks().run()
    trimmed = trimming.applied_to(model)

    def check(written: Path) -> Report | None:
        if request.module is not None:
            _check_loads(written, request.location)
        if verification_inputs is None:
            return None
        report = verify_file(written, model, verification_inputs, threads=threads, device=device)
        if not report.ok:
            raise VerificationError(report, f"{path} was not written")
        return report

    summary = write_model(
        trimmed.model,
        path,
        recipe,
        threads=threads,
        progress=progress,
        check=check,
        inputs=input_files,
    )
    return with_trimming(summary, trimmed.judged(path.parent, threads), model, recipe)


def _recipe_and_suffix(source: Source, type: str | None, fp16: bool) -> tuple[Recipe | None, str]:
    """Returns the recipe, and what the default name says of it, such as `.q8_0`.

    There is neither if a model file is to keep the types that it has.
    """
    if fp16:
        if type and type.lower() != "f16":
            raise UnityError(f"--fp16 contradicts --type {type}")
        type = "f16"
    if source.is_model_file and not type:
        return None, ""
    recipe = recipe_named(type or "f32")
    # Meta's converter gives these two the model's plain name.
    is_plain = not source.is_model_file and (fp16 or recipe.name == "f32")
    return recipe, "" if is_plain else f".{recipe.name}"


def _check_output(out: PathLike | None, source: Source) -> None:
    """Raises before any download if `out` is a file that cannot be written."""
    if out is not None and not is_folder(out):
        container = container_for(Path(out))  # Raises if the suffix is not known.
        if source.asks_for_vocoder and container is not GGUF:
            raise UnityError(f"{out}: only GGUF holds a vocoder; write this model as .gguf")
        check_distinct(Path(out), [])


def _default_name(model: Model, source: Source, type_suffix: str, is_trimmed: bool) -> Path:
    """By default a checkpoint becomes `.ggml`, and a model file changes its container."""
    origin = Path(source.location)
    if source.is_model_file:
        container = GGML if sniff_container(origin) is GGUF else GGUF
        stem = stem_without_type(origin) if type_suffix else stem_of(origin)
    else:
        container = GGML
        stem = Path(model.name).name or "model"
    if source.name:
        stem = file_stem(source.name)
    if is_trimmed and source.is_model_file:
        container = sniff_container(origin) or container
        stem = f"{stem}-trimmed"  # The input may have the plain name.
    elif source.asks_for_vocoder and source.is_model_file and container is GGML:
        stem = f"{stem}-vocoder"  # The input may have the plain name.
    if container.refusal(model) or source.asks_for_vocoder or container is WHISPER_CPP:
        container = GGUF
    return Path(f"{stem}{type_suffix}{container.suffix}")


def _parse_model_type(given: str) -> str:
    """Returns the model type, given any spelling that Meta's `--model_type` has accepted."""
    name = given.lower().removeprefix("modeltype.")
    name = {"mt": "bitext", "mts": "bitext_scripted"}.get(name, name)
    if name == "bitext_scripted":
        raise UnityError("TorchScript is not supported; convert the checkpoint that it came from")
    if name not in ("auto", "unity", "nllb", "bitext"):
        raise UnityError(f"unknown model type {given!r}; the types are auto, unity, nllb, bitext")
    return name


def _check_model_type(model: Model, expected: str, source: Source) -> None:
    found = "bitext" if model.target_vocabulary else model.architecture
    if expected not in ("auto", found):
        raise UnityError(f"{source.location} is of the model type {found}, not {expected}")


def _check_loads(path: Path, name: str) -> None:
    """Raises if the runtime cannot load the file that a live module became.

    A user puts a module's layers together, so only the loader knows whether they fit.
    """
    try:
        NativeModel(path, 1)
    except NativeError as error:
        reason = str(error).replace(str(path), name)
        raise UnityError(f"the runtime cannot run this {reason}") from None
