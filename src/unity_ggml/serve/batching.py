"""Joins the short texts of many requests into batches."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.serve.lanes import Lane

# A new request waits for the running batch to end, so these bound its delay.
MAX_BATCH_TEXTS = 32
MAX_BATCH_CHARACTERS = 6000

# Each batch reads all the weights at every step, so a few requests do better to wait for one.
MIN_REQUESTS_FOR_ANOTHER_LANE = 4

# Clients that were just answered often send their next text at once. Starting without them would
# split them into two smaller batches for good, so they get a moment to return.
MAX_WAIT_SECONDS = 0.05
MAX_WAIT_SHARE = 0.1  # Of the last batch's time.


class TextOptions(NamedTuple):
    """What the texts of one batch have in common."""

    src_lang: str | None
    tgt_lang: str
    n_best: int = 1


@dataclass(eq=False)
class _Request:
    texts: list[str]
    options: TextOptions
    answer: asyncio.Future[list[Translation]]
    translations: list[Translation] = field(default_factory=list)


_Batch = dict[_Request, list[str]]


class Batcher:
    """Runs a batch in each lane. Requests take turns to add a text, so a long list delays none."""

    def __init__(
        self,
        run: Callable[[list[str], TextOptions], list[Translation | NativeError]],
        num_lanes: int,
    ) -> None:
        self._run, self._num_lanes = run, num_lanes
        self._idle_lanes = [Lane("batches") for _ in range(num_lanes)]
        self._waiting: deque[_Request] = deque()
        self._running: dict[Lane, tuple[_Batch, asyncio.Task[None]]] = {}
        self._num_expected = 0
        """How many requests the next batch waits for, until `_timer` ends the wait."""
        self._timer: asyncio.TimerHandle | None = None

    @property
    def num_waiting(self) -> int:
        return len(self._waiting)

    async def translate(self, texts: list[str], options: TextOptions) -> list[Translation]:
        """Returns a translation of each text. Cancelling this drops those not yet in a batch."""
        if not texts:
            return []
        request = _Request(texts, options, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._start_batches()
        try:
            return await request.answer
        finally:
            if request in self._waiting:
                self._waiting.remove(request)

    def _start_batches(self) -> None:
        while self._idle_lanes:
            fewest = MIN_REQUESTS_FOR_ANOTHER_LANE if self._running else 1
            if len(self._waiting) < max(fewest, self._num_expected):
                return
            self._num_expected = 0
            lane, batch = self._idle_lanes.pop(), self._next_batch()
            self._running[lane] = batch, asyncio.create_task(self._occupy(lane, batch))

    async def _occupy(self, lane: Lane, batch: _Batch) -> None:
        start = time.monotonic()
        await self._translate_batch(lane, batch)
        del self._running[lane]
        self._idle_lanes.append(lane)

        num_expected = len(self._waiting) + len(batch)
        self._num_expected = min(num_expected, self._share_of_a_lane(num_expected))
        self._waiting.extend(request for request in batch if not request.answer.done())
        if self._timer:
            self._timer.cancel()
        wait_seconds = min(MAX_WAIT_SECONDS, MAX_WAIT_SHARE * (time.monotonic() - start))
        self._timer = asyncio.get_running_loop().call_later(wait_seconds, self._stop_waiting)
        self._start_batches()

    def _stop_waiting(self) -> None:
        self._num_expected = 0
        self._start_batches()

    def _share_of_a_lane(self, num_waiting: int) -> int:
        """Returns the most requests that a batch may take, so that the lanes have equal work."""
        num_requests = num_waiting + sum(len(batch) for batch, _ in self._running.values())
        share = math.ceil(num_requests / self._num_lanes)
        return min(max(share, 2 * MIN_REQUESTS_FOR_ANOTHER_LANE), MAX_BATCH_TEXTS)

    def _next_batch(self) -> _Batch:
        """Returns texts that can go with the oldest request's. Their requests leave the queue."""
        options = self._waiting[0].options
        alike = [request for request in self._waiting if request.options == options]
        turns = deque(alike[: self._share_of_a_lane(len(self._waiting))])
        batch: _Batch = {}
        num_texts = num_characters = 0
        while turns and num_texts < MAX_BATCH_TEXTS and num_characters < MAX_BATCH_CHARACTERS:
            request = turns.popleft()
            taken = batch.setdefault(request, [])
            position = len(request.translations) + len(taken)
            taken.append(request.texts[position])
            num_texts += 1
            num_characters += len(taken[-1])
            if position + 1 < len(request.texts):
                turns.append(request)
        self._waiting = deque(request for request in self._waiting if request not in batch)
        return batch

    async def _translate_batch(self, lane: Lane, batch: _Batch) -> None:
        texts = [text for taken in batch.values() for text in taken]
        first = next(iter(batch))
        outcomes: Sequence[Translation | Exception]
        try:
            outcomes = await lane.run(partial(self._run, texts, first.options))
        except Exception as error:
            outcomes = [error] * len(texts)
        requests = (request for request, taken in batch.items() for _ in taken)
        for request, outcome in zip(requests, outcomes, strict=True):
            if request.answer.done():
                continue
            if isinstance(outcome, Exception):
                request.answer.set_exception(outcome)
                continue
            request.translations.append(outcome)
            if len(request.translations) == len(request.texts):
                request.answer.set_result(request.translations)
