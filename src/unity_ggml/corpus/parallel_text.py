"""Reads two files of any length, whose lines belong together, as batches of pairs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress
from unity_ggml.text_files import display_name, read_batches, read_lines


def check_same_length(source: str, target: str) -> None:
    """Compares two regular files before any work is done. A pipe can be read only once."""
    if all(name != "-" and Path(name).is_file() for name in (source, target)):
        _check_counts(source, _count(read_lines(source)), target, _count(read_lines(target)))


def read_pairs(
    source: str, target: str, progress: Progress | None
) -> Iterator[tuple[list[str], list[str]]]:
    """Yields equally many lines of each file. A name is a path, or `-` for standard input."""
    source_batches, target_lines = read_batches(source, progress), read_lines(target)
    num_sources = num_targets = 0
    for sources in source_batches:
        targets = list(islice(target_lines, len(sources)))
        num_sources += len(sources)
        num_targets += len(targets)
        if num_targets < num_sources:
            break
        yield sources, targets
    num_sources += sum(map(len, source_batches))
    num_targets += _count(target_lines)
    _check_counts(source, num_sources, target, num_targets)


def _count(lines: Iterator[str]) -> int:
    return sum(1 for _ in lines)


def _check_counts(source: str, num_sources: int, target: str, num_targets: int) -> None:
    if num_sources != num_targets:
        raise UnityError(
            f"the files must have equally many lines, but {display_name(source)} has"
            f" {num_sources:,} and {display_name(target)} has {num_targets:,}"
        )
