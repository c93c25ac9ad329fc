"""Batches items, runs them and tells of the results. `run.py` adds a journal to this."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from unity_ggml.base.batches import batched
from unity_ggml.base.errors import UnityError
from unity_ggml.jobs.items import Done, Item, Result

# Enough for sorting by length to leave little padding. The journal stores whole batches, so a
# change to these two needs a new version of it.
BATCH_ITEMS, _BATCH_CHARACTERS = 256, 100_000

Runner = Callable[[Iterator[list[Item]]], Generator[list[Done], None, None]]
"""Takes batches, and yields their items with the results, in the same order."""


class Watcher:
    """Is told how a run goes. These methods do nothing; override those that you need."""

    def note(self, message: str) -> None:
        pass

    def progress(self, num_done: int, num_items: int) -> None:
        """Is first called with the items that an earlier run has done."""

    def warned(self, name: str, warning: str) -> None:
        pass

    def failed(self, name: str, error: str) -> None:
        pass


def in_batches(items: Iterable[Item | None]) -> Iterator[list[Item]]:
    def size_of(item: Item) -> int:
        return len(item.source or "") + len(item.target)

    return batched(items, BATCH_ITEMS, _BATCH_CHARACTERS, size_of)


def run_items(
    items: Iterable[Item | None], runner: Runner, watcher: Watcher, num_items: int = 0
) -> Iterator[Done]:
    """Yields each item with its result, as it comes. `num_items` is 0 if it is not known.

    If every item failed, it raises at the end, so that the output replaces no earlier one.
    """
    num_done = num_lost = 0
    watcher.progress(num_done, num_items)
    with closing(runner(in_batches(items))) as finished:
        for batch in finished:
            for item, result in batch:
                tell(watcher, item, result)
                num_lost += result.is_lost
                yield item, result
            num_done += len(batch)
            watcher.progress(num_done, num_items)
    if num_lost == num_done > 0:
        raise UnityError("every item failed")


def tell(watcher: Watcher, item: Item, result: Result) -> None:
    for flag in result.flags:
        watcher.warned(f"{item.name}, line {flag.line}" if flag.line else item.name, str(flag))
    if result.error is not None:
        watcher.failed(item.name, result.error)
