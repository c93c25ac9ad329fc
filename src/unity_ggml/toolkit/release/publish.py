"""Makes a release from a source, or from the releases that several jobs made."""

from __future__ import annotations

import itertools
import logging
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unity_ggml.converter import Source
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.formats import GGML, GGUF, Model, UnityError, Value
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.speech import has_vocoder
from unity_ggml.formats.storage import Progress
from unity_ggml.locating.choice import Entry
from unity_ggml.locating.manifest import file_names
from unity_ggml.native_loader import check_device
from unity_ggml.packages import require
from unity_ggml.quantize import RECIPES, Calibration, Recipe
from unity_ggml.quantize.budget import parse_size
from unity_ggml.quantize.plan import warn_of_unmatched
from unity_ggml.toolkit.conversion import (
    check_requantizing,
    lacks_merges,
    preview,
    writable_container,
)
from unity_ggml.toolkit.conversion.paths import file_stem
from unity_ggml.toolkit.learned_directions import parse_directions, with_directions
from unity_ggml.toolkit.release.card_fields import card_fields
from unity_ggml.toolkit.release.check import CheckReport, check_sums
from unity_ggml.toolkit.release.folder import Folder
from unity_ggml.toolkit.release.header import make_header
from unity_ggml.toolkit.release.hub import check_repository_name
from unity_ggml.toolkit.release.manifest import header_of, identity_of, read_manifest
from unity_ggml.toolkit.release.options import Destination, Variants
from unity_ggml.toolkit.release.variant import Builder
from unity_ggml.toolkit.trimming import Trimming
from unity_ggml.toolkit.verify.inputs import Inputs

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
    variants = Variants.of(types, formats)
    destination = Destination(Path(out), push, private)
    if base_model:
        check_repository_name(base_model)
    learned = parse_directions(directions)
    max_file_bytes = parse_size(split_size)
    check_device(device)
    verification_inputs = Inputs.read(audio)
    request = Source.of(
        source, card, tokenizer, hparams, parts, "", base, revision, vocoder, name, license
    )

    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    input_files = InputFiles([calibration, audio, *variants.recipe_files, *trimming.texts])
    whole = with_directions(load_checked_source(request, input_files), learned)
    trimmed = trimming.applied_to(whole)
    model = trimmed.model
    _check_variants(model, request, variants)

    statistics = Calibration(Path(calibration), model) if calibration else None
    builder = Builder(
        model, verification_inputs, statistics, max_file_bytes, threads, progress, device, whole
    )
    shared = _SharedSettings(
        calibration=sha256_of(Path(calibration)) if calibration else None,
        audio=sha256_of(Path(audio)) if audio else None,
        split_size=max_file_bytes,
    )
    header = make_header(request, model, input_files.weight_files)
    header["card"] = card_fields(request, model, input_files.weight_files, base_model)
    if summary := trimmed.judged(destination.folder, threads):
        samples = [sample.to_json() for sample in summary.samples]
        header["trimming_effect"] = {"samples": samples, "why_no_samples": summary.why_no_samples}
    with Folder.locked(destination.folder, destination.named_in(header), input_files) as folder:
        manifest = folder.publish(_build_variants(folder, builder, variants, shared, input_files))
    destination.upload_if_asked()
    return manifest


@dataclass(frozen=True)
class _SharedSettings:
    """What every variant is built with, as the manifest records it. Files go by their SHA-256."""

    calibration: str | None
    audio: str | None
    split_size: int

    def for_variant(self, recipe: Recipe, suffix: str) -> Entry:
        """Returns a variant's settings. A later run keeps its files if these are all the same."""
        settings = {
            "type": recipe.name,
            "format": suffix.removeprefix("."),
            "recipe": recipe.to_json(),
            **asdict(self),
        }
        if not _may_quantize(recipe):
            settings["calibration"] = None  # It changes nothing in f32 or f16.
        return settings


def _may_quantize(recipe: Recipe) -> bool:
    return bool(recipe.overrides) or any(each.is_quantized for each in recipe.types.values())


def _check_variants(model: Model, source: Source, variants: Variants) -> None:
    """Raises before any file is built if one of them cannot be."""
    check_requantizing(model, Path(source.location), variants.recipes[0], force=False)
    if lacks_merges(model) and GGUF.suffix in variants.suffixes:
        raise UnityError(f"{source.location} has no merges, which GGUF needs; pass --tokenizer")
    if source.asks_for_vocoder and GGUF.suffix not in variants.suffixes:
        raise UnityError("only GGUF holds a vocoder; add it to --formats")
    if has_vocoder(model) and GGML.suffix in variants.suffixes:
        log.warning("each .ggml leaves out the vocoder, which only GGUF holds")
    stem = file_stem(model.name)
    for suffix in variants.suffixes:
        writable_container(model, Path(stem + suffix))
    for recipe in variants.recipes:
        if recipe != RECIPES.get(recipe.name):
            warn_of_unmatched(model, recipe)
            if recipe.name in RECIPES:
                log.warning(
                    "this %s is not the built-in one; give the recipe another `name`", recipe.name
                )
        for suffix in variants.suffixes:
            try:
                preview(model, Path(stem + suffix), recipe, None)
            except UnityError as error:
                raise UnityError(f"{recipe.name} as {suffix}: {error}") from None


def _build_variants(
    folder: Folder,
    builder: Builder,
    variants: Variants,
    shared: _SharedSettings,
    input_files: InputFiles,
) -> list[Entry]:
    """Builds each variant that no earlier run finished, and returns the entries of them all."""
    entries = []
    # A quantized file briefly takes twice its size, so those go first, while the disk is emptiest.
    recipes = sorted(variants.recipes, key=_may_quantize, reverse=True)
    for recipe, suffix in itertools.product(recipes, variants.suffixes):
        settings = shared.for_variant(recipe, suffix)
        entry = folder.finished(settings)
        if not entry:
            path = folder.workspace() / f"{file_stem(builder.source.name)}.{recipe.name}{suffix}"
            entry = settings | builder.build(recipe, path)
            input_files.check_unchanged()
            folder.keep(entry)
        largest = max(file["bytes"] for file in entry["files"])
        if largest > shared.split_size:
            log.warning("only GGUF can be split, so one %s file has %d bytes", suffix, largest)
        entries.append(entry)
    return entries


def gather_releases(
    folders: Sequence[PathLike], out: PathLike, *, push: str | None = None, private: bool = False
) -> dict[str, Any]:
    """Joins releases of one source into what one run would have made, and returns its manifest."""
    destination = Destination(Path(out), push, private)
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

    header = destination.named_in(header_of(first))
    with Folder.locked(destination.folder, header, input_files) as folder:
        entries = []
        for each, found in manifests.items():
            _copy_variants(found["variants"], each, folder, input_files)
            entries += found["variants"]
        manifest = folder.publish(entries)
    destination.upload_if_asked()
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
