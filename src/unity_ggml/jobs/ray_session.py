"""Connects to a Ray cluster, or starts one that talks to no other machine."""

from __future__ import annotations

import importlib.util
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from unity_ggml.base.errors import UnityError

LOCAL = "local"
# Input that does not fit goes to disk. Ray's default is 30% of the machine's memory.
_OBJECT_STORE_BYTES = 512 << 20
_CONNECT_SECONDS = 10


def check_ray_installed() -> None:
    # Ray Data needs pandas, which Ray alone does not bring.
    if not all(map(importlib.util.find_spec, ["ray", "pandas"])):
        raise UnityError("--ray needs Ray Data: pip install 'ray[data]'")


def current_actor() -> Any:
    """Returns Ray's context of this process if it is a worker, and otherwise None."""
    ray = sys.modules.get("ray")  # A worker has imported it.
    context = ray.get_runtime_context() if ray and ray.is_initialized() else None
    return context if context and context.get_actor_id() else None


@contextmanager
def ray_session(address: str = LOCAL, num_cpus: int | None = None) -> Iterator[None]:
    """Keeps this process connected during the block. `num_cpus` sizes a local cluster."""
    check_ray_installed()
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray's core logs an error about Ray Data's own arguments at the start of every job.
        "RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal"),
    }
    if address == LOCAL or address.startswith(("127.", "localhost:", "[::1]:")):
        # Despite its name, this keeps Ray on loopback on any system. Without it, even 127.0.0.1 is
        # replaced by the address of the interface that leads to a public DNS server.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with mock.patch.dict(os.environ, environment):
        import ray

        on_termination = signal.getsignal(signal.SIGTERM)
        try:
            if address == LOCAL:
                _start_local(num_cpus)
            else:
                _connect(address)
            signal.signal(signal.SIGTERM, on_termination)  # Ray has put its own in place.
            yield
        finally:
            ray.shutdown()


def _start_local(num_cpus: int | None) -> None:
    import ray
    from ray._private import node, ray_constants

    # Even with the dashboard and usage reports off, Ray starts the dashboard's process, and that
    # asks the metadata addresses of three clouds where it runs. No setting stops it, so the process
    # is left out. If a later Ray renames either of these, patching fails and nothing is started.
    try:
        with (
            mock.patch.object(node.Node, "start_api_server"),
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        ):
            ray.init(
                address=LOCAL,
                num_cpus=num_cpus,
                resources={"TPU": 0},  # On finding one, Ray asks Google's metadata server about it.
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
    except AttributeError as error:
        raise UnityError(
            f"cannot start Ray {ray.__version__} with its cloud detection off ({error});"
            " start a cluster with `ray start`, and give its address"
        ) from None


def _connect(address: str) -> None:
    import ray
    from ray.exceptions import RayError

    if address.startswith("ray://"):
        raise UnityError("Ray Data does not run over ray://; give the head's HOST:PORT, or auto")
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and int(port) < 65536):
        raise UnityError(f"--ray takes the head's HOST:PORT, or auto, and not {address!r}")
    try:
        if address != "auto":  # Ray would go on trying a wrong address for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise UnityError(f"cannot connect to Ray at {address}: {error}") from None
