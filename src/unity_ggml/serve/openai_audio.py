"""OpenAI's interface for recordings: transcriptions, translations and the list of models."""

from __future__ import annotations

import statistics
import zlib
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from unity_ggml.native_loader.results import Segment
from unity_ggml.serve.fields import RequestFields, read_fields
from unity_ggml.serve.flags import vtt_notes, warning_fields, warning_headers
from unity_ggml.serve.refusals import Refusal, quoted
from unity_ggml.serve.service import Heard, Service
from unity_ggml.subtitles import to_srt, to_vtt

# Many applications send this name, and have no setting for another.
MODEL_ALIAS = "whisper-1"

_FORMATS = "json", "text", "srt", "vtt", "verbose_json"
_GRANULARITIES = "timestamp_granularities[]"
_TRANSLATION_FIELDS = "file", "model", "language", "response_format", "temperature"
_TRANSCRIPTION_FIELDS = (
    *_TRANSLATION_FIELDS,
    "stream",
    "chunking_strategy",
    _GRANULARITIES,
)


async def transcriptions(service: Service, request: Request) -> Response:
    _check_key(service, request)
    async with read_fields(request, service.settings) as fields:
        fields.allow_only(_TRANSCRIPTION_FIELDS)
        format = _read_shared_fields(service, fields)
        fields.choice("stream", ["false", "False"])
        fields.choice("chunking_strategy", ["auto"])
        _check_granularities(fields, format)
        heard = await service.hear(fields.file("file"), _read_language(service, fields), None)
    return _response(service, heard, format, "transcribe")


async def translations(service: Service, request: Request) -> Response:
    _check_key(service, request)
    async with read_fields(request, service.settings) as fields:
        fields.allow_only(_TRANSLATION_FIELDS)
        format = _read_shared_fields(service, fields)
        english = service.languages.resolve("en", "model")
        heard = await service.hear(fields.file("file"), _read_language(service, fields), english)
    return _response(service, heard, format, "translate")


async def models(service: Service, request: Request) -> Response:
    _check_key(service, request)
    return JSONResponse({"object": "list", "data": [_description(service)]})


async def model(service: Service, request: Request) -> Response:
    _check_key(service, request)
    _check_model(service, request.path_params["name"])
    return JSONResponse(_description(service))


def _description(service: Service) -> dict[str, Any]:
    return {"id": service.name, "object": "model", "created": service.created, "owned_by": "local"}


def _check_key(service: Service, request: Request) -> None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if not service.settings.accepts_key(key.strip() if scheme.lower() == "bearer" else ""):
        message = "the API key is wrong or missing; send it as Authorization: Bearer KEY"
        raise Refusal(401, message, code="invalid_api_key")


def _check_model(service: Service, name: str) -> None:
    if name not in (service.name, MODEL_ALIAS):
        message = f"there is no model {quoted(name)}; this server has {service.name!r}"
        raise Refusal(404, message, "model", "model_not_found")


def _read_shared_fields(service: Service, fields: RequestFields) -> str:
    """Checks the fields that both tasks have, and returns the response's format."""
    _check_model(service, fields.text("model"))
    try:
        is_zero = float(fields.text("temperature", "0")) == 0
    except ValueError:
        is_zero = False
    if not is_zero:
        message = "temperature must be 0, since this server searches and does not sample"
        raise Refusal(400, message, "temperature", "unsupported_value")
    return fields.choice("response_format", _FORMATS)


def _read_language(service: Service, fields: RequestFields) -> str | None:
    name = fields.text("language", "")
    return service.languages.resolve(name, "language") if name else None


def _check_granularities(fields: RequestFields, format: str) -> None:
    given = fields.all(_GRANULARITIES)
    if any(each != "segment" for each in given):
        message = "these models give times for segments only, and not for words"
        raise Refusal(400, message, "timestamp_granularities", "unsupported_value")
    if given and format != "verbose_json":
        message = "timestamp_granularities needs the response_format verbose_json"
        raise Refusal(400, message, "timestamp_granularities")


def _response(service: Service, heard: Heard, format: str, task: str) -> Response:
    translation = heard.translation
    headers = warning_headers(translation.warnings)
    if format == "text":
        return PlainTextResponse(f"{translation}\n", headers=headers)
    if format == "srt":
        return PlainTextResponse(to_srt(translation.segments), headers=headers)
    if format == "vtt":
        vtt = to_vtt(translation.segments) + vtt_notes(translation.warnings)
        return Response(vtt, headers=headers, media_type="text/vtt")
    body: dict[str, Any] = {"text": translation.text}
    if format == "verbose_json":
        code = translation.language
        body |= {
            "task": task,
            "language": service.languages.name(code).lower() if code else "",
            "duration": round(heard.seconds, 3),
            "segments": [_segment(index, each) for index, each in enumerate(translation.segments)],
        }
    return JSONResponse(body | warning_fields(translation), headers=headers)


def _segment(index: int, segment: Segment) -> dict[str, Any]:
    best, data = segment.hypotheses[0], segment.text.encode()
    return {
        "id": index,
        "seek": round(segment.start * 100),  # In frames of 10 ms.
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": best.tokens,
        "temperature": 0.0,
        # The first two tokens are the decoder's start and the language, which are given.
        "avg_logprob": statistics.fmean(best.step_scores[2:] or [0]),
        "compression_ratio": len(data) / len(zlib.compress(data)),
        # Clients require a number. The models give none, and silence never becomes a segment.
        "no_speech_prob": 0.0,
    }
