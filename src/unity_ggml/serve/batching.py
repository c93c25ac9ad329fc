"""Joins the short texts of many requests into batches."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.serve.lanes import Lane

# A new request waits for the running batch to end, so these bound its delay.
MAX_BATCH_TEXTS = 32
MAX_BATCH_CHARACTERS = 6000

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
    """Runs one batch at a time. Requests take turns to add a text, so a long list delays none."""

    def __init__(self, run: Callable[[list[str], TextOptions], list[Translation]]) -> None:
        self._run = run
        self._lane = Lane("batches")
        self._waiting: deque[_Request] = deque()
        self._has_arrival = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    @property
    def num_waiting(self) -> int:
        return len(self._waiting)

    async def translate(self, texts: list[str], options: TextOptions) -> list[Translation]:
        """Returns a translation of each text. Cancelling this drops those not yet in a batch."""
        if not texts:
            return []
        request = _Request(texts, options, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._has_arrival.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await request.answer
        finally:
            if request in self._waiting:
                self._waiting.remove(request)

    async def _work(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            start = time.monotonic()
            await self._translate_batch(batch)
            wait_seconds = min(MAX_WAIT_SECONDS, MAX_WAIT_SHARE * (time.monotonic() - start))
            num_expected = min(len(self._waiting) + len(batch), MAX_BATCH_TEXTS)
            unfinished = [request for request in batch if not request.answer.done()]
            self._waiting.extend(unfinished)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._until_waiting(num_expected), wait_seconds)

    async def _until_waiting(self, num_requests: int) -> None:
        while len(self._waiting) < num_requests:
            self._has_arrival.clear()
            await self._has_arrival.wait()

    def _next_batch(self) -> _Batch:
        """Returns texts that can go with the oldest request's. Their requests leave the queue."""
        options = self._waiting[0].options
        turns = deque(request for request in self._waiting if request.options == options)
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

    async def _translate_batch(self, batch: _Batch) -> None:
        texts = [text for taken in batch.values() for text in taken]
        first = next(iter(batch))
        try:
            translations = iter(await self._lane.run(partial(self._run, texts, first.options)))
        except Exception as error:
            if isinstance(error, NativeError) and len(batch) > 1:
                # The runtime does not say whose text it refused, so each request goes alone.
                for request, taken in batch.items():
                    await self._translate_batch({request: taken})
                return
            for request in batch:
                if not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request, taken in batch.items():
            request.translations += [next(translations) for _ in taken]
            if len(request.translations) == len(request.texts) and not request.answer.done():
                request.answer.set_result(request.translations)
