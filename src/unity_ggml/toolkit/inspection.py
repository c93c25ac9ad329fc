"""What is in a model file."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unity_ggml.base.inputs import PathLike
from unity_ggml.formats import Model, Vocabulary, read_file
from unity_ggml.formats.parts import part_of
from unity_ggml.formats.protocol import Template
from unity_ggml.formats.speech import spoken_languages
from unity_ggml.quantize import Recipe
from unity_ggml.toolkit.trimming import describe_trimming


def inspect_model(path: PathLike) -> dict[str, Any]:
    """The file's config, languages and sizes, as the object that `inspect --json` prints."""
    opened = read_file(Path(path))
    model, vocabulary = opened.model, opened.model.vocabulary
    return {
        "path": str(path),
        "container": opened.container.suffix.lstrip("."),
        "format_version": opened.format_version,
        "name": model.name,
        "architecture": model.architecture,
        "license": model.license,
        "base_license": model.base_license,
        "bytes": opened.size,
        "parameters": model.num_parameters,
        "bits_per_weight": 8 * opened.size / max(1, model.num_parameters),
        "vocabulary_size": len(vocabulary.pieces) if vocabulary else 0,
        "trimming": describe_trimming(model),
        "has_sentencepiece": bool(vocabulary and vocabulary.sentencepiece),
        "languages": list(model.protocol.languages),
        "spoken_languages": spoken_languages(model),
        "speakers": _count_speakers(model),
        "default_language": model.protocol.default_language,
        "protocol": _describe_protocol(model) if vocabulary else None,
        "parts": _sizes(model, part_of),
        "types": _sizes(model, lambda name: str(model.tensors[name].type)),
        "recipe": _recipe(model),
        "calibrated": any(tensor.calibrated for tensor in model.tensors.values()),
        "tuned": model.is_tuned,
        "generation": dict(model.generation),
        "hparams": dict(model.hparams),
        "layer_config": model.root.flat_config(),
        "ties": dict(model.ties),
        "tensors": [
            {"name": name, "type": str(tensor.type), "shape": tensor.shape, "bytes": tensor.nbytes}
            for name, tensor in model.tensors.items()
        ],
    }


def _describe_protocol(model: Model) -> dict[str, Any]:
    """Returns the protocol with each token as its piece, and each slot in braces."""
    protocol = model.own_protocol

    def spelled(items: Template, vocabulary: Vocabulary | None) -> list[str]:
        pieces = vocabulary.pieces if vocabulary else ()
        return [f"{{{item}}}" if isinstance(item, str) else pieces[item] for item in items]

    target = model.vocabularies[-1]
    description = {
        "role": protocol.role,
        "source": spelled(protocol.source, model.vocabulary),
        "target": spelled(protocol.target, target),
        "ends": spelled(protocol.ends, target),
        "never_written": spelled(protocol.never_written, target),
        "directions": [each._asdict() for each in protocol.directions],
        "takes_prompts": protocol.takes_prompts,
        "sentence_level": protocol.sentence_level,
    }
    if not protocol.markers:
        return description
    return description | {
        "never_first": spelled(protocol.never_first, target),
        "markers": {purpose: target.pieces[token] for purpose, token in protocol.markers.items()},
        "alignment_heads": [list(each) for each in protocol.alignment_heads],
    }


def _count_speakers(model: Model) -> int:
    table = model.specs.get("vocoder.speaker_embedding.weight")
    return table.shape[0] if table else 0


def _recipe(model: Model) -> Any:
    try:
        return Recipe.from_json(json.loads(model.recipe)).to_json()
    except (ValueError, RecursionError):
        return None


def _sizes(model: Model, group_of: Callable[[str], str]) -> dict[str, dict[str, int]]:
    groups: dict[str, Counter[str]] = {}
    for name, tensor in model.tensors.items():
        totals = groups.setdefault(group_of(name), Counter())
        totals.update(tensors=1, elements=tensor.size, bytes=tensor.nbytes)
    return {group: dict(totals) for group, totals in groups.items()}
