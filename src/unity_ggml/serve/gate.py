"""Admits requests for work, bounds their bodies, and ends those that nobody waits for."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unity_ggml.serve.metrics import Metrics
from unity_ggml.serve.refusals import Refusal, busy
from unity_ggml.serve.settings import BodyLimit

log = logging.getLogger(__name__)

# A body must come in this time, plus what its size takes at the slowest rate.
UPLOAD_GRACE_SECONDS = 20
MIN_UPLOAD_BYTES_A_SECOND = 10_000

_LINGER_SECONDS = 5
_CLIENT_LEFT = 499  # nginx's status for it.


class Gate:
    """ASGI middleware. `limits` has an entry for each path that takes work."""

    def __init__(
        self, app: ASGIApp, max_requests: int, limits: Mapping[str, BodyLimit], metrics: Metrics
    ) -> None:
        self._app, self._metrics = app, metrics
        self._max_requests, self._limits = max_requests, limits
        self._open: set[_Exchange] = set()
        metrics.open_requests.set_function(lambda: len(self._open))

    def abandon_all(self) -> None:
        """Stops the work of every open request, and tells each client so."""
        for exchange in self._open:
            exchange.abandon(Refusal(503, "the server is stopping"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if scope["method"] != "POST" or path not in self._limits:
            await self._app(scope, receive, send)
            return
        start = time.monotonic()
        exchange = _Exchange(scope, receive, send, self._limits[path])
        try:
            await self._answer(exchange)
        except Refusal as refusal:
            await exchange.refuse(refusal)
        except Exception:
            log.exception("a request for %s failed", path)
        self._metrics.requests.labels(path, exchange.status).inc()
        if exchange.status == 200:
            self._metrics.request_seconds.labels(path).observe(time.monotonic() - start)
        await exchange.finish()

    async def _answer(self, exchange: _Exchange) -> None:
        exchange.check_declared_size()
        if len(self._open) >= self._max_requests:
            raise busy(f"its {self._max_requests} places are taken")
        self._open.add(exchange)
        try:
            await exchange.run(self._app)
        finally:
            self._open.remove(exchange)


class _Exchange:
    """One request and its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, limit: BodyLimit) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._limit = limit
        self._num_bytes = 0
        self._start = time.monotonic()
        self._has_whole_body = asyncio.Event()
        self._abandoned: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        self.status: int | None = None

    def check_declared_size(self) -> None:
        self._check_size(int(Headers(scope=self._scope).get("content-length", 0)))

    def abandon(self, reason: Refusal) -> None:
        if not self._abandoned.done():
            self._abandoned.set_result(reason)

    async def run(self, app: ASGIApp) -> None:
        """Runs the application until it has answered, or the request is abandoned."""
        work = asyncio.ensure_future(app(self._scope, self._receive_body, self._send_response))
        watch = asyncio.create_task(self._watch_client())
        endings: list[asyncio.Future[Any]] = [work, self._abandoned]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        watch.cancel()
        if work.done():
            return work.result()
        work.cancel()
        await asyncio.wait([work])
        raise self._abandoned.result()

    async def refuse(self, refusal: Refusal) -> None:
        if self.status is None:
            response = refusal.response(self._scope["path"])
            await response(self._scope, self._receive, self._send_response)

    async def finish(self) -> None:
        """Ends the response, which the client already has in full.

        Closing a connection with a body unread resets it, and a client that is still sending would
        see that in place of our refusal. So the rest is first read, and dropped.
        """
        if not self._has_whole_body.is_set():
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._drop_body(), _LINGER_SECONDS)
        await self._send({"type": "http.response.body"})

    async def _drop_body(self) -> None:
        while (await self._receive()).get("more_body"):
            pass

    async def _receive_body(self) -> Message:
        allowed_seconds = UPLOAD_GRACE_SECONDS + self._num_bytes / MIN_UPLOAD_BYTES_A_SECOND
        seconds_left = self._start + allowed_seconds - time.monotonic()
        try:
            message = await asyncio.wait_for(self._receive(), seconds_left)
        except asyncio.TimeoutError:
            raise Refusal(408, "the request's body came too slowly") from None
        if not message.get("more_body"):
            self._has_whole_body.set()
        if message["type"] == "http.disconnect":
            raise Refusal(_CLIENT_LEFT, "the client left")
        self._num_bytes += len(message.get("body", b""))
        self._check_size(self._num_bytes)
        return message

    async def _watch_client(self) -> None:
        await self._has_whole_body.wait()
        await self._receive()  # After the body, the only message is that the client has left.
        self.abandon(Refusal(_CLIENT_LEFT, "the client left"))

    async def _send_response(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            await self._send(message)
        else:
            await self._send({**message, "more_body": True})  # `finish` ends it.

    def _check_size(self, num_bytes: int) -> None:
        if num_bytes > self._limit.max_bytes:
            raise Refusal(413, self._limit.message)
