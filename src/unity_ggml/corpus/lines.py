"""Reads a corpus of any size a line at a time, alone or with the file of its translations."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.text_files import display_name, lines_with_endings, without_ending


def corpus_lines(name: str, encoding: str | None) -> Iterator[str]:
    """Yields every line of a file, or of `-`, even a bad one, for the caller to check.

    Only a line feed ends a line, as for `wc` and `paste`. Crawled text has stray carriage returns,
    and to split at one would put every later result beside the wrong line.
    """
    for number, line in enumerate(lines_with_endings(name, encoding, newline="\n"), 1):
        if number == 1 and "\r" in line.rstrip() and not line.endswith("\n"):
            raise UnityError(
                f"{display_name(name)}: its lines end in carriage returns; save it with line feeds"
            )
        yield without_ending(line)


def count_lines(name: str, encoding: str | None) -> int | None:
    """Returns the number of lines, or None for a pipe, which can be read only once."""
    return sum(1 for _ in corpus_lines(name, encoding)) if _is_regular_file(name) else None


def count_pairs(source: str, target: str, encoding: str | None) -> int | None:
    """Returns the number of pairs, or None if a pipe has them. Raises as `read_pairs` does."""
    if _is_regular_file(source) and _is_regular_file(target):
        return sum(1 for _ in read_pairs(source, target, encoding))
    return None


def read_pairs(source: str, target: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Yields the lines that belong together. Raises if a file has text after the other's end."""
    num_sources = num_targets = 0
    has_unpaired_text = False
    pairs = zip_longest(corpus_lines(source, encoding), corpus_lines(target, encoding))
    for source_line, target_line in pairs:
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
