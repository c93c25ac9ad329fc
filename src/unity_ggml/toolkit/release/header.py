"""The part of a manifest that describes the source and the model."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.converter import Source
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.formats import Model, metadata
from unity_ggml.formats.protocol import LANGUAGE_MODEL, Direction
from unity_ggml.formats.speech import spoken_languages
from unity_ggml.locating.manifest import MANIFEST_VERSION
from unity_ggml.packages import installed_version
from unity_ggml.toolkit.example_language import find_french
from unity_ggml.toolkit.trimming import describe_trimming


def make_header(source: Source, model: Model, weight_files: Sequence[Path]) -> dict[str, Any]:
    """Returns the header. It has no path in it, so it is the same wherever the source is kept."""
    model = replace(model, name=model.name.encode(errors="replace").decode())  # As a file has it.
    weights = [{"name": path.name, "sha256": sha256_of(path)} for path in weight_files]
    return {
        "manifest_version": MANIFEST_VERSION,
        "tool": {"name": "unity-ggml", "version": installed_version()},
        "source": {
            "name": model.name if Path(source.location).exists() else source.location,
            "revision": source.revision,
            "sha256": _sha256_of_source(model, [each["sha256"] for each in weights]),
            "files": weights,
        },
        "model": _describe(model),
    }


def _sha256_of_source(model: Model, weight_sums: Sequence[str]) -> str:
    """Returns one hash of all that a file is made from: weights, config and vocabularies."""
    described = [weight_sums, metadata.describe(model), model.hparams, model.root.flat_config()]
    digest = hashlib.sha256(json.dumps(described).encode())
    for vocabulary in model.vocabularies:
        digest.update(json.dumps(vocabulary.pieces).encode())
        for blob in vocabulary.blobs.values():
            digest.update(blob)
    return digest.hexdigest()


def _describe(model: Model) -> dict[str, Any]:
    description = {
        "name": model.name,
        "architecture": model.architecture,
        "license": model.license,
        "parameters": model.num_parameters,
        "usage": _usage(model),
    }
    if model.base_license:
        description["base_license"] = model.base_license
    if spoken := spoken_languages(model):
        description["spoken_languages"] = spoken
    if trimming := describe_trimming(model):
        description["trimming"] = trimming
    return description


def _usage(model: Model) -> list[list[str]]:
    """Returns commands that this model can run, each without its file."""
    if model.protocol.role == LANGUAGE_MODEL:
        return [["generate", "Once upon a time"]]
    commands = []
    if model.protocol.markers and "text_decoder" in model.layers:
        commands = _transcribing_usage(model)
    elif "text_decoder" in model.layers:
        target = _example_target(model)
        if "text_encoder" in model.layers:
            commands.append(["translate", *_example_text(model), *target])
        if "speech_encoder" in model.layers:
            commands.append(["translate", "--audio", "speech.wav", *target])
    elif "text_encoder" in model.layers and model.vocabulary:
        commands.append(["embed", "Good morning.", "-o", "vectors.npy"])
    elif "speech_encoder" in model.layers:
        commands.append(["embed", "--audio", "speech.wav", "-o", "vectors.npy"])
    return commands or [["inspect"]]


def _transcribing_usage(model: Model) -> list[list[str]]:
    """Returns the commands for a text, for subtitles and, if the model can, for a translation."""
    plain = ["translate", "--audio", "speech.wav"]
    targets = [each.target for each in model.protocol.directions if each.source != each.target]
    return [plain, [*plain, "-o", "speech.srt"], *([*plain, "--to", code] for code in targets[:1])]


def _example_text(model: Model) -> list[str]:
    """Returns an English text if that is what the model assumes, and else a file's name."""
    protocol = model.protocol
    source = protocol.directions[0].source if protocol.directions else protocol.default_language
    reads_english = source.partition("_")[0] in ("en", "eng") or not protocol.languages
    is_for_any = protocol.takes_prompts and not source
    return ["Good morning."] if reads_english or is_for_any else ["--input", "text.txt"]


def _example_target(model: Model) -> list[str]:
    """Returns `--to` with the default target, French or the last language, if it has any."""
    languages = model.protocol.targets
    if not languages:
        return []
    if (direction := example_direction(model)) and direction.task:
        return ["--to", direction.target]
    return [
        "--to",
        str(model.generation.get("tgt_lang") or find_french(languages) or languages[-1]),
    ]


def example_direction(model: Model) -> Direction | None:
    """Returns the first direction, which is the one that a fine-tune declared.

    MADLAD has hundreds in no such order, and French stands for them.
    """
    directions = model.protocol.directions
    if not directions or directions[0].source:
        return next(iter(directions), None)
    french = find_french([each.target for each in directions])
    return next((each for each in directions if each.target == french), directions[0])
