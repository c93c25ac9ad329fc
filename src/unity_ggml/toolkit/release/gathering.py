"""Joins the releases that several jobs made."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.locating.choice import Entry
from unity_ggml.locating.manifest import file_names, page_names
from unity_ggml.toolkit.release.authors_text import AuthorsText
from unity_ggml.toolkit.release.check import CheckReport, check_sums
from unity_ggml.toolkit.release.folder import Folder
from unity_ggml.toolkit.release.hub import check_repository_name, upload
from unity_ggml.toolkit.release.manifest import (
    header_of,
    identity_of,
    read_manifest,
    with_repository,
)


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
    authors = [AuthorsText.read(each, found) for each, found in manifests.items()]
    pages = ([each / name for name in page_names(found)] for each, found in manifests.items())
    page: list[Path] = next(filter(None, pages), [])

    with Folder.locked(Path(out), with_repository(header_of(first), push), input_files) as folder:
        entries = []
        for each, found in manifests.items():
            _copy_variants(found["variants"], each, folder, input_files)
            entries += found["variants"]
        manifest = folder.publish(folder.with_earlier(entries), authors, page)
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
