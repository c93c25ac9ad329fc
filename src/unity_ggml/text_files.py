"""Reads a text file of any size, or a pipe, a line at a time."""

from __future__ import annotations

import io
import re
import select
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from unity_ggml.file_kinds import check_not_binary
from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress
from unity_ggml.text_encodings import Decoder

MAX_LINE_CHARACTERS = 1_000_000
MAX_TEXT_CHARACTERS = 50_000_000
# Enough for sorting by length to fill batches well.
_BATCH_LINES, _BATCH_BYTES = 256, 100_000
_READ_BYTES = 1 << 20
# Too short for a person to notice, and long enough for a program that writes a line at a time.
_PAUSE_SECONDS = 0.005
_SURROGATE = re.compile("[\ud800-\udfff]")


def display_name(name: str) -> str:
    return "standard input" if name == "-" else name


def file_behind(name: str) -> str:
    """A path to the file that `name` reads, even if it is redirected to standard input."""
    return "/dev/stdin" if name == "-" else name


def read_batches(
    name: str, progress: Progress | None, encoding: str | None = None
) -> Iterator[list[str]]:
    """`name` is a path, or `-` for standard input. Lines before a bad one are still yielded.

    A batch ends early when a pipe or a terminal has no more, as its writer may await the answer.
    """
    total_bytes = 0 if name == "-" else Path(name).stat().st_size
    batch: list[str] = []
    number = done_bytes = batch_bytes = 0
    try:
        for line in _lines_and_pauses(name, encoding, "", MAX_LINE_CHARACTERS):
            if line is not None:
                number += 1
                line = without_ending(line)
                if problem := line_problem(line):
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
    except UnityError:
        yield batch
        raise
    yield batch


def lines_with_endings(
    name: str | Path, encoding: str | None, *, newline: str = "", limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Yields every line, even a bad one, for the caller to check. `newline` is as for `open`.

    A line of more than `limit` characters may be cut, but stays longer than that. A file that is
    not in its encoding raises `UnityError`.
    """
    return filter(None, _lines_and_pauses(name, encoding, newline, limit))


def without_ending(line: str) -> str:
    # Files that were joined may each have brought a byte-order mark.
    return line.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")


def _lines_and_pauses(
    name: str | Path, encoding: str | None, newline: str, limit: int
) -> Iterator[str | None]:
    """Yields each line with its ending, and None before it waits for more input."""
    decoder = Decoder(encoding)
    number = 0
    for line in _split(_pieces_and_pauses(name, decoder), newline, limit):
        if line is not None:
            number += 1
            if (problem := decoder.problem(line, number)) and not decoder.allows_bad_lines:
                raise UnityError(f"{display_name(str(name))}, line {number}: {problem}")
        yield line


def _split(pieces: Iterator[str | None], newline: str, limit: int) -> Iterator[str | None]:
    unfinished, was_cut = "", False
    for piece in pieces:
        if piece is None:
            yield None
            continue
        lines = io.StringIO(unfinished + piece, newline).readlines()
        # A carriage return at the end may be the first half of a line's ending.
        unfinished = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        if was_cut and lines:
            del lines[0]
            was_cut = False
        yield from lines
        if len(unfinished) > limit + len("\ufeff\r"):
            if not was_cut:
                yield unfinished
            unfinished, was_cut = unfinished[-1], True
    if unfinished and not was_cut:
        yield unfinished


def _pieces_and_pauses(name: str | Path, decoder: Decoder) -> Iterator[str | None]:
    check_not_binary(name)
    if name == "-" and not sys.stdin:
        raise UnityError("standard input is closed")
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        stream = cast(io.BufferedReader, file)
        while True:
            if not _has_input(stream, _PAUSE_SECONDS):
                yield None
                _has_input(stream, None)  # An empty pipe that does not block would seem to end.
            data = stream.read1(_READ_BYTES)
            yield decoder.decode(data, is_last=not data)
            if not data:
                return


def _has_input(stream: io.BufferedReader, timeout_seconds: float | None) -> bool:
    """Waits for input or its end. Windows cannot do so on a pipe, and always answers no."""
    if sys.platform == "win32":
        return False
    return stream.seekable() or bool(select.select([stream], [], [], timeout_seconds)[0])


def read_lines(name: str | None, encoding: str | None = None) -> Iterator[str]:
    for batch in read_batches(name, None, encoding) if name is not None else ():
        yield from batch


def read_text(name: str, encoding: str | None = None) -> str:
    """A whole file, with `\\n` between its lines and none after the last."""
    lines, size = [], 0
    for line in read_lines(name, encoding):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_TEXT_CHARACTERS:
            raise UnityError(f"{name}: a text may have at most {MAX_TEXT_CHARACTERS:,} characters")
    return "\n".join(lines)


def lines_of_file(
    path: Path, encoding: str | None, limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Yields the lines of `lines_with_endings`, without their endings."""
    return map(without_ending, lines_with_endings(path, encoding, limit=limit))


def line_problem(line: str) -> str | None:
    """Returns why a line cannot be translated, if it cannot."""
    if _SURROGATE.search(line):
        return "this is not UTF-8 text"
    if "\0" in line:
        return "this has a NUL character, which is not text"
    if len(line) > MAX_LINE_CHARACTERS:
        return f"a line may have at most {MAX_LINE_CHARACTERS:,} characters"
    return None
