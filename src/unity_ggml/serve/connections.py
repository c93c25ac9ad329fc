"""Accepts connections, and closes idle ones before they use up the process's open files.

asyncio's own loop accepts until that fails, and then logs an error for every one that waits.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

log = logging.getLogger(__name__)

# Longer than clients and load balancers keep an idle connection, or they could send a request on
# one just as we close it.
KEEP_ALIVE_SECONDS = 75

_MAX_CONNECTIONS = 10_000
_BACKLOG = 2048
_RESERVED_FILES = 32  # For the model, the event loop and imports.
_FIRST_BYTES_SECONDS = 0.1  # A new client gets this long to begin, even when there is no room.
_STALLED_BODY_SECONDS = 2
_POLL_SECONDS = 0.01


def max_connections(max_requests: int) -> int:
    """Returns how many connections leave a file for each request's upload."""
    if sys.platform == "win32":
        return _MAX_CONNECTIONS
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return _MAX_CONNECTIONS
    room = limit - _RESERVED_FILES
    return min(max(room - max_requests, room // 2, 1), _MAX_CONNECTIONS)


class Connection(H11Protocol):
    """uvicorn's connection, which also times out while it waits for a request's headers."""

    def __init__(self, pool: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._pool = pool
        self._idle_since = self._heard_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """How long it has had no request to answer and nothing to send, or a body has stalled."""
        cycle = self.cycle
        if self.transport.get_write_buffer_size():
            return 0
        if cycle is None or cycle.response_complete:
            return time.monotonic() - self._idle_since
        if not cycle.more_body or cycle.waiting_for_100_continue or self.flow.read_paused:
            return 0
        return max(time.monotonic() - self._heard_at - _STALLED_BODY_SECONDS, 0)

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        super().data_received(data)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._pool.open[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        del self._pool.open[self]
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        if self in self._pool.open:
            self._pool.open[self] = self._pool.open.pop(self)
        super().on_response_complete()


class Connections:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.open: dict[Connection, None] = {}
        """In the order in which they were last used."""
        self._has_warned = False

    async def accept(self, listener: socket.socket, connect: Callable[[], Connection]) -> None:
        """Accepts connections until it is cancelled."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        listener.listen(_BACKLOG)
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
                await loop.connect_accepted_socket(connect, client)
            except ConnectionError:
                continue
            except OSError:  # Something else has taken the files that we counted on.
                await self._make_room()
            while len(self.open) > self._limit:
                await self._make_room()

    async def close_forgotten(self) -> None:
        """Closes those that stay idle, until it is cancelled."""
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS / 10)
            for connection in self.open:
                if connection.idle_seconds > KEEP_ALIVE_SECONDS:
                    connection.transport.close()

    async def _make_room(self) -> None:
        """Closes the connection that has been idle longest, or waits a moment if none is idle."""
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%d connections are open, so idle ones are closed to make room for new ones;"
                " the limit of open files (ulimit -n) sets this number",
                len(self.open),
            )
        idle = next((each for each in self.open if each.idle_seconds > _FIRST_BYTES_SECONDS), None)
        if idle is not None:
            idle.transport.close()
        await asyncio.sleep(0 if idle else _POLL_SECONDS)
