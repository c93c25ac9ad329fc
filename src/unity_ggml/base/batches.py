"""Groups a stream of values into batches of a bounded size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batched(
    values: Iterable[T | None],
    max_count: int,
    max_size: int,
    size_of: Callable[[T], int],
    count_of: Callable[[T], int] = lambda _: 1,
) -> Iterator[list[T]]:
    """Yields each batch as soon as it reaches either limit. None ends a batch early."""
    batch: list[T] = []
    count = size = 0
    for value in values:
        if value is not None:
            batch.append(value)
            count += count_of(value)
            size += size_of(value)
        if batch and (value is None or count >= max_count or size >= max_size):
            yield batch
            batch, count, size = [], 0, 0
    if batch:
        yield batch
