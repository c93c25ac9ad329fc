"""Makes a release from a source, or from the releases that several jobs made."""

from __future__ import annotations

import itertools
import logging
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import errors_about
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.progress import Progress
from unity_ggml.converter import Source
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.formats import GGML, GGUF, Model, UnityError, Value
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.formats.speech import has_vocoder
from unity_ggml.locating.choice import Entry
from unity_ggml.locating.manifest import file_names
from unity_ggml.native_loader import check_device
from unity_ggml.packages import require
from unity_ggml.quantize import RECIPES, Calibration, Recipe, recipe_named
from unity_ggml.quantize.budget import parse_size
from unity_ggml.quantize.plan import warn_of_unmatched
from unity_ggml.toolkit.conversion.paths import file_stem, recipe_file
from unity_ggml.toolkit.conversion.writing import (
    check_early,
    check_requantizing,
    lacks_merges,
    preview,
    writable_container,
)
from unity_ggml.toolkit.learned_directions import parse_directions, with_directions
from unity_ggml.toolkit.release.card_fields import card_fields
from unity_ggml.toolkit.release.check import CheckReport, check_sums
from unity_ggml.toolkit.release.folder import Folder
from unity_ggml.toolkit.release.header import make_header
from unity_ggml.toolkit.release.hub import check_repository_name, upload
from unity_ggml.toolkit.release.manifest import header_of, identity_of, read_manifest
from unity_ggml.toolkit.release.variant import Builder
from unity_ggml.toolkit.trimming import Trimming
from unity_ggml.toolkit.verify.inputs import Inputs

log = logging.getLogger(__name__)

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
    device: str = "cpu",
    progress: Progress | None = None,
    vocoder: PathLike | None = None,
    languages: str | Sequence[str] = (),
    vocabulary_from: PathLike | Sequence[PathLike] = (),
    vocabulary_size: int | None = None,
    encoding: str | None = None,
    base_model: str | None = None,
    directions: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Converts, quantizes and verifies each type into the folder `out`, and returns the manifest.

    Nothing appears there unless every file passes. Files that an earlier run finished are kept.
    `push` is a repository on the hub to upload to. `base_model` is the original's repository, for
    the model card, where the source does not tell it.
    """
    require("release", "torch")
    type_names = _listed(types)
    recipes, suffixes = _parse_variants(type_names, _listed(formats))
    check_repository_name(push)
    check_repository_name(base_model)
    learned = parse_directions(directions)
    max_file_bytes = parse_size(split_size)
    check_device(device)
    verification_inputs = Inputs.read(audio)
    request = Source.of(
        source, card, tokenizer, hparams, parts, "", base, revision, vocoder, name, license
    )

    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    input_files = InputFiles([calibration, audio, *map(recipe_file, type_names), *trimming.texts])
    whole = with_directions(load_checked_source(request, input_files), learned)
    for recipe, suffix in itertools.product(recipes, suffixes):
        check_early(whole, Path(file_stem(whole.name) + suffix), recipe, trimming)
    trimmed = trimming.applied_to(whole)
    model = trimmed.model
    _check_variants(model, request, recipes, suffixes)

    statistics = Calibration(Path(calibration), model) if calibration else None
    builder = Builder(
        model, verification_inputs, statistics, max_file_bytes, threads, progress, device, whole
    )
    # What every variant is built with, as the manifest records it. Files go by their SHA-256.
    shared = {
        "calibration": sha256_of(Path(calibration)) if calibration else None,
        "audio": sha256_of(Path(audio)) if audio else None,
        "split_size": max_file_bytes,
    }
    header = make_header(request, model, input_files.weight_files)
    header["card"] = card_fields(request, model, input_files.weight_files, base_model)
    if summary := trimmed.judged(Path(out), threads):
        samples = [sample.to_json() for sample in summary.samples]
        header["trimming_effect"] = {"samples": samples, "why_no_samples": summary.why_no_samples}
    with Folder.locked(Path(out), _with_repository(header, push), input_files) as folder:
        entries = _build_variants(folder, builder, recipes, suffixes, shared, input_files)
        manifest = folder.publish(entries)
    if push:
        upload(Path(out), push, private=private)
    return manifest


def _listed(items: str | Sequence[PathLike]) -> list[str]:
    """Returns the items of a list, or of one string with commas, without blanks or repeats."""
    words = items.split(",") if isinstance(items, str) else [os.fspath(x) for x in items]
    return list(dict.fromkeys(filter(None, (word.strip() for word in words))))


def _parse_variants(types: list[str], formats: list[str]) -> tuple[list[Recipe], list[str]]:
    """Returns the recipes and the suffixes. A release has each recipe in each container."""
    recipes = [recipe_named(each) for each in types]
    suffixes = list(dict.fromkeys(f".{each.lower().lstrip('.')}" for each in formats))
    if not suffixes or not set(suffixes) <= set(SUFFIXES):
        raise UnityError(f"--formats must list some of {', '.join(s[1:] for s in SUFFIXES)}")
    if not recipes or len({recipe.name for recipe in recipes}) < len(recipes):
        raise UnityError("--types must list one or more types, whose names differ")
    return recipes, suffixes


def _with_repository(header: dict[str, Any], repository: str | None) -> dict[str, Any]:
    """Returns the header with the repository, from which the card's commands then load."""
    if not repository or "/" not in repository:  # Only the hub knows the owner.
        return header
    return header | {"card": header.get("card", {}) | {"repository": repository}}


