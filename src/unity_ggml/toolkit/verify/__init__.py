"""Proves, layer by layer, that a file computes what its source does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.progress import Progress
from unity_ggml.converter import Source
from unity_ggml.converter.loading import load_checked_source, own_vocoder
from unity_ggml.formats import (
    GGML,
    WHISPER_CPP,
    Model,
    ModelFile,
    Tensor,
    TensorType,
    UnityError,
    Value,
    read_file,
    whisper_file,
)
from unity_ggml.formats.speech import has_vocoder
from unity_ggml.formats.trimming import keep_tokens, kept_in
from unity_ggml.native_loader import DeviceError, NativeError, NativeModel, check_device
from unity_ggml.packages import require
from unity_ggml.quantize.centring import centred_like
from unity_ggml.toolkit.learned_directions import parse_directions, with_directions
from unity_ggml.toolkit.verify.inputs import Inputs
from unity_ggml.toolkit.verify.report import Check, Report, VerificationError
from unity_ggml.toolkit.verify.structure import (
    check_checksums,
    check_config,
    check_generation,
    check_protocol,
    check_vocabulary,
)
from unity_ggml.toolkit.verify.tokenization import check_tokenization
from unity_ggml.toolkit.verify.tuned import taken_as_tuned
from unity_ggml.toolkit.verify.weights import check_weights

if TYPE_CHECKING:
    from torch.nn import Module

__all__ = ["Report", "VerificationError", "verify_file", "verify_model"]


def verify_model(
    path: PathLike,
    source: PathLike | Module,
    *,
    card: PathLike | None = None,
    tokenizer: PathLike | None = None,
    hparams: Mapping[str, Value] | None = None,
    base: PathLike | None = None,
    revision: str | None = None,
    audio: PathLike | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
    vocoder: PathLike | None = None,
    directions: str | Sequence[str] = (),
    tuned: bool = False,
) -> Report:
    """Checks the file at `path` against `source`, which is read as `convert_model` reads it.

    `tuned` is for a tuned file that does not say so itself, as whisper.cpp's `.bin` cannot.
    """
    require("verify", "torch")
    # A wrong path should not wait for a download.
    needs_vocoder = has_vocoder(read_file(Path(path), check_tensors=False).model)
    check_device(device)
    inputs, learned = Inputs.read(audio), parse_directions(directions)
    request = Source.of(
        source, card, tokenizer, hparams, base=base, revision=revision, vocoder=vocoder
    )
    if needs_vocoder and not vocoder:
        request = replace(request, vocoder=own_vocoder(request))
    original = with_directions(load_checked_source(request, InputFiles()), learned)
    if needs_vocoder and not has_vocoder(original):
        raise UnityError(f"{path} has a vocoder, but its source has none; name it with --vocoder")
    return verify_file(
        Path(path), original, inputs, threads=threads, device=device, progress=progress, tuned=tuned
    )


def verify_file(
    path: Path,
    source: Model,
    inputs: Inputs,
    *,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
    tuned: bool = False,
) -> Report:
    """Checks the file at `path` against a source that is already loaded, and returns a report."""
    from unity_ggml.toolkit.verify.forward import (  # These import torch.
        check_forward,
        measure_quality,
    )

    opened = read_file(path, check_tensors=False)
    model = opened.model
    # Another program may have gone through f16 or calibration without saying so. Meta's does not.
    if opened.format_version is None and opened.container is not GGML:
        model = _with_unknown_history(model)
    if tuned and not model.is_tuned:
        model = taken_as_tuned(model)
    whole_source = source
    trimmed = _trimmed_like(model, whole_source)
    source = centred_like(model, trimmed, whole_source)
    storable, losses = _as_storable(source, opened)
    damage = list(check_checksums(opened))
    weights = list(check_weights(model, source, threads, progress))
    if opened.container is WHISPER_CPP and not model.is_tuned:
        weights = _with_advice_if_tuned(weights, model, source, threads)
    checks = [
        *check_config(model, source),
        *check_vocabulary(model, storable),
        *check_protocol(model, storable),
        *check_generation(model, storable),
        *weights,
        *damage,
    ]
    notes = [
        f"{name} is carried but not run, so only its weights were checked."
        " Repack the file with `convert` to run it."
        for name, layer in model.layers.items()
        if layer.options.get("carried")
    ]
    notes += [f"As a .bin, {loss}." for loss in losses]
    if model.is_tuned:
        notes.append("The file is tuned, so its weights were held to the wider limits of tuning.")
    if source is not trimmed:
        notes.append("The file's table of tokens is centred, and so the source's was too.")
    if trimmed is not whole_source:
        notes.append("The file's vocabulary is trimmed, and was compared with the same tokens.")
    if absent := [name for name in source.root.children if name not in model.layers]:
        notes.append(f"The file does not have {', '.join(absent)}.")
    if inputs.samples is not None and "speech_encoder" not in model.layers:
        notes.append("The file has no speech encoder, so the audio was not used.")

    if damage:  # The runtime would refuse the file for the same reason.
        return Report.of(checks, source, notes)
    try:
        native = NativeModel(path, threads, device=device)
    except NativeError as error:
        # A device's failure or a lack of memory is not the file's fault.
        if isinstance(error, DeviceError) or str(error).endswith("out of memory"):
            raise
        checks.append(Check.mismatch("file", "load", str(error).removeprefix(f"{path}: ")))
        return Report.of(checks, source, notes)
    tokenization, note = check_tokenization(native, model, whole_source)
    checks += tokenization
    if note:
        notes.append(note)
    checks += check_forward(native, model, source, inputs)
    sound = all(check.ok for check in checks)
    quality = measure_quality(native, source, inputs) if sound else {}
    if sound and not quality and native.hears_windows and inputs.samples is None:
        notes.append("Its quality was not measured, which needs speech from --audio.")
    if native.device != "cpu":
        notes.append(f"The layers ran on {native.device}, and have its limits.")
    notes += [f"The CPU ran {each}, which {native.device} cannot." for each in native.fallbacks]
    return Report.of(checks, source, notes, quality)


def _with_advice_if_tuned(
    checks: list[Check], model: Model, source: Model, threads: int | None
) -> list[Check]:
    """Returns the checks of a `.bin`'s weights, with advice if tuning would explain them."""
    if all(check.ok for check in checks):
        return checks
    if not all(check.ok for check in check_weights(taken_as_tuned(model), source, threads, None)):
        return checks
    advice = "a .bin cannot say that it was tuned, so if this one was, use `verify --tuned`"
    return [
        each if each.ok else replace(each, detail=f"{each.detail}; {advice}") for each in checks
    ]


