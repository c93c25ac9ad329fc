"""Reads a text file of any size as batches of lines."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress

MAX_LINE_CHARACTERS = 1_000_000
MAX_TEXT_CHARACTERS = 50_000_000
# Enough for sorting by length to fill batches well.
_BATCH_LINES, _BATCH_CHARACTERS = 256, 100_000
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_batches(name: str, progress: Progress | None) -> Iterator[list[str]]:
    """`name` is a path, or `-` for standard input. Lines before a bad one are still yielded."""
    if name == "-" and not sys.stdin:
        raise UnityError("standard input is closed")
    binary = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    where, total = ("standard input", 0) if name == "-" else (name, Path(name).stat().st_size)
    with io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape") as stream:
        batch_lines = 1 if stream.isatty() else _BATCH_LINES
        batch: list[str] = []
        done = size = 0
        for number, line in enumerate(
            iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1
        ):
            text = line.removesuffix("\n")
            if problem := _problem(text):
                yield batch
                raise UnityError(f"{where}, line {number}: {problem}")
            batch.append(text)
            size += len(line.encode())
            if len(batch) == batch_lines or size >= _BATCH_CHARACTERS:
                yield batch
                batch, done, size = [], done + size, 0
                if progress and not stream.isatty():
                    progress(done, total)
        yield batch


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


def _problem(line: str) -> str | None:
    if _NOT_TEXT.search(line):
        return "this is not UTF-8 text, or has a NUL character; save the file as UTF-8"
    if len(line) > MAX_LINE_CHARACTERS:
        return f"a line may have at most {MAX_LINE_CHARACTERS:,} characters"
    return None
