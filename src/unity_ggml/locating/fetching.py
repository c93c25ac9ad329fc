"""Finds the files of one type of a release, in a folder or on the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.hub.hashes import has_hash
from unity_ggml.locating.choice import choose_variant
from unity_ggml.locating.manifest import MANIFEST, file_names, parse_manifest


def local_variant(folder: Path, type: str | None) -> Path:
    """Returns the file that has this type, or its first part."""
    variant = choose_variant(parse_manifest(folder)["variants"], type, str(folder))
    return folder / file_names([variant])[0]


def download_variant(repo: str, type: str | None, revision: str | None) -> Path:
    """Downloads and checks one type's files, and returns the first one's path in the cache."""
    from huggingface_hub.constants import HF_ASSETS_CACHE  # Slow to import.

    from unity_ggml.converter.hub.download import download, hub_url

    advice = (
        f"{repo} is not a local file, so it was taken for a repository that `unity-ggml release`"
        f" made. If it holds a checkpoint, convert that first: convert-unity {repo}"
    )
    snapshot = download(hub_url(repo, MANIFEST, revision), advice).parent
    variant = choose_variant(parse_manifest(snapshot)["variants"], type, repo)

    # The branch may move meanwhile, so the files come from the manifest's own commit.
    commit = snapshot.name
    records = Path(HF_ASSETS_CACHE, "unity-ggml", "checked")
    for file in variant["files"]:
        advice = f"The {variant['type']} model of {repo} needs that file."
        path = download(hub_url(repo, file["name"], commit), advice)
        if not has_hash(path, file["sha256"], records):
            raise UnityError(
                f"{repo}: the SHA-256 of {file['name']} is not the one in {MANIFEST};"
                " the repository's owner must publish the release again"
            )
    return snapshot / file_names([variant])[0]
