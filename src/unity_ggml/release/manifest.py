"""Reads a release's `manifest.json`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from unity_ggml.formats import UnityError
from unity_ggml.release.card import model_card

MANIFEST, MANIFEST_VERSION = "manifest.json", 1

Entry = dict[str, Any]
"""One of a manifest's `variants`."""


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if (version := manifest["manifest_version"]) == MANIFEST_VERSION:
            _check_fields(manifest)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnityError(f"{path}: damaged, or not the manifest of a release") from None
    if version != MANIFEST_VERSION:
        raise UnityError(f"{path}: manifest version {version} is not known; upgrade unity-ggml")
    return manifest


def _check_fields(manifest: dict[str, Any]) -> None:
    model_card(manifest)  # It reads every field but those below.
    if not isinstance(manifest["variants"], list):
        raise TypeError
    for entry in manifest["variants"]:
        words = [file[key] for file in entry["files"] for key in ("name", "sha256")]
        for word in *words, entry["type"], entry["format"]:
            if Path(word).name != word or word[0] == "." or not word.isprintable():
                raise ValueError(word)


def file_names(entries: Sequence[Entry]) -> list[str]:
    return [file["name"] for entry in entries for file in entry["files"]]


def header_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """What all the variants of a release have in common."""
    return {key: value for key, value in manifest.items() if key != "variants"}


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    """The dotted names of the fields of `ours` that are not those of `theirs`."""
    for key, value in ours.items():
        if isinstance(value, dict) and isinstance(theirs.get(key), dict):
            yield from (f"{key}.{inner}" for inner in differences(value, theirs[key]))
        elif theirs.get(key) != value:
            yield key
