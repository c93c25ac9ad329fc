"""The page at `/`, and the two requests that it makes besides `/languages`."""

from __future__ import annotations

import base64
import io
import wave
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from unity_ggml.native_loader import Translation
from unity_ggml.native_loader.options import Samples
from unity_ggml.native_loader.speech import SAMPLE_RATE
from unity_ggml.serve.fields import RequestFields, read_fields
from unity_ggml.serve.flags import vtt_notes, warning_fields, warning_headers
from unity_ggml.serve.libretranslate import check_key, read_direction, read_texts
from unity_ggml.serve.refusals import Refusal
from unity_ggml.serve.service import Service
from unity_ggml.subtitles import to_srt, to_vtt

FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/backend.js": ("backend.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_POLICY = "default-src 'self'; media-src data:; img-src data:; frame-ancestors 'none'"
_FIELDS = "q", "file", "source", "target", "speak", "api_key"


async def static_file(_service: Service, request: Request) -> Response:
    name, media_type = FILES[request.scope["path"]]
    content = (files("unity_ggml.serve") / "static" / name).read_bytes()
    return Response(content, media_type=media_type, headers={"Content-Security-Policy": _POLICY})


async def about(service: Service, _request: Request) -> Response:
    public_code = service.languages.public_code
    spoken = [code for code in service.model.spoken_languages if code in public_code]
    return JSONResponse(
        {
            "model": service.name,
            "readsText": service.reads_text,
            "hearsSpeech": service.hears_speech,
            "spokenLanguages": [public_code[code] for code in spoken],
            "takesAnySource": service.languages.takes_any_source,
            "keyRequired": service.settings.api_key is not None,
        }
    )


async def interpret(service: Service, request: Request) -> Response:
    """Translates a text or a recording, and speaks it if asked. A recording gets subtitles too."""
    async with read_fields(request, service.settings) as fields:
        check_key(service, fields)
        fields.allow_only(_FIELDS)
        translation = await _translate(service, fields)
        is_recording = bool(fields.all("file"))
    body: dict[str, Any] = {"translatedText": translation.text, "warnings": []}
    body |= warning_fields(translation)
    if is_recording and translation.text:
        body["subtitles"] = await service.format(partial(_subtitles, translation))
    if translation.audio is not None:
        body["audio"] = base64.b64encode(_as_wav(translation.audio)).decode()
    return JSONResponse(body, headers=warning_headers(translation.warnings))


async def _translate(service: Service, fields: RequestFields) -> Translation:
    speak = str(fields.optional("speak") or "false").lower()
    if speak not in ("true", "false"):
        raise Refusal(400, "speak must be true or false")
    if fields.all("file"):
        if fields.all("q"):
            raise Refusal(400, "give a recording or q, and not both")
        source, target = (_language(service, fields, name) for name in ("source", "target"))
        heard = await service.hear(fields.file("file"), source, target, speak=speak == "true")
        return heard.translation
    text = fields.text("q")
    texts, options = read_texts(service, fields), read_direction(service, fields)
    if speak == "true":
        return await service.speak(text, options)
    return (await service.translate(texts, options))[0]


def _language(service: Service, fields: RequestFields, field: str) -> str | None:
    """Without a source, the model finds the language. Without a target, it transcribes."""
    name = fields.text(field, "auto")
    return None if name == "auto" else service.languages.resolve(name, field)


def _subtitles(translation: Translation) -> dict[str, str]:
    vtt = to_vtt(translation.segments) + vtt_notes(translation.warnings)
    return {"srt": to_srt(translation.segments), "vtt": vtt}


def _as_wav(samples: Samples) -> bytes:
    levels = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(levels.tobytes())
    return buffer.getvalue()
