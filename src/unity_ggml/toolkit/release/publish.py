"""Makes a release from a source."""

from __future__ import annotations

import itertools
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
from unity_ggml.native_loader import TranslateOptions, check_device
from unity_ggml.packages import require
from unity_ggml.quantize import RECIPES, Calibration, Recipe, recipe_named
from unity_ggml.quantize.budget import parse_size
from unity_ggml.quantize.plan import warn_of_unmatched
from unity_ggml.toolkit.calibration.recordings import find_recordings
from unity_ggml.toolkit.conversion.paths import file_stem, recipe_file
from unity_ggml.toolkit.conversion.writing import (
    check_early,
    check_requantizing,
    lacks_merges,
    preview,
    writable_container,
)
from unity_ggml.toolkit.learned_directions import parse_directions, with_directions
from unity_ggml.toolkit.release.card_fields import RELATIONS, card_fields
from unity_ggml.toolkit.release.evaluation import Evaluation
from unity_ggml.toolkit.release.folder import Folder
from unity_ggml.toolkit.release.header import make_header
from unity_ggml.toolkit.release.hub import check_repository_name, upload
from unity_ggml.toolkit.release.manifest import with_repository
from unity_ggml.toolkit.release.measuring import with_figures
from unity_ggml.toolkit.release.ready_file import ReadyFile
from unity_ggml.toolkit.release.variant import Builder
from unity_ggml.toolkit.release.web_page import check_suits_page, is_for_browsers, page_sources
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
    audio: PathLike | Sequence[PathLike] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
    vocoder: PathLike | None = None,
    languages: str | Sequence[str] = (),
    vocabulary_from: PathLike | Sequence[PathLike] = (),
    vocabulary_size: int | None = None,
    encoding: str | None = None,
    base_model: str | None = None,
    base_relation: str | None = None,
    directions: str | Sequence[str] = (),
    files: PathLike | Sequence[PathLike] = (),
    tuned: bool = False,
    texts: Iterable[str] | None = None,
    references: Iterable[str] | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    beam_size: int | None = None,
    web: bool = False,
) -> dict[str, Any]:
    """Converts, quantizes and verifies each type into the folder `out`, and returns the manifest.

    Nothing appears there unless every file passes. Files that an earlier run finished are kept.
    `push` is a repository on the hub to upload to. `base_model` is the repository that the source
    is a fine-tune of or, with `base_relation="quantized"`, a copy of.

    `files` were quantized beforehand, and are verified and added. `tuned` says that each `.bin` of
    them is tuned. `texts`, `audio` and `references` are a test set, as for `compare_models`, whose
    figures go on the card. The first recording is also the one to verify on. `web` adds a page
    that runs the model in a browser.
    """
    require("release", "torch")
    page = page_sources() if web else []
    type_names = _listed(types)
    paths = [files] if isinstance(files, str | os.PathLike) else files
    ready = [ReadyFile.open(path, tuned) for path in paths]
    recipes, suffixes = _parse_variants(type_names, _listed(formats), ready)
    if tuned and not any(each.is_tuned for each in ready):
        raise UnityError("--tuned is for a .bin that is given with --file")
    if base_relation and base_relation not in RELATIONS:
        raise UnityError(f"--base-relation must be {' or '.join(RELATIONS)}")
    check_repository_name(push)
    check_repository_name(base_model)
    learned = parse_directions(directions)
    max_file_bytes = parse_size(split_size)
    check_device(device)
    recordings = find_recordings(audio or ())
    speech = next(iter(recordings), None)
    verification_inputs = Inputs.read(speech)
    search = TranslateOptions(src_lang=src_lang, tgt_lang=tgt_lang, beam_size=beam_size)
    evaluation = Evaluation.of(texts, recordings, references, search)
    request = Source.of(
        source, card, tokenizer, hparams, parts, "", base, revision, vocoder, name, license
    )

    trimming = Trimming.of(languages, vocabulary_from, vocabulary_size, encoding)
    input_files = InputFiles(
        [
            calibration,
            *recordings,
            *map(recipe_file, type_names),
            *trimming.texts,
            *(part for each in ready for part in each.parts),
        ]
    )
    whole = with_directions(load_checked_source(request, input_files), learned)
    if web:
        check_suits_page(whole)
    for recipe, suffix in itertools.product(recipes, suffixes):
        check_early(whole, Path(file_stem(whole.name) + suffix), recipe, trimming)
    trimmed = trimming.applied_to(whole)
    model = trimmed.model
    _check_variants(model, request, recipes, suffixes)
    for each in ready:
        each.check_is_of(model)
    if evaluation:
        evaluation.check_suits(model)

    statistics = Calibration(Path(calibration), model) if calibration else None
    builder = Builder(
        model, verification_inputs, statistics, max_file_bytes, threads, progress, device, whole
    )
    # What every variant is built with, as the manifest records it. Files go by their SHA-256.
    shared = {
        "calibration": sha256_of(Path(calibration)) if calibration else None,
        "audio": sha256_of(speech) if speech else None,
        "split_size": max_file_bytes,
    }
    header = make_header(request, model, input_files.weight_files)
    header["card"] = card_fields(
        request, model, input_files.weight_files, base_model, base_relation, len(learned)
    )
    if summary := trimmed.judged(Path(out), threads):
        samples = [sample.to_json() for sample in summary.samples]
        header["trimming_effect"] = {"samples": samples, "why_no_samples": summary.why_no_samples}
    with Folder.locked(Path(out), with_repository(header, push), input_files) as folder:
        jobs = [*_adopting(builder, ready, shared), *_building(builder, recipes, suffixes, shared)]
        entries = [_finish(job, folder, input_files) for job in jobs]
        variants = with_figures(folder.with_earlier(entries), folder, builder, evaluation)
        input_files.check_unchanged()
        manifest = folder.publish(variants, page=page)
    if "page" in manifest and not any(map(is_for_browsers, variants)):
        log.warning("the page cannot open a split file; add a type that is under --split-size")
    if push:
        upload(Path(out), push, private=private)
    return manifest


