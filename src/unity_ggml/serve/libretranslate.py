"""LibreTranslate's interface: `/translate`, `/languages` and `/frontend/settings`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse

from unity_ggml.native_loader import Translation
from unity_ggml.native_loader.results import Hypothesis
from unity_ggml.serve.batching import TextOptions
from unity_ggml.serve.fields import RequestFields, checked_text, read_fields
from unity_ggml.serve.flags import warning_headers
from unity_ggml.serve.refusals import Refusal, quoted
from unity_ggml.serve.service import Service

MAX_TEXTS = 2000

_FIELDS = "q", "source", "target", "format", "alternatives", "api_key"
_TYPING_PAUSE_MILLISECONDS = 500  # After it, a client translates what has been typed.


async def translate(service: Service, request: Request) -> JSONResponse:
    async with read_fields(request, service.settings) as fields:
        check_key(service, fields)
        fields.allow_only(_FIELDS)
        texts = read_texts(service, fields)
        is_list = isinstance(fields.required("q"), list)
        is_html = fields.choice("format", ["text", "html"]) == "html"
        num_alternatives = _read_alternatives(fields)
        options = read_direction(service, fields)

    columns: dict[str, Sequence[Any]] = {}
    if is_html:
        pages = await service.translate_html(texts, options)
        columns["translatedText"] = [page.text for page in pages]
        alternatives: list[list[str]] = [[] for _ in pages]  # LibreTranslate has none either.
        warnings = [page.warnings for page in pages]
    else:
        # A wider beam could change the translation itself. The number asked for is only a wish.
        n_best = min(1 + num_alternatives, service.beam_size)
        translations = await service.translate(texts, options._replace(n_best=n_best))
        columns["translatedText"] = translations
        alternatives = [_alternatives(each, n_best) for each in translations]
        warnings = [each.warnings for each in translations]
    if num_alternatives:
        columns["alternatives"] = alternatives
    if any(warnings):
        columns["warnings"] = warnings
    listed = [
        f"q[{index}]: {warning}" if is_list else warning
        for index, own in enumerate(warnings)
        for warning in own
    ]
    body = {key: each if is_list else each[0] for key, each in columns.items()}
    return JSONResponse(body, headers=warning_headers(listed))


async def languages(service: Service, _request: Request) -> JSONResponse:
    known = service.languages
    listed = [
        {
            "code": known.public_code[code],
            "name": known.name(code),
            "targets": [known.public_code[target] for target in targets],
        }
        for code, targets in known.targets.items()
    ]
    return JSONResponse(listed)


async def frontend_settings(service: Service, _request: Request) -> JSONResponse:
    """Applications read the limit on a text here, and whether to ask their user for a key."""
    known = service.languages
    source, target = known.default_direction()
    has_key = service.settings.api_key is not None
    return JSONResponse(
        {
            "charLimit": service.settings.max_characters,
            "frontendTimeout": _TYPING_PAUSE_MILLISECONDS,
            "apiKeys": has_key,
            "keyRequired": has_key,
            "suggestions": False,
            "filesTranslation": False,
            "supportedFilesFormat": [],
            "language": {
                "source": {"code": known.public_code[source], "name": known.name(source)},
                "target": {"code": known.public_code[target], "name": known.name(target)},
            },
        }
    )


async def detect(service: Service, request: Request) -> JSONResponse:
    """No language is detected. But Dialect tries a key here, and keeps it only after an answer."""
    cause = "these models cannot detect the language of a text"
    if service.settings.api_key is None:
        raise Refusal(501, cause)
    async with read_fields(request, service.settings) as fields:
        check_key(service, fields)
    return JSONResponse([{"language": "und", "confidence": 0}], headers=warning_headers([cause]))


def check_key(service: Service, fields: RequestFields) -> None:
    key = fields.text("api_key", "")
    if service.settings.accepts_key(key):
        return
    if not key:
        raise Refusal(400, "this server needs an API key, in the field api_key")
    raise Refusal(403, "Invalid API key")


def read_texts(service: Service, fields: RequestFields) -> list[str]:
    """Returns the field `q`, as a list."""
    if not service.reads_text:
        raise Refusal(400, f"{service.name} takes recordings, and no text")
    given = fields.required("q")
    if not isinstance(given, list):
        texts = [checked_text(given, "q")]
    elif len(given) > MAX_TEXTS:
        raise Refusal(400, f"q has {len(given):,} texts, and the limit is {MAX_TEXTS:,}")
    else:
        texts = [checked_text(text, f"q[{index}]") for index, text in enumerate(given)]
    size, limit = sum(map(len, texts)), service.settings.max_characters
    if size > limit:
        raise Refusal(400, f"q has {size:,} characters, and the limit is {limit:,}")
    return texts


def read_direction(service: Service, fields: RequestFields) -> TextOptions:
    """Returns the fields `source` and `target`, as the model's codes."""
    known = service.languages
    source_name, target_name = fields.text("source"), fields.text("target")
    target = known.resolve(target_name, "target")
    return TextOptions(known.source_for(source_name, target), target)


def _read_alternatives(fields: RequestFields) -> int:
    given = fields.optional("alternatives")
    try:
        return 0 if given is None else max(0, int(str(given)))
    except ValueError:
        raise Refusal(400, f"alternatives must be a whole number, not {quoted(given)}") from None


def _alternatives(translation: Translation, n_best: int) -> list[str]:
    """Returns other wordings: each sentence's second best, then each one's third, and so on."""
    wordings = (_with_rank(translation, rank) for rank in range(1, n_best))
    return [each for each in dict.fromkeys(wordings) if each != translation]


def _with_rank(translation: Translation, rank: int) -> str:
    """Returns the text with each sentence's hypothesis of this rank. What lies between stays."""
    parts, position = [], 0
    for segment in translation.segments:
        start = translation.find(segment.text, position)
        if segment.text and start >= 0 and rank < len(segment.hypotheses):
            other = segment.hypotheses[rank]
            parts += [translation[position:start], other.text if _is_whole(other) else segment.text]
            position = start + len(segment.text)
    return "".join([*parts, translation[position:]])


def _is_whole(hypothesis: Hypothesis) -> bool:
    """The warnings are about the best wording alone, so no other may need one."""
    return hypothesis.stop_reason == "eos" and "\ufffd" not in hypothesis.text
