"""OpenAI's interface for recordings: transcriptions, translations and the list of models."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from unity_ggml.serve.fields import RequestFields, read_fields
from unity_ggml.serve.flags import vtt_notes, warning_fields, warning_headers
from unity_ggml.serve.openai_segments import segments_of, words_of
from unity_ggml.serve.refusals import Refusal, quoted
from unity_ggml.serve.service import Heard, Service
from unity_ggml.subtitles import to_srt, to_vtt

# Many applications send this name, and have no setting for another.
MODEL_ALIAS = "whisper-1"

_FORMATS = "json", "text", "srt", "vtt", "verbose_json"
_GRANULARITIES = "timestamp_granularities[]"
_TRANSLATION_FIELDS = (
    "file",
    "model",
    "language",
    "prompt",
    "response_format",
    "temperature",
    _GRANULARITIES,
)
_TRANSCRIPTION_FIELDS = *_TRANSLATION_FIELDS, "stream", "chunking_strategy"


class _Asked(NamedTuple):
    """What shapes the answer."""

    task: str
    format: str
    temperature: float
    has_words: bool


async def transcriptions(service: Service, request: Request) -> Response:
    _check_key(service, request)
    async with read_fields(request, service.settings) as fields:
        fields.allow_only(_TRANSCRIPTION_FIELDS)
        fields.choice("stream", ["false", "False"])
        fields.choice("chunking_strategy", ["auto"])
        return await _answer(service, fields, "transcribe")


async def translations(service: Service, request: Request) -> Response:
    _check_key(service, request)
    async with read_fields(request, service.settings) as fields:
        fields.allow_only(_TRANSLATION_FIELDS)
        return await _answer(service, fields, "translate")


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


async def _answer(service: Service, fields: RequestFields, task: str) -> Response:
    _check_model(service, fields.text("model"))
    format = fields.choice("response_format", _FORMATS)
    asked = _Asked(
        task, format, _read_temperature(service, fields), _asks_for_words(service, fields, format)
    )
    heard = await service.hear(
        fields.file("file"),
        _read_language(service, fields),
        service.languages.resolve("en", "model") if task == "translate" else None,
        prompt=_read_prompt(service, fields),
        temperature=asked.temperature,
    )
    return await service.format(partial(_response, service, heard, asked))


def _read_temperature(service: Service, fields: RequestFields) -> float:
    try:
        temperature = float(fields.text("temperature", "0"))
    except ValueError:
        temperature = math.nan
    if temperature != 0 and not service.model.hears_windows:
        message = "temperature must be 0, since this model searches and does not sample"
        raise Refusal(400, message, "temperature", "unsupported_value")
    if not 0 <= temperature <= 1:
        message = "temperature must be a number from 0 to 1"
        raise Refusal(400, message, "temperature", "unsupported_value")
    return temperature


def _read_prompt(service: Service, fields: RequestFields) -> str | None:
    prompt, limit = fields.text("prompt", ""), service.settings.max_characters
    if prompt and not service.model.hears_windows:
        raise Refusal(400, "this model takes no prompt", "prompt", "unsupported_parameter")
    if len(prompt) > limit:
        message = f"prompt has {len(prompt):,} characters, and the limit is {limit:,}"
        raise Refusal(400, message, "prompt")
    return prompt or None


def _read_language(service: Service, fields: RequestFields) -> str | None:
    name = fields.text("language", "")
    return None if name.lower() in ("", "auto") else service.languages.resolve(name, "language")


def _asks_for_words(service: Service, fields: RequestFields, format: str) -> bool:
    given = fields.all(_GRANULARITIES)
    if any(each not in ("segment", "word") for each in given):
        message = "timestamp_granularities may hold segment and word"
        raise Refusal(400, message, "timestamp_granularities", "unsupported_value")
    if "word" in given and not service.model.hears_windows:
        message = "this model gives times for segments only, and not for words"
        raise Refusal(400, message, "timestamp_granularities", "unsupported_value")
    if given and format != "verbose_json":
        message = "timestamp_granularities needs the response_format verbose_json"
        raise Refusal(400, message, "timestamp_granularities")
    return "word" in given


def _response(service: Service, heard: Heard, asked: _Asked) -> Response:
    translation, format = heard.translation, asked.format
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
            "task": asked.task,
            "language": service.languages.name(code).lower() if code else "",
            "duration": round(heard.seconds, 3),
            "segments": segments_of(translation.segments, service.model, asked.temperature),
        }
    if asked.has_words:
        body["words"] = words_of(translation.segments)
    return JSONResponse(body | warning_fields(translation), headers=headers)
