"""Reads and compares the manifests of releases.

Version 1 has the `tool`, the `source` and its hashes, the `model`, and the fields of the `card`.
Each of the `variants` has its recipe, files, verification, quality, `test` and `programs`. `page`
lists the files of `--web`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from unity_ggml.locating.manifest import parse_manifest
from unity_ggml.toolkit.release.card import model_card


def read_manifest(folder: Path) -> dict[str, Any]:
    """Returns the folder's manifest, all of whose fields are sound."""
    return parse_manifest(folder, model_card)  # The card reads every field.


def header_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """Returns what all the variants of a release have in common."""
    return {key: value for key, value in manifest.items() if key not in ("variants", "page")}


def with_repository(header: dict[str, Any], repository: str | None) -> dict[str, Any]:
    """Returns the header with the repository, from which the card's commands then load."""
    if not repository or "/" not in repository:  # Only the hub knows the owner.
        return header
    return header | {"card": header.get("card", {}) | {"repository": repository}}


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
