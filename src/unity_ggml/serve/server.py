"""Listens, serves until a signal comes, and stops cleanly."""

from __future__ import annotations

import asyncio
import errno
import ipaddress
import logging
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from unity_ggml.base.errors import UnityError
from unity_ggml.serve import flags
from unity_ggml.serve.app import create_app
from unity_ggml.serve.connections import (
    KEEP_ALIVE_SECONDS,
    Connection,
    Connections,
    max_connections,
)
from unity_ggml.serve.service import Service

log = logging.getLogger(__name__)

# After the requests are abandoned, for clients to read their refusals.
_CLOSING_SECONDS = 6


def listen(host: str, port: int) -> socket.socket:
    """Returns a listening socket. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise UnityError(f"port {port} is already in use; choose another with --port") from None
        raise UnityError(f"cannot listen on {host}, port {port}: {error}") from None
    # Connections inherit this. Without it, each response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(service: Service, listener: socket.socket, on_ready: Callable[[str], object]) -> None:
    """Serves until SIGTERM or Ctrl-C. `on_ready` gets the server's address."""
    host, port = listener.getsockname()[:2]
    if service.settings.api_key is None and not ipaddress.ip_address(host).is_loopback:
        log.warning("anyone who can reach %s may use this server; consider --api-key", host)
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    Server(service, lambda: on_ready(address)).run([listener])


def _open_to(origins: tuple[str, ...], app: ASGIApp) -> ASGIApp:
    """Returns the application, with the headers that let these sites' pages call it."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Retry-After", flags.HEADER],
    )


class Server(uvicorn.Server):
    def __init__(self, service: Service, on_ready: Callable[[], object]) -> None:
        self._gate = create_app(service)
        self._on_ready = on_ready
        self._stop_seconds = service.settings.stop_seconds
        self._connections = Connections(max_connections(service.settings.max_requests))
        config = uvicorn.Config(
            _open_to(service.settings.allowed_origins, self._gate),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # An address can hold a text and a key.
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=self._stop_seconds + _CLOSING_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        await super().startup([])  # It would accept without a limit.
        (listener,) = sockets or []
        self._connection_tasks = [
            asyncio.create_task(self._connections.accept(listener, self._connect)),
            asyncio.create_task(self._connections.close_forgotten()),
        ]
        self._on_ready()

    def _connect(self) -> Connection:
        return Connection(
            self._connections, config=self.config, server_state=self.server_state, app_state={}
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends the wait for running requests.

        uvicorn's own handler would raise the signal again at the end, and so fail the command.
        """
        if self.should_exit and self.started:
            self._loop.call_soon_threadsafe(self._gate.abandon_all)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._loop.call_later(self._stop_seconds, self._gate.abandon_all)
        for task in self._connection_tasks:
            task.cancel()
        await asyncio.wait(self._connection_tasks)
        await super().shutdown(sockets)
