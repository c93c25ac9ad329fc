"""Reads a text file of any size as batches of lines."""

from __future__ import annotations

import codecs
import io
import re
import select
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress

MAX_LINE_CHARACTERS = 1_000_000
MAX_TEXT_CHARACTERS = 50_000_000
# Enough for sorting by length to fill batches well.
_BATCH_LINES, _BATCH_BYTES = 256, 100_000
_READ_BYTES = 1 << 20
# Too short for a person to notice, and long enough for a program that writes a line at a time.
_PAUSE_SECONDS = 0.005
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def display_name(name: str) -> str:
    return "standard input" if name == "-" else name


def file_behind(name: str) -> str:
    """A path to the file that `name` reads, even if it is redirected to standard input."""
    return "/dev/stdin" if name == "-" else name


def read_batches(name: str, progress: Progress | None) -> Iterator[list[str]]:
    """`name` is a path, or `-` for standard input. Lines before a bad one are still yielded.

    A batch ends early when a pipe or a terminal has no more, as its writer may await the answer.
    """
    if name == "-" and not sys.stdin:
        raise UnityError("standard input is closed")
    total_bytes = 0 if name == "-" else Path(name).stat().st_size
    batch: list[str] = []
    number = done_bytes = batch_bytes = 0
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
        for line in _lines_and_pauses(cast(io.BufferedReader, stream)):
            if line is not None:
                number += 1
                if problem := line_problem(line):
                    yield batch
                    raise UnityError(f"{display_name(name)}, line {number}: {problem}")
                batch.append(line)
                batch_bytes += len(line.encode()) + 1
            is_full = len(batch) == _BATCH_LINES or batch_bytes >= _BATCH_BYTES
            if is_full or (line is None and batch):
                yield batch
                done_bytes += batch_bytes
                batch, batch_bytes = [], 0
                if progress and is_full:
                    progress(done_bytes, total_bytes)
        yield batch


def _lines_and_pauses(stream: io.BufferedReader) -> Iterator[str | None]:
    """Yields each line without its ending, and None before it waits for more input."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    unfinished = ""
    # A line that is too long is yielded as far as it was read, for the caller to refuse.
    while len(unfinished) <= MAX_LINE_CHARACTERS:
        if not _has_input(stream, _PAUSE_SECONDS):
            yield None
            _has_input(stream, None)  # An empty pipe that does not block would seem to have ended.
        data = stream.read1(_READ_BYTES)
        *lines, unfinished = (unfinished + decoder.decode(data, final=not data)).split("\n")
        yield from lines
        if not data:
            break
    if unfinished:
        yield unfinished


def _has_input(stream: io.BufferedReader, timeout_seconds: float | None) -> bool:
    """Waits for input or its end. Windows cannot do so on a pipe, and always answers no."""
    if sys.platform == "win32":
        return False
    return stream.seekable() or bool(select.select([stream], [], [], timeout_seconds)[0])


def read_lines(name: str | None) -> Iterator[str]:
    for batch in read_batches(name, None) if name is not None else ():
        yield from batch


def read_text(name: str) -> str:
    """A whole file, with `\\n` between its lines and none after the last."""
    lines, size = [], 0
    for line in read_lines(name):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_TEXT_CHARACTERS:
            raise UnityError(f"{name}: a text may have at most {MAX_TEXT_CHARACTERS:,} characters")
    return "\n".join(lines)


def lines_of_file(path: Path, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Yields every line without its ending, even a bad one, for the caller to check.

    A line of more than `limit` characters is cut after one more.
    """
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while line := file.readline(limit + 1):
            yield line.removesuffix("\n")
            while line and not line.endswith("\n"):
                line = file.readline(limit + 1)


def line_problem(line: str) -> str | None:
    """Returns why a line cannot be translated, if it cannot."""
    if _NOT_TEXT.search(line):
        return "this is not UTF-8 text, or has a NUL character; save the file as UTF-8"
    if len(line) > MAX_LINE_CHARACTERS:
        return f"a line may have at most {MAX_LINE_CHARACTERS:,} characters"
    return None
