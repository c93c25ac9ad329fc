"""Reads a text file of any size, or a pipe, a line at a time."""

from __future__ import annotations

import io
import re
import select
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import cast

from unity_ggml.base.errors import UnityError
from unity_ggml.file_kinds import check_not_binary
from unity_ggml.text_encodings import Decoder

MAX_LINE_CHARACTERS = 1_000_000
MAX_TEXT_CHARACTERS = 50_000_000
_READ_BYTES = 1 << 20
# Too short for a person to notice, and long enough for a program that writes a line at a time.
_PAUSE_SECONDS = 0.005
_SURROGATE = re.compile("[\ud800-\udfff]")


def display_name(name: str) -> str:
    return "standard input" if name == "-" else name


def file_behind(name: str) -> str:
    """A path to the file that `name` reads, even if it is redirected to standard input."""
    return "/dev/stdin" if name == "-" else name


def lines_and_pauses(
    name: str | Path, encoding: str | None, limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str | None]:
    """Yields every line of a file or of `-`, even a bad one, and None before it waits for more.

    A line feed ends a line, as for `wc` and `paste`. Crawled text has stray carriage returns, and
    to split at one would put every later result beside the wrong line. They end lines only in a
    file that has no line feed.

    A line of more than `limit` characters may be cut, but stays longer than that. A file that is
    not in its encoding raises `UnityError`.
    """
    decoder = Decoder(encoding)
    pieces, start = _pieces_and_pauses(name, decoder), ""
    for piece in filter(None, pieces):
        start += piece
        if "\n" in piece or len(start) > limit:
            break
    newline = "" if "\r" in start[:limit] and "\n" not in start[:limit] else "\n"
    for line in _checked(_split(chain([start], pieces), newline, limit), name, decoder):
        # Files that were joined may each have brought a byte-order mark.
        yield line and line.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")


def lines_with_endings(name: str | Path, encoding: str | None, *, limit: int) -> Iterator[str]:
    """Yields lines for the `csv` module, which wants their endings, of any kind."""
    decoder = Decoder(encoding)
    lines = _split(_pieces_and_pauses(name, decoder), "", limit)
    return filter(None, _checked(lines, name, decoder))


def _checked(
    lines: Iterator[str | None], name: str | Path, decoder: Decoder
) -> Iterator[str | None]:
    number = 0
    for line in lines:
        if line is not None:
            number += 1
            if (problem := decoder.problem(line, number)) and not decoder.allows_bad_lines:
                yield None  # The lines before it get their answers.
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
    """Yields the lines of `lines_and_pauses`, but refuses a bad one."""
    lines = lines_and_pauses(name, encoding) if name is not None else ()
    for number, line in enumerate((line for line in lines if line is not None), 1):
        if problem := line_problem(line):
            raise UnityError(f"{display_name(str(name))}, line {number}: {problem}")
        yield line


def read_text(name: str, encoding: str | None = None) -> str:
    """A whole file, with `\\n` between its lines and none after the last."""
    lines, size = [], 0
    for line in read_lines(name, encoding):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_TEXT_CHARACTERS:
            raise UnityError(f"{name}: a text may have at most {MAX_TEXT_CHARACTERS:,} characters")
    return "\n".join(lines)


def line_problem(line: str) -> str | None:
    """Returns why a line cannot be translated, if it cannot."""
    if _SURROGATE.search(line):
        return "this is not UTF-8 text"
    if "\0" in line:
        return "this has a NUL character, which is not text"
    if len(line) > MAX_LINE_CHARACTERS:
        return f"a line may have at most {MAX_LINE_CHARACTERS:,} characters"
    return None
