"""Which file a command reads when it is given none, and what its output is called."""

from __future__ import annotations

import os
import re
from pathlib import Path

from unity_ggml.base.inputs import PathLike
from unity_ggml.base.output import PART_SUFFIX, check_distinct
from unity_ggml.formats import UnityError, read_file
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.quantize import RECIPES

_MAX_STEM_BYTES = 180  # A name has at most 255, with its type, its part and a temporary suffix.
_TYPE_SUFFIX = re.compile(rf"\.({'|'.join(RECIPES)})$", re.IGNORECASE)


def file_stem(name: str) -> str:
    """Returns a model's name in a form that is safe in a file's name and in a URL."""
    safe = re.sub(r"[^\w.+-]+", "_", name).lstrip(".-")[:100]
    return safe.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "model"


def stem_of(path: Path) -> str:
    """Returns `name.f16` for `name.f16.gguf`, and for `name.f16-00001-of-00002.gguf` too."""
    return Path(PART_SUFFIX.sub("", path.name)).stem


def stem_without_type(path: Path) -> str:
    """Returns `name` for `name.f16.gguf`."""
    return _TYPE_SUFFIX.sub("", stem_of(path))


def is_folder(out: PathLike) -> bool:
    return Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep))


def output_path(
    out: PathLike | None, default: Path, source: Path, is_trimmed: bool = False
) -> Path:
    """Returns the file that `--out` means, which may not be `source`.

    A trimmed model does not take the default name from a file that has the whole vocabulary.
    """
    if out is None or is_folder(out):
        path = default if out is None else Path(out, default.name)
        if is_trimmed and _has_whole_vocabulary(path):
            stem = stem_without_type(path)
            path = path.with_name(f"{stem}-trimmed{path.name.removeprefix(stem)}")
    else:
        path = Path(out)
    check_distinct(path, [source])
    return path


def _has_whole_vocabulary(path: Path) -> bool:
    try:
        vocabulary = read_file(path).model.vocabulary if path.is_file() else None
    except (UnityError, OSError):
        return False
    return vocabulary is not None and not vocabulary.trimming


def recipe_file(type: PathLike | None) -> Path | None:
    """Returns the file that a type names, or None if the type is built in."""
    return Path(type) if type and os.fspath(type).lower().endswith(".json") else None


def find_unquantized(folder: Path) -> Path:
    """Returns the one model file in `folder` that `quantize` takes when it is given none."""
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES)
    found, skipped = [], []
    for path in files:
        try:
            if not read_file(path).model.is_quantized:
                found.append(path)
        except (UnityError, OSError) as error:
            skipped.append(f"\n  skipped {error}")
    # `X.f16.ggml` beside `X.ggml` is an earlier result of `quantize`.
    earlier_results = {path.stem.removesuffix(".f32") + ".f16" for path in found}
    found = [path for path in found if path.stem not in earlier_results]
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(path.name for path in found)
        raise UnityError(f"this folder has several unquantized models ({names}); name one")
    advice = "convert one first, or name the file"
    raise UnityError(f"this folder has no unquantized model; {advice}{''.join(skipped)}")
