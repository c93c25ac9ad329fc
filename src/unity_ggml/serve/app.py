"""The table of paths, and how errors become responses."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from unity_ggml.base.errors import UnityError
from unity_ggml.native_loader import DeviceError, FileChangedError
from unity_ggml.serve import libretranslate, openai_audio, page, spec
from unity_ggml.serve.gate import Gate
from unity_ggml.serve.refusals import Refusal, quoted
from unity_ggml.serve.service import Service
from unity_ggml.serve.settings import BodyLimit

Handler = Callable[[Service, Request], Awaitable[Response]]


def create_app(service: Service) -> Gate:
    """Returns the ASGI application."""
    # FastAPI's pages of documentation would load scripts from other hosts.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    settings = service.settings
    limits: dict[str, BodyLimit] = {}

    def route(method: str, path: str, handler: Handler) -> None:
        async def endpoint(request: Request) -> Response:
            return await handler(service, request)

        app.add_route(path, endpoint, [method])

    def work(path: str, handler: Handler, limit: BodyLimit) -> None:
        route("POST", path, handler)
        limits[path] = limit

    work("/translate", libretranslate.translate, settings.text_limit)
    work("/detect", libretranslate.detect, settings.text_limit)
    work("/v1/audio/transcriptions", openai_audio.transcriptions, settings.upload_limit)
    work("/v1/audio/translations", openai_audio.translations, settings.upload_limit)
    work("/interpret", page.interpret, settings.upload_limit)
    route("GET", "/languages", libretranslate.languages)
    route("GET", "/frontend/settings", libretranslate.frontend_settings)
    route("GET", "/spec", spec.spec)
    route("GET", "/v1/models", openai_audio.models)
    route("GET", "/v1/models/{name}", openai_audio.model)
    route("GET", "/about", page.about)
    route("GET", "/health", _health)
    route("GET", "/metrics", _metrics)
    for path in page.FILES:
        route("GET", path, page.static_file)
    app.add_exception_handler(HTTPException, _refuse_route)
    for kind in Refusal, UnityError, Exception:
        app.add_exception_handler(kind, _refuse)
    return Gate(app, settings.max_requests, limits, service.metrics)


async def _health(_service: Service, _request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _metrics(service: Service, request: Request) -> Response:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(service.metrics.registry), media_type=content_type)


async def _refuse_route(request: Request, error: Exception) -> Response:
    """Answers a request for an unknown path, or one with the wrong method."""
    assert isinstance(error, HTTPException)
    path, headers = request.scope["path"], error.headers or {}
    if error.status_code == 405:
        message = f"{quoted(path)} takes {headers['Allow']}, and not {request.method}"
    else:
        message = (
            f"there is no {quoted(path)}; this server has /translate, /languages,"
            " /v1/audio/transcriptions, /v1/audio/translations and /v1/models"
        )
    response = Refusal(error.status_code, message).response(path)
    response.headers.update(headers)
    return response


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, UnityError):
        is_ours = isinstance(error, DeviceError | FileChangedError) or str(error) == "out of memory"
        refusal = Refusal(500 if is_ours else 400, str(error))
    else:  # Starlette raises this one again afterwards, and the gate logs it.
        refusal = Refusal(500, "the server failed; its log has the cause")
    return refusal.response(request.scope["path"])
