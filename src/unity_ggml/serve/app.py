"""The table of paths, and how errors become responses."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from unity_ggml.formats import UnityError
from unity_ggml.native_loader import DeviceError, NativeError
from unity_ggml.serve import libretranslate, openai_audio, page
from unity_ggml.serve.gate import Gate
from unity_ggml.serve.refusals import Refusal
from unity_ggml.serve.service import Service

Handler = Callable[[Service, Request], Awaitable[Response]]


def create_app(service: Service) -> Gate:
    """Returns the ASGI application."""
    # FastAPI's pages of documentation would load scripts from other hosts.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    settings = service.settings
    max_bytes: dict[str, int] = {}

    def route(method: str, path: str, handler: Handler) -> None:
        async def endpoint(request: Request) -> Response:
            return await handler(service, request)

        app.add_route(path, endpoint, [method])

    def work(path: str, handler: Handler, body_limit: int) -> None:
        route("POST", path, handler)
        max_bytes[path] = body_limit

    work("/translate", libretranslate.translate, settings.max_text_body_bytes)
    work("/detect", libretranslate.detect, settings.max_text_body_bytes)
    work("/v1/audio/transcriptions", openai_audio.transcriptions, settings.max_upload_body_bytes)
    work("/v1/audio/translations", openai_audio.translations, settings.max_upload_body_bytes)
    work("/interpret", page.interpret, settings.max_upload_body_bytes)
    route("GET", "/languages", libretranslate.languages)
    route("GET", "/v1/models", openai_audio.models)
    route("GET", "/v1/models/{name}", openai_audio.model)
    route("GET", "/about", page.about)
    route("GET", "/health", _health)
    route("GET", "/metrics", _metrics)
    for path in page.FILES:
        route("GET", path, page.static_file)
    for kind in Refusal, HTTPException, UnityError, NativeError, Exception:
        app.add_exception_handler(kind, _refuse)
    return Gate(app, settings.max_requests, max_bytes, service.metrics)


async def _health(_service: Service, _request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _metrics(service: Service, request: Request) -> Response:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(service.metrics.registry), media_type=content_type)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, HTTPException):
        refusal = Refusal(error.status_code, error.detail)
    elif isinstance(error, UnityError | NativeError):
        refusal = Refusal(500 if isinstance(error, DeviceError) else 400, str(error))
    else:  # Starlette raises this one again afterwards, and the gate logs it.
        refusal = Refusal(500, "the server failed; its log has the cause")
    return refusal.response(request.scope["path"])
