"""Reads a corpus of any size a line at a time, alone or with the file of its translations."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.text_files import MAX_LINE_CHARACTERS, display_name, line_problem


def corpus_lines(name: str) -> Iterator[str]:
    """Yields every line of a file, or of `-`, even a bad one, for the caller to check.

    Only a line feed ends a line, as for `wc` and `paste`. Crawled text has stray carriage returns,
    and to split at one would put every later result beside the wrong line.
    """
    if name == "-" and not sys.stdin:
        raise UnityError("standard input is closed")
    stream = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="\n") as file:
        limit = MAX_LINE_CHARACTERS + len("\r\n")
        line = file.readline(limit)
        _check_first_line(name, line)
        while line:
            # Files that were joined may each have brought a byte-order mark.
            yield line.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
            while line and not line.endswith("\n"):  # The rest of a line that is too long.
                line = file.readline(limit)
            line = file.readline(limit)


def count_lines(name: str) -> int | None:
    """Returns the number of lines, or None for a pipe, which can be read only once."""
    return sum(1 for _ in corpus_lines(name)) if _is_regular_file(name) else None


def count_pairs(source: str, target: str) -> int | None:
    """Returns the number of pairs, or None if a pipe has them. Raises as `read_pairs` does."""
    if _is_regular_file(source) and _is_regular_file(target):
        return sum(1 for _ in read_pairs(source, target))
    return None


def read_pairs(source: str, target: str) -> Iterator[tuple[str, str]]:
    """Yields the lines that belong together. Raises if a file has text after the other's end."""
    num_sources = num_targets = 0
    has_unpaired_text = False
    for source_line, target_line in zip_longest(corpus_lines(source), corpus_lines(target)):
        num_sources += source_line is not None
        num_targets += target_line is not None
        if num_sources == num_targets:
            yield source_line, target_line
        elif (source_line or target_line or "").strip():
            has_unpaired_text = True
    if has_unpaired_text:
        raise UnityError(
            f"the files must have equally many lines, but {display_name(source)} has"
            f" {num_sources:,} and {display_name(target)} has {num_targets:,}"
        )


def _is_regular_file(name: str) -> bool:
    return name != "-" and Path(name).is_file()


def _check_first_line(name: str, line: str) -> None:
    """Refuses a file in which no line could be read."""
    if "\0" in line[:4]:  # As in UTF-16.
        raise UnityError(f"{display_name(name)}: {line_problem(line)}")
    if "\r" in line.rstrip() and not line.endswith("\n"):
        raise UnityError(
            f"{display_name(name)}: its lines end in carriage returns; save it with line feeds"
        )
