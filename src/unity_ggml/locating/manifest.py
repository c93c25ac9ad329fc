"""Reads a release's `manifest.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.locating.choice import Entry

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1


def parse_manifest(folder: Path, check: Callable[[Any], object] | None = None) -> dict[str, Any]:
    """Returns the folder's manifest, whose variants are sound and have their files in that folder.

    `check` reads any other fields that must be sound.
    """
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if (version := manifest["manifest_version"]) == MANIFEST_VERSION:
            _check_variants(manifest["variants"], path)
            _check_names(page_names(manifest), path)
            _check_sums(manifest.get("page", ()))
            if check:
                check(manifest)
    except UnityError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnityError(f"{path}: damaged, or not the manifest of a release") from None
    if version != MANIFEST_VERSION:
        raise UnityError(f"{path}: manifest version {version} is not known; upgrade unity-ggml")
    return manifest


def _check_variants(variants: object, path: Path) -> None:
    if not isinstance(variants, list) or not variants:
        raise TypeError
    for entry in variants:
        _check_names([*file_names([entry]), entry["type"], entry["format"]], path)
        _check_sums(entry["files"])


def _check_names(names: Sequence[str], path: Path) -> None:
    for name in names:
        if not _is_plain_name(name):
            raise UnityError(f"{path}: {name!r} is not the name of a file beside it")


def _check_sums(files: Sequence[Mapping[str, Any]]) -> None:
    if not all(re.fullmatch("[0-9a-f]{64}", file["sha256"]) for file in files):
        raise ValueError


def _is_plain_name(name: str) -> bool:
    """Returns whether `name` stays inside a folder, and is not hidden there."""
    has_folder = Path(name).name != name or "\\" in name
    return bool(name) and name.isprintable() and not has_folder and not name.startswith(".")


def file_names(entries: Sequence[Entry]) -> list[str]:
    return [file["name"] for entry in entries for file in entry["files"]]


def page_names(manifest: Mapping[str, Any]) -> list[str]:
    """Returns the names of the files of the release's web page, if it has one."""
    return [file["name"] for file in manifest.get("page", ())]
