"""Runs tasks on several threads, and takes their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from unity_ggml.base.cores import available_cores
from unity_ggml.base.errors import UnityError

T = TypeVar("T")

NO_THREAD = (
    "cannot start a thread; use fewer with --threads, or raise the limit on memory or processes"
)


def results_in_order(
    tasks: Iterable[Callable[[], T]], threads: int | None = None
) -> Generator[T, None, None]:
    """Yields each task's result. Only a bounded number run ahead, so memory stays flat."""
    threads = threads or available_cores()
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for task in tasks:
            try:
                pending.append(pool.submit(task))
            except RuntimeError:
                raise UnityError(NO_THREAD) from None
            if len(pending) > min(4 * threads, 64):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