def _listed(items: str | Sequence[PathLike]) -> list[str]:
    """Returns the items of a list, or of one string with commas, without blanks or repeats."""
    words = items.split(",") if isinstance(items, str) else [os.fspath(x) for x in items]
    return list(dict.fromkeys(filter(None, (word.strip() for word in words))))


def _parse_variants(
    types: list[str], formats: list[str], ready: Sequence[ReadyFile]
) -> tuple[list[Recipe], list[str]]:
    """Returns the recipes and the suffixes. A release has each recipe in each container."""
    recipes = [recipe_named(each) for each in types]
    suffixes = list(dict.fromkeys(f".{each.lower().lstrip('.')}" for each in formats))
    if not suffixes or not set(suffixes) <= set(SUFFIXES):
        raise UnityError(f"--formats must list some of {', '.join(s[1:] for s in SUFFIXES)}")
    if not (recipes or ready) or len({recipe.name for recipe in recipes}) < len(recipes):
        raise UnityError("--types must list one or more types, whose names differ")
    taken = {(recipe.name.lower(), suffix) for recipe in recipes for suffix in suffixes}
    for each in ready:
        if (each.type.lower(), each.suffix) in taken:
            raise UnityError(
                f"the release would have two of {each.type}; name one, as in --file"
                f" NAME={each.path}"
            )
        taken.add((each.type.lower(), each.suffix))
    return recipes, suffixes


def _may_quantize(recipe: Recipe) -> bool:
    return bool(recipe.overrides) or any(each.is_quantized for each in recipe.types.values())


def _check_variants(
    model: Model, source: Source, recipes: list[Recipe], suffixes: list[str]
) -> None:
    """Raises before any file is built if one of them cannot be."""
    check_requantizing(model, Path(source.location), RECIPES["f32"], force=False)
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


class _Job(NamedTuple):
    settings: Entry
    """A later run keeps a variant's files if these are all the same."""
    make: Callable[[Path], Entry]


def _adopting(builder: Builder, ready: Sequence[ReadyFile], shared: Entry) -> Iterator[_Job]:
    for each in ready:
        recipe = each.recipe.to_json() if each.recipe else None
        settings = {"type": each.type, "format": each.suffix[1:], "recipe": recipe, **shared}
        original = [sha256_of(part) for part in each.parts]
        settings |= {"calibration": None, "original": original, "tuned": each.is_tuned}
        yield _Job(settings, partial(builder.adopt, each))


def _building(
    builder: Builder, recipes: list[Recipe], suffixes: list[str], shared: Entry
) -> Iterator[_Job]:
    # A quantized file briefly takes twice its size, so those go first, while the disk is emptiest.
    recipes = sorted(recipes, key=_may_quantize, reverse=True)
    for recipe, suffix in itertools.product(recipes, suffixes):
        settings = {"type": recipe.name, "format": suffix[1:], "recipe": recipe.to_json(), **shared}
        settings["original"] = None
        if not _may_quantize(recipe):
            settings["calibration"] = None  # It changes nothing in f32 or f16.
        yield _Job(settings, partial(builder.build, recipe, suffix))


def _finish(job: _Job, folder: Folder, input_files: InputFiles) -> Entry:
    """Makes the variant, unless an earlier run finished it, and returns its entry."""
    entry = folder.finished(job.settings)
    if not entry:
        entry = job.settings | job.make(folder.workspace())
        input_files.check_unchanged()
        folder.keep(entry)
    largest = max(file["bytes"] for file in entry["files"])
    if largest > entry["split_size"]:
        log.warning(
            "only GGUF can be split, so one .%s file has %d bytes", entry["format"], largest
        )
    return entry
