"""Gives each variant of a release its figures of quality, unless it has them already."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack

from unity_ggml.formats import UnityError
from unity_ggml.formats.parts import select
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.locating.choice import Entry
from unity_ggml.native_loader import NativeError
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.calibration.working_copy import temporary_copy
from unity_ggml.toolkit.conversion.quality import KL, Quality, open_meter
from unity_ggml.toolkit.conversion.subject import Subject
from unity_ggml.toolkit.release.evaluation import Evaluation
from unity_ggml.toolkit.release.folder import Folder
from unity_ggml.toolkit.release.variant import Builder

log = logging.getLogger(__name__)

# A larger model's copy is in f16, so that a release still fits on the disk of a CI runner.
_MAX_F32_PARAMETERS = 250_000_000


def with_figures(
    variants: Sequence[Entry], folder: Folder, builder: Builder, evaluation: Evaluation | None
) -> list[Entry]:
    """The files of an earlier run are measured too, so that the card compares them all alike."""
    entries = [dict(each) for each in variants]
    try:
        _add_sample_figures(entries, folder, builder)
    except (UnityError, NativeError) as error:
        log.warning("the card's figures are from one input, since the sample failed: %s", error)
    if evaluation:
        _add_test_results(entries, folder, builder, evaluation)
    return entries


def _add_sample_figures(entries: Sequence[Entry], folder: Folder, builder: Builder) -> None:
    """Replaces the figures for text that `verify` took from one sentence."""
    model, lacking = builder.source, [each for each in entries if "sample" not in each]
    takes_text = "text_encoder" in model.layers or model.protocol.role == LANGUAGE_MODEL
    if not lacking or not takes_text or not model.vocabulary:
        return
    if "speech_encoder" in model.layers:
        model = select(model, ["text"])
    recipe = RECIPES["f16"] if model.num_parameters > _MAX_F32_PARAMETERS else None
    with ExitStack() as stack:
        copy = temporary_copy(model, recipe, folder.workspace(), builder.threads)
        base = stack.enter_context(copy)
        subject = Subject(base, model, False, base, None, builder.threads)
        meter = stack.enter_context(open_meter(subject, is_thorough=True, device=builder.device))
        for entry in lacking:
            for found in meter.measure(folder.path_of(entry)).qualities:
                speech = {k: v for k, v in entry["quality"].items() if k.startswith("speech")}
                entry["quality"] = speech | _quality_fields(found)
                entry["sample"] = {"name": found.sample, "positions": found.num_positions}


def _quality_fields(found: Quality) -> dict[str, float]:
    value = float(f"{found.value:.2g}")
    if found.figure != KL:
        return {"text_encoder_median_frame_error": value}
    return {"mean_kl": value, "top1_agreement": round(found.top1_agreement or 0, 3)}


def _add_test_results(
    entries: Sequence[Entry], folder: Folder, builder: Builder, evaluation: Evaluation
) -> None:
    lacking = [each for each in entries if each.get("test", {}).get("sha256") != evaluation.sha256]
    if not lacking:
        return
    files = [folder.path_of(each) for each in lacking]
    # The base is not trimmed, so that what trimming loses counts too.
    with temporary_copy(builder.untrimmed, None, folder.workspace(), builder.threads) as base:
        results = evaluation.measure(base, files, threads=builder.threads, device=builder.device)
    for entry, result in zip(lacking, results, strict=True):
        entry["test"] = result