def _may_quantize(recipe: Recipe) -> bool:
    return bool(recipe.overrides) or any(each.is_quantized for each in recipe.types.values())


def _check_variants(
    model: Model, source: Source, recipes: list[Recipe], suffixes: list[str]
) -> None:
    """Raises before any file is built if one of them cannot be."""
    check_requantizing(model, Path(source.location), recipes[0], force=False)
    if lacks_merges(model) and GGUF.suffix in suffixes:
        raise UnityError(f"{source.location} has no merges, which GGUF needs; pass --tokenizer")
    if source.asks_for_vocoder and GGUF.suffix not in suffixes:
        raise UnityError("only GGUF holds a vocoder; add it to --formats")
    if has_vocoder(model) and GGML.suffix in suffixes:
        log.warning("each .ggml leaves out the vocoder, which only GGUF holds")
    stem = file_stem(model.name)
    for suffix in suffixes:
        writable_container(model, Path(stem + suffix))
    for recipe in recipes:
        if recipe != RECIPES.get(recipe.name):
            warn_of_unmatched(model, recipe)
            if recipe.name in RECIPES:
                log.warning(
                    "this %s is not the built-in one; give the recipe another `name`", recipe.name
                )
        for suffix in suffixes:
            with errors_about(f"{recipe.name} as {suffix}"):
                preview(model, Path(stem + suffix), recipe, None)


def _build_variants(
    folder: Folder,
    builder: Builder,
    recipes: list[Recipe],
    suffixes: list[str],
    shared: Entry,
    input_files: InputFiles,
) -> list[Entry]:
    """Builds each variant that no earlier run finished, and returns the entries of them all."""
    entries = []
    # A quantized file briefly takes twice its size, so those go first, while the disk is emptiest.
    recipes = sorted(recipes, key=_may_quantize, reverse=True)
    for recipe, suffix in itertools.product(recipes, suffixes):
        # A later run keeps a variant's files if these are all the same.
        settings = {"type": recipe.name, "format": suffix[1:], "recipe": recipe.to_json(), **shared}
        if not _may_quantize(recipe):
            settings["calibration"] = None  # It changes nothing in f32 or f16.
        entry = folder.finished(settings)
        if not entry:
            entry = settings | builder.build(recipe, suffix, folder.workspace())
            input_files.check_unchanged()
            folder.keep(entry)
        largest = max(file["bytes"] for file in entry["files"])
        if largest > builder.max_file_bytes:
            log.warning("only GGUF can be split, so one %s file has %d bytes", suffix, largest)
        entries.append(entry)
    return entries


def gather_releases(
    folders: Sequence[PathLike], out: PathLike, *, push: str | None = None, private: bool = False
) -> dict[str, Any]:
    """Joins releases of one source into what one run would have made, and returns its manifest."""
    check_repository_name(push)
    manifests = {}
    input_files = InputFiles(file for each in folders for file in Path(each).glob("[!.]*"))
    for each in map(Path, folders):
        CheckReport(list(check_sums(each))).raise_if_failed()
        manifests[each] = read_manifest(each)
    first = next(iter(manifests.values()))
    for each, found in manifests.items():
        if identity_of(found) != identity_of(first):
            raise UnityError(
                f"{each} and {folders[0]} differ in their source or version of unity-ggml"
            )
    _check_variants_agree(manifests)

    with Folder.locked(Path(out), _with_repository(header_of(first), push), input_files) as folder:
        entries = []
        for each, found in manifests.items():
            _copy_variants(found["variants"], each, folder, input_files)
            entries += found["variants"]
        manifest = folder.publish(entries)
    if push:
        upload(Path(out), push, private=private)
    return manifest


def _copy_variants(
    entries: Sequence[Entry], origin: Path, folder: Folder, input_files: InputFiles
) -> None:
    for entry in entries:
        if folder.finished(entry):
            continue
        workspace = folder.workspace()
        for name in file_names([entry]):
            shutil.copyfile(origin / name, workspace / name)
        input_files.check_unchanged()
        folder.keep(entry)


def _check_variants_agree(manifests: Mapping[Path, Mapping[str, Any]]) -> None:
    """Several folders may have one type in one format only if they have the same files for it."""
    seen: dict[tuple[str, str], Any] = {}
    for folder, manifest in manifests.items():
        for entry in manifest["variants"]:
            earlier_files = seen.setdefault((entry["type"], entry["format"]), entry["files"])
            if entry["files"] != earlier_files:
                raise UnityError(
                    f"{folder} has another {entry['type']} than an earlier folder;"
                    " give their recipes different names"
                )
