"""Reads a release's `manifest.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from unity_ggml.formats import UnityError
from unity_ggml.locating import MANIFEST
from unity_ggml.toolkit.release.card import model_card
from unity_ggml.toolkit.release.choice import Entry

MANIFEST_VERSION = 1


def read_manifest(folder: Path) -> dict[str, Any]:
    """Returns the folder's manifest, whose fields are sound and whose files are in that folder."""
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if (version := manifest["manifest_version"]) == MANIFEST_VERSION:
            _check_fields(manifest, path)
    except UnityError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnityError(f"{path}: damaged, or not the manifest of a release") from None
    if version != MANIFEST_VERSION:
        raise UnityError(f"{path}: manifest version {version} is not known; upgrade unity-ggml")
    return manifest


def _check_fields(manifest: dict[str, Any], path: Path) -> None:
    variants = manifest["variants"]
    if not isinstance(variants, list) or not variants:
        raise TypeError
    for entry in variants:
        for name in *file_names([entry]), entry["type"], entry["format"]:
            if not _is_plain_name(name):
                raise UnityError(f"{path}: {name!r} is not the name of a file beside it")
        if not all(re.fullmatch("[0-9a-f]{64}", file["sha256"]) for file in entry["files"]):
            raise ValueError
    model_card(manifest)  # It reads every other field.


def _is_plain_name(name: str) -> bool:
    """Returns whether `name` stays inside a folder, and is not hidden there."""
    has_folder = Path(name).name != name or "\\" in name
    return bool(name) and name.isprintable() and not has_folder and not name.startswith(".")


def file_names(entries: Sequence[Entry]) -> list[str]:
    return [file["name"] for entry in entries for file in entry["files"]]


def header_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """Returns what all the variants of a release have in common."""
    return {key: value for key, value in manifest.items() if key != "variants"}


def identity_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields in which two releases must agree to be joined.

    The card's fields are not among them, since any commit to the source's repository changes those.
    Nor are the translations that trimming changed, which may differ between CPUs.
    """
    header = header_of(manifest)
    return {key: value for key, value in header.items() if key not in ("card", "trimming_effect")}


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    """Yields the dotted name of each field of `ours` that has another value in `theirs`."""
    for key, value in ours.items():
        if isinstance(value, dict) and isinstance(theirs.get(key), dict):
            yield from (f"{key}.{inner}" for inner in differences(value, theirs[key]))
        elif theirs.get(key) != value:
            yield key
