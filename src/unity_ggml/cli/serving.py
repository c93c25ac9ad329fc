"""The options of `serve`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.command import MODEL, Command
from unity_ggml.cli.options import F, runtime_options
from unity_ggml.packages import require
from unity_ggml.serve.settings import ServerSettings

_EXTRA_MODULES = "babel", "fastapi", "prometheus_client", "python_multipart", "uvicorn"
_KEY_VARIABLE = "UNITY_API_KEY"
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]_-]+")


def _limit(flag: str, default: int, help: str) -> Callable[[F], F]:
    kind = click.IntRange(1)
    return click.option(flag, type=kind, default=default, show_default=True, metavar="N", help=help)


def _as_origins(_ctx: click.Context, _option: object, given: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the sites as a browser names them in its header Origin."""
    origins = tuple(each.lower().removesuffix("/") for each in given)
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise click.BadParameter(f"{origin!r} must be like https://example.com, or be *")
    return origins


def _check_key(key: str | None) -> None:
    if key is None:
        # click takes an empty variable as not set, which would leave the server open.
        if _KEY_VARIABLE in os.environ:
            raise click.UsageError(f"{_KEY_VARIABLE} is empty; give it a key, or unset it")
    elif not re.fullmatch("[!-~]+", key):
        raise click.UsageError("--api-key must be ASCII letters, digits or punctuation")


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=5000,
    show_default=True,
    metavar="N",
    help="0 takes any free port.",
)
@click.option(
    "--api-key",
    metavar="KEY",
    envvar=_KEY_VARIABLE,
    show_envvar=True,
    help="Refuse work from clients that lack this key.",
)
@click.option(
    "--allow-origin",
    "allowed_origins",
    multiple=True,
    metavar="URL",
    callback=_as_origins,
    help="Let this web site's pages call the server. Repeat it for several; * means all.",
)
@click.option(
    "--beam-size", type=click.IntRange(1), metavar="N", help="Default: the model's, or 5."
)
@_limit("--max-requests", ServerSettings.max_requests, "Requests that may wait or run at once.")
@_limit("--max-characters", ServerSettings.max_characters, "Of text, in one request.")
@_limit("--max-upload-mb", ServerSettings.max_upload_mb, "The size of a recording, in MiB.")
@_limit("--max-audio-minutes", ServerSettings.max_audio_minutes, "The length of a recording.")
@click.option(
    "--stop-seconds",
    type=click.IntRange(0, 86400),
    default=ServerSettings.stop_seconds,
    show_default=True,
    metavar="N",
    help="How long running requests may go on after SIGTERM.",
)
@runtime_options
def serve(
    file: Path, host: str, port: int, threads: int | None, device: str, **options: Any
) -> None:
    """Serve a model over HTTP.

    It speaks LibreTranslate's API for text and OpenAI's for recordings, and has a page at /.
    """
    _check_key(options["api_key"])
    if not host:
        raise click.UsageError("--host needs an address; 0.0.0.0 means all of them")
    require("serve", *_EXTRA_MODULES)
    from unity_ggml.serve import server
    from unity_ggml.serve.service import Service

    with server.listen(host, port) as listener:
        service = Service(file, threads, device, ServerSettings(**options))
        server.run(service, listener, lambda at: click.echo(f"Serving {service.name} at {at}"))
