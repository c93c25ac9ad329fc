"""Finds the files that names, folders and patterns stand for, and reads their items."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import PART_SUFFIX
from unity_ggml.file_kinds import is_recording, is_structured, suffix_of
from unity_ggml.jobs.items import Item, Items
from unity_ggml.jobs.request import Request
from unity_ggml.media.documents import is_document
from unity_ggml.media.tables import table_format
from unity_ggml.text_files import display_name, file_behind, line_problem, lines_and_pauses

Kind = Literal["text", "table", "document", "recording"]

_WILDCARD = re.compile(r"[*?\[]")
_REPORT_OF_A_JOB = re.compile(r"(unity-|.*\.)(errors|flags)\.jsonl")
_EXAMPLES_SHOWN = 20


@dataclass
class Input:
    path: Path
    kind: Kind
    relative: Path
    """Its place inside the folder that was named, which it also gets in a folder of outputs."""
    encoding: str | None = None
    is_stdin: bool = False
    companions: Sequence[Path] = ()
    """Those of a recording's outputs that are beside it, and may be someone's work."""
    state: InputFiles = field(init=False)

    def __post_init__(self) -> None:
        self.state = InputFiles([self.path])

    @classmethod
    def named(cls, name: str, kind: Kind, encoding: str | None = None) -> Input:
        """Returns one file, or standard input for `-`."""
        return cls(Path(file_behind(name)), kind, Path(Path(name).name), encoding, name == "-")

    @property
    def name(self) -> str:
        """Its path, as valid Unicode even where the file's name is not."""
        path = os.fsencode(self.path).decode(errors="backslashreplace")
        return display_name("-") if self.is_stdin else path

    def items(self) -> Items:
        """Yields a text file's lines, or else a document or a recording as a batch of its own."""
        name = self.name
        if self.kind == "document" or self.kind == "recording":
            path = str(self.path.absolute())  # A worker of a cluster has another working folder.
            item = Item(name, {"file": name}, self.state, self.kind, path)
            yield from (None, item._replace(companions=self.companions), None)
            return
        number = 0
        for line in lines_and_pauses("-" if self.is_stdin else self.path, self.encoding):
            if line is None:
                yield None
                continue
            number += 1
            place: dict[str, str | int] = {"file": name, "line": number}
            problem = line_problem(line)
            yield Item(f"{name}, line {number}", place, self.state, "text", line, problem=problem)


def files_of_model(model: Path) -> list[Path]:
    """Returns the model's file or, if it is split, all its parts."""
    if not (match := PART_SUFFIX.search(model.name)):
        return [model]
    numbers = range(1, int(match[1]) + 1)
    return [model.with_name(PART_SUFFIX.sub(rf"-{n:05}-of-\1", model.name)) for n in numbers]


def is_stream(name: str | Path) -> bool:
    """Returns whether an input can be read only once, as a pipe can."""
    path = Path(name)
    return name == "-" or (path.exists() and not path.is_file() and not path.is_dir())


def names_many(name: str) -> bool:
    """Returns whether a name is a folder or a pattern. A file named `a[1].txt` is neither."""
    if os.path.lexists(name):
        return Path(name).is_dir()
    return bool(_WILDCARD.search(name))


def kind_of(path: Path, request: Request) -> Kind:
    if is_recording(path):
        return "recording"
    if request.plain_lines and table_format(path) != "Parquet":
        return "text"
    if is_document(path):
        return "text" if request.settings.options.get("raw") else "document"
    return "table" if table_format(path) else "text"


def find_sources(
    name: str, is_audio: bool, request: Request, left_out: list[Path], note: Callable[[str], None]
) -> list[Input]:
    """Returns the files for one `--input` or `--audio`, in the order of their paths.

    A folder or a pattern does not reach the files and inner folders of `left_out`.
    """

    def source(path: Path, root: Path) -> Input:
        kind = "recording" if is_audio else kind_of(path, request)
        return Input(path, kind, path.relative_to(root), request.settings.encoding)

    if not names_many(name):
        if not is_audio:
            Path(name).stat()  # A mistyped name is refused. A missing recording is one bad item.
        return [source(Path(name), Path(name).parent)]

    if Path(name).is_dir():
        root = Path(name)
        found = _without(left_out, sorted(_walk(root, note)), root)
        paths = [path for path in found if _is_wanted(path, is_audio, request)]
        if others := [path for path in found if not _is_wanted(path, is_audio, request)]:
            note(_describe_others(others, is_audio))
    else:
        root = Path(*takewhile(lambda part: not _WILDCARD.search(part), Path(name).parts))
        matches = map(Path, glob.glob(name, recursive=True))  # noqa: PTH207 (it may be absolute)
        paths = _without(left_out, sorted(filter(Path.is_file, matches)), root)
    if not paths:
        raise UnityError(f"{name}: found no {'recordings' if is_audio else 'files to translate'}")
    return [source(path, root) for path in paths]


def _walk(root: Path, note: Callable[[str], None]) -> Iterator[Path]:
    """Yields the files under a folder, but not hidden ones, pipes or devices."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, inner_folders, names in os.walk(root, onerror=refuse):
        inner_folders[:] = [name for name in inner_folders if not name.startswith(".")]
        for link in filter(Path.is_symlink, (Path(folder, name) for name in inner_folders)):
            note(f"Leaving out {link}, which is a link to a folder.")
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.is_file() or not path.exists():  # A broken link is reported as a bad item.
                yield path


def _is_wanted(path: Path, is_audio: bool, request: Request) -> bool:
    if is_audio or is_recording(path):
        return is_recording(path)
    if is_structured(path):
        return request.plain_lines
    if _REPORT_OF_A_JOB.fullmatch(path.name):
        return False
    return is_document(path) or table_format(path) is not None or suffix_of(path) == ".txt"


def _describe_others(paths: list[Path], is_audio: bool) -> str:
    """Names a file of each kind that is left out, so that pictures do not hide a page."""
    of_each_suffix = {suffix_of(path): path for path in reversed(paths)}
    examples = ", ".join(map(str, sorted(of_each_suffix.values())[:_EXAMPLES_SHOWN]))
    message = f"Leaving out files of other kinds: {len(paths):,}, such as {examples}."
    if not is_audio and any(map(is_structured, paths)):
        message += " With --plain-lines, code and markup are read as plain lines."
    return message


def _without(left_out: list[Path], paths: list[Path], root: Path) -> list[Path]:
    """Returns `paths` without what `left_out` names inside `root`, such as `docs/fra`."""
    inner = [each.resolve() for each in left_out if root.resolve() in each.resolve().parents]
    if not inner:
        return paths
    return [path for path in paths if not any(map(path.resolve().is_relative_to, inner))]
