"""Finds the file that a model's name means: a path, or one type of a release here or on the hub."""

from __future__ import annotations

import os
import re
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.locating.manifest import MANIFEST

HUB_PREFIX = "hf://"

_ON_HUB = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^:\s]+))?(:(?P<type>[^/\\]+))?", re.ASCII
)
# A repository's name may end in a version, such as `-v1.5`, but a file's suffix has only letters.
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]+$")


def locate_model(name: PathLike, type: str | None = None, revision: str | None = None) -> Path:
    """Returns the model's file, or its first part, and downloads it if it is on the hub.

    `name` is a file, a release's folder as `DIR[:TYPE]`, or a repository as
    `[hf://]OWNER/NAME[@REVISION][:TYPE]`. A local path always wins, and only a str can name a
    repository. A missing file is returned as it is, for its reader to report.
    """
    text = os.fsdecode(name)
    if not os.path.lexists(text):
        folder, _, named_type = text.rpartition(":")
        if folder and _is_release(folder):
            text, type = folder, _only_value("type", named_type, type)
        elif isinstance(name, str) and (address := _hub_address(text)):
            from unity_ggml.locating.fetching import download_variant  # Slow to import.

            type = _only_value("type", address["type"], type)
            revision = _only_value("revision", address["revision"], revision)
            return download_variant(address["repo"], type, revision)
        else:
            return Path(text)

    if revision:
        raise UnityError(f"{text} is not on the hub, so it has no revision")
    if _is_release(text):
        from unity_ggml.locating.fetching import local_variant  # Slow to import.

        return local_variant(Path(text), type)
    if type:
        raise UnityError(f"{text} is not a release, so it has no types to choose from")
    return Path(text)


def _is_release(folder: str) -> bool:
    # `Path.is_file` raises for a name that is too long.
    return bool(folder) and os.path.isfile(Path(folder, MANIFEST))  # noqa: PTH113


def _hub_address(text: str) -> re.Match[str] | None:
    """Returns the parts of a repository's address, or None if `text` is a mistyped path."""
    if text.startswith(HUB_PREFIX):
        if address := _ON_HUB.fullmatch(text.removeprefix(HUB_PREFIX)):
            return address
        raise UnityError(f"{text}: write a repository as {HUB_PREFIX}OWNER/NAME[@REVISION][:TYPE]")

    address = _ON_HUB.fullmatch(text)
    if not address or _FILE_SUFFIX.search(address["repo"]):
        return None
    owner = address["repo"].partition("/")[0]
    if os.path.isdir(owner):  # noqa: PTH112
        raise UnityError(
            f"{text}: no such file or release in the folder {owner}."
            f" For the repository on the hub, write {HUB_PREFIX}{text}"
        )
    return address


def _only_value(what: str, in_name: str | None, as_argument: str | None) -> str | None:
    if in_name and as_argument and in_name != as_argument:
        raise UnityError(f"the {what} is given twice, as {in_name} and as {as_argument}")
    return in_name or as_argument
