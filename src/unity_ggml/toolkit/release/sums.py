"""`SHA256SUMS`, in the form that `sha256sum` reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from unity_ggml.base.errors import UnityError

SUMS = "SHA256SUMS"
_LINE = re.compile(r"([0-9a-f]{64})[ \t]+\*?(?:\./)?([^/\\\0]+)", re.IGNORECASE)
_MAX_BYTES = 1 << 24


def format_sums(sums: Mapping[str, str]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(sums.items()))


def read_sums(folder: Path) -> dict[str, str]:
    """Returns the SHA-256 that the folder's list gives for each file, by the file's name."""
    path = folder / SUMS
    if not path.is_file():
        raise UnityError(f"{folder} has no {SUMS}, so it is not a finished release")
    if path.stat().st_size > _MAX_BYTES:
        raise UnityError(f"{path} is over {_MAX_BYTES:,} bytes")
    sums: dict[str, str] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        if found := _LINE.fullmatch(line.strip()):
            if sums.setdefault(found[2], found[1].lower()) != found[1].lower():
                raise UnityError(f"{path}, line {number}: {found[2]} has two different sums")
        elif line.strip() and not line.startswith("#"):
            raise UnityError(
                f"{path}, line {number}: expected a SHA-256 and a file's name, in UTF-8"
            )
    if not sums:
        raise UnityError(f"{path} is empty")
    return sums
