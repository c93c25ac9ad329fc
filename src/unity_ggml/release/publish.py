"""Makes a release from a source, or from the releases that several jobs made."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unity_ggml.conversion import (
    check_requantizing,
    lacks_merges,
    preview,
    recipe_file,
    writable_container,
)
from unity_ggml.converter import Source
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.formats import Model, UnityError, Value, metadata
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.storage import Progress
from unity_ggml.quantize import RECIPES, Calibration, recipe_named
from unity_ggml.quantize.budget import parse_size
from unity_ggml.quantize.plan import warn_of_unmatched
from unity_ggml.release import hub
from unity_ggml.release.check import CheckReport, check_sums
from unity_ggml.release.folder import Folder
from unity_ggml.release.manifest import MANIFEST_VERSION, file_names, header_of, read_manifest
from unity_ggml.release.sums import sha256_of
from unity_ggml.release.variant import Builder
from unity_ggml.verify.inputs import Inputs

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 2**31 - 1  # A release asset on GitHub must be under 2 GiB.


def release_model(
    source: PathLike,
    out: PathLike,
    *,
    types: str | Sequence[PathLike] = "f16,q8_0",
    formats: str | Sequence[str] = "gguf",
    name: str | None = None,
    license: str | None = None,
    calibration: PathLike | None = None,
    split_size: str | int = MAX_FILE_BYTES,
    push: str | None = None,
    private: bool = False,
    card: PathLike | None = None,
    tokenizer: PathLike | None = None,
    parts: str | Collection[str] = (),
    hparams: Mapping[str, Value] | None = None,
    base: PathLike | None = None,
    revision: str | None = None,
    audio: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Converts, quantizes and verifies each type into the folder `out`, and returns the manifest.

    Nothing appears there unless every file passes. Files that an earlier run finished are kept.
    """
    recipes, suffixes = [recipe_named(each) for each in _listed(types)], _suffixes(formats)
    if not recipes or len({recipe.name for recipe in recipes}) < len(recipes):
        raise UnityError("--types must list one or more types, whose names differ")
    if push:
        hub.check_repository_name(push)
    max_bytes, inputs = parse_size(split_size), Inputs.read(audio)
    request = Source.of(source, card, tokenizer, hparams, parts, "", base, revision)
    input_files = InputFiles([calibration, audio, *map(recipe_file, _listed(types))])
    with input_files.recording():
        model, weight_files = load_checked_source(request)
    name = (name or model.name).encode(errors="replace").decode()
    model = replace(model, name=name, license=license or model.license)
    stem = re.sub(r"[^\w.+-]+", "_", model.name).lstrip(".-")[:100] or "model"
    check_requantizing(model, Path(request.location), recipes[0], force=False)
    if lacks_merges(model) and ".gguf" in suffixes:
        raise UnityError(f"{request.location} has no merges, which GGUF needs; pass --tokenizer")
    for suffix in suffixes:
        writable_container(model, Path(stem + suffix))
    for recipe in recipes:
        if recipe != RECIPES.get(recipe.name):
            warn_of_unmatched(model, recipe)
        if recipe != RECIPES.get(recipe.name, recipe):
            log.warning(
                "this %s is not the built-in one; give the recipe another `name`", recipe.name
            )
        for suffix in suffixes:
            try:
                preview(model, Path(stem + suffix), recipe, None)
            except UnityError as error:
                raise UnityError(f"{recipe.name} as {suffix}: {error}") from None
    statistics = Calibration(Path(calibration), model) if calibration else None
    builder = Builder(model, inputs, statistics, max_bytes, threads, progress)
    common = {
        "calibration": sha256_of(Path(calibration)) if calibration else None,
        "audio": sha256_of(Path(audio)) if audio else None,
        "split_size": max_bytes,
    }

    with Folder.locked(Path(out), _header(request, model, weight_files), input_files) as folder:
        entries = []
        for recipe, suffix in ((recipe, suffix) for recipe in recipes for suffix in suffixes):
            is_rounded = any(each.is_quantized for each in recipe.types.values())
            settings = {
                "type": recipe.name,
                "format": suffix[1:],
                "recipe": recipe.to_json(),
                **common,
            }
            settings["calibration"] = (
                common["calibration"] if is_rounded or recipe.overrides else None
            )
            if not (entry := folder.finished(settings)):
                path = folder.workspace() / f"{stem}.{recipe.name}{suffix}"
                entry = settings | builder.build(recipe, path)
                input_files.check_unchanged()
                folder.keep(entry)
            if (largest := max(file["bytes"] for file in entry["files"])) > max_bytes:
                log.warning("only GGUF can be split, so one %s file has %d bytes", suffix, largest)
            entries.append(entry)
        manifest = folder.publish(entries)
    if push:
        hub.upload(Path(out), push, private=private)
    return manifest


