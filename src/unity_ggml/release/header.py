"""The part of a manifest that describes the source and the model."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unity_ggml.converter import Source
from unity_ggml.formats import Model, metadata
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.speech import spoken_languages
from unity_ggml.packages import installed_version
from unity_ggml.release.manifest import MANIFEST_VERSION
from unity_ggml.release.sums import sha256_of
from unity_ggml.trimming import describe_trimming


def make_header(source: Source, model: Model, weight_files: Sequence[Path]) -> dict[str, Any]:
    """The header has no path in it, so it is the same wherever the source is kept."""
    weights = [{"name": path.name, "sha256": sha256_of(path)} for path in weight_files]
    described = [metadata.describe(model), model.hparams, model.root.flat_config()]
    whole = hashlib.sha256(json.dumps([[each["sha256"] for each in weights], *described]).encode())
    for vocabulary in filter(None, (model.vocabulary, model.target_vocabulary)):
        whole.update(b"".join([json.dumps(vocabulary.pieces).encode(), *vocabulary.blobs.values()]))
    return {
        "manifest_version": MANIFEST_VERSION,
        "tool": {"name": "unity-ggml", "version": installed_version()},
        "source": {
            "name": model.name if Path(source.location).exists() else source.location,
            "revision": source.revision,
            "sha256": whole.hexdigest(),
            "files": weights,
        },
        "model": {
            "name": model.name,
            "architecture": model.architecture,
            "license": model.license,
            "parameters": model.num_parameters,
            "usage": _usage(model),
            **({"spoken_languages": spoken} if (spoken := spoken_languages(model)) else {}),
            **({"trimming": trimming} if (trimming := describe_trimming(model)) else {}),
        },
    }


def _usage(model: Model) -> list[list[str]]:
    """Returns commands that this model can run, each without its file."""
    if traits_of(model).is_decoder_only:
        return [["generate", "Once upon a time"]]
    commands = []
    if "text_decoder" in model.layers:
        target = _example_target(model)
        if "text_encoder" in model.layers:
            commands.append(["translate", "Good morning.", *target])
        if "speech_encoder" in model.layers:
            commands.append(["translate", "--audio", "speech.wav", *target])
    return commands or [["inspect"]]


def _example_target(model: Model) -> list[str]:
    """Returns `--to` with French or else the model's last language, if it has languages."""
    languages = model.vocabulary.target_languages if model.vocabulary else []
    if not languages:
        return []
    french = [code for code in languages if code in ("fr", "fra", "fra_Latn")]
    return ["--to", french[0] if french else languages[-1]]