def _trimmed_like(model: Model, source: Model) -> Model:
    """Returns the source with only the file's tokens, if the file says that it was trimmed."""
    own, whole = model.vocabulary, source.vocabulary
    if not own or not own.trimming or not whole or own.trimming == whole.trimming:
        return source
    kept = kept_in(model, source)
    return keep_tokens(source, kept, own.trimming, own.trimmed_to) if kept else source


def _as_storable(source: Model, opened: ModelFile) -> tuple[Model, list[str]]:
    """Returns the source without the settings that the file cannot hold, and a note on each."""
    is_for_whisper_cpp = opened.container is WHISPER_CPP and whisper_file.is_whisper(source)
    if not is_for_whisper_cpp or WHISPER_CPP.refusal(source):
        return source, []
    in_files_types = replace(source, tensors={**source.tensors, **opened.model.tensors})
    return whisper_file.as_stored(source), WHISPER_CPP.warnings(in_files_types)


def _with_unknown_history(model: Model) -> Model:
    """Returns the model with the worst history: rounded from f16, and with calibration."""
    is_rounded = any(tensor.type is not TensorType.F32 for tensor in model.tensors.values())
    tensors = dict(model.tensors)
    for name, tensor in model.tensors.items():
        if tensor.type.is_quantized:
            tensors[name] = replace(tensor, rounded_to=TensorType.F16, calibrated=True)
        elif is_rounded and tensor.type is TensorType.F32 and _fits_f16(tensor):
            tensors[name] = replace(tensor, rounded_to=TensorType.F16)
    return replace(model, tensors=tensors)


def _fits_f16(tensor: Tensor) -> bool:
    chunks = (tensor.floats(*rows) for rows in tensor.chunks())
    with np.errstate(over="ignore"):
        return all(np.array_equal(values, values.astype(np.float16)) for values in chunks)
