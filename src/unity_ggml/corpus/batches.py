"""Runs a model over a corpus in batches, so that a bad line fails alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from unity_ggml.native_loader import DeviceError, FileChangedError, NativeError
from unity_ggml.text_files import line_problem

T = TypeVar("T")
Texts = tuple[str, ...]
"""One item: a line, or a line and its translation."""

# Enough for sorting by length to leave little padding.
_BATCH_ITEMS, _BATCH_CHARACTERS = 256, 100_000


class Failure(NamedTuple):
    cause: str


def run_in_batches(
    run: Callable[..., Iterable[T]], items: Iterable[Texts]
) -> Iterator[tuple[Texts, T | Failure]]:
    """Yields each item with its result, in order. `run` gets a sequence for each column."""
    for batch in _batches(items):
        yield from zip(batch, _results(run, batch), strict=True)


def _batches(items: Iterable[Texts]) -> Iterator[list[Texts]]:
    batch: list[Texts] = []
    num_characters = 0
    for item in items:
        batch.append(item)
        num_characters += sum(map(len, item))
        if len(batch) == _BATCH_ITEMS or num_characters >= _BATCH_CHARACTERS:
            yield batch
            batch, num_characters = [], 0
    if batch:
        yield batch


def _results(run: Callable[..., Iterable[T]], batch: Sequence[Texts]) -> list[T | Failure]:
    """Halves a batch that fails, until the bad item is alone. Texts are checked before any work."""
    problems = (line_problem(text) for item in batch for text in item)
    cause = next(filter(None, problems), None)
    if cause is None:
        try:
            return list(run(*zip(*batch, strict=True)))
        except (DeviceError, FileChangedError):
            raise
        except NativeError as error:
            cause = str(error)
    if len(batch) == 1:
        return [Failure(cause)]
    middle = len(batch) // 2
    return _results(run, batch[:middle]) + _results(run, batch[middle:])