def gather_releases(
    folders: Sequence[PathLike], out: PathLike, *, push: str | None = None, private: bool = False
) -> dict[str, Any]:
    """Joins releases of one source into the release that one run would have made."""
    if push:
        hub.check_repository_name(push)
    manifests = {}
    input_files = InputFiles(file for each in folders for file in Path(each).glob("[!.]*"))
    for each in map(Path, folders):
        CheckReport(list(check_sums(each))).raise_if_failed()
        manifests[each] = read_manifest(each)
    header = header_of(next(iter(manifests.values())))
    if odd := next((each for each, found in manifests.items() if header_of(found) != header), None):
        raise UnityError(f"{odd} and {folders[0]} differ in their source or version of unity-ggml")
    seen: dict[tuple[str, str], Any] = {}
    for each, entry in (
        (f, entry) for f, found in manifests.items() for entry in found["variants"]
    ):
        if seen.setdefault((entry["type"], entry["format"]), entry["files"]) != entry["files"]:
            raise UnityError(
                f"{each} has another {entry['type']} than an earlier folder;"
                " give their recipes different names"
            )
    with Folder.locked(Path(out), header, input_files) as folder:
        entries = []
        for each, manifest in manifests.items():
            for entry in manifest["variants"]:
                entries.append(entry)
                if not folder.finished(entry):
                    work = folder.workspace()
                    for name in file_names([entry]):
                        shutil.copyfile(each / name, work / name)
                    input_files.check_unchanged()
                    folder.keep(entry)
        manifest = folder.publish(entries)
    if push:
        hub.upload(Path(out), push, private=private)
    return manifest


def _listed(items: str | Sequence[PathLike]) -> list[str]:
    words = items.split(",") if isinstance(items, str) else [os.fspath(x) for x in items]
    return list(dict.fromkeys(filter(None, (word.strip() for word in words))))


def _suffixes(formats: str | Sequence[str]) -> list[str]:
    suffixes = list(dict.fromkeys(f".{each.lower().lstrip('.')}" for each in _listed(formats)))
    if not suffixes or not set(suffixes) <= set(SUFFIXES):
        raise UnityError(f"--formats must list some of {', '.join(s[1:] for s in SUFFIXES)}")
    return suffixes


def _header(source: Source, model: Model, weight_files: Sequence[Path]) -> dict[str, Any]:
    """It has no path, so that it does not depend on where anything is."""
    from importlib.metadata import version  # Slow to import.

    weights = [{"name": path.name, "sha256": sha256_of(path)} for path in weight_files]
    described = [metadata.describe(model), model.hparams, model.root.flat_config()]
    whole = hashlib.sha256(json.dumps([[each["sha256"] for each in weights], *described]).encode())
    for vocabulary in filter(None, (model.vocabulary, model.target_vocabulary)):
        whole.update(b"".join([json.dumps(vocabulary.pieces).encode(), *vocabulary.blobs.values()]))
    return {
        "manifest_version": MANIFEST_VERSION,
        "tool": {"name": "unity-ggml", "version": version("unity-ggml")},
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
        },
    }


def _usage(model: Model) -> list[list[str]]:
    """Commands that this model can run, each without its file."""
    if traits_of(model).is_decoder_only:
        return [["generate", "Once upon a time"]]
    languages = model.vocabulary.languages if model.vocabulary else []
    target = next((["--to", code] for code in languages if code.startswith("fra")), None)
    target = target or [word for code in languages[-1:] for word in ("--to", code)]
    commands = {
        "text_encoder": ["translate", "Good morning.", *target],
        "speech_encoder": ["translate", "--audio", "speech.wav", *target],
    }
    has_decoder = "text_decoder" in model.layers
    return [words for part, words in commands.items() if has_decoder and part in model.layers] or [
        ["inspect"]
    ]
