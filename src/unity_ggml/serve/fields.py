"""Reads a request's fields, whether they come as JSON, as a form or in the address."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import IO, Any
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from unity_ggml.serve.refusals import Refusal, quoted
from unity_ggml.serve.settings import BodyLimit, ServerSettings

_MAX_FIELDS = 32
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class RequestFields:
    """A field that is null or empty counts as absent, since clients send those for "not set"."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self._values: dict[str, list[Any]] = {}
        for name, value in pairs:
            if value is not None and value != "":
                self._values.setdefault(name, []).append(value)

    def allow_only(self, names: Collection[str]) -> None:
        for name in self._values:
            if name not in names:
                message = f"{quoted(name)} is not supported; the fields are {', '.join(names)}"
                raise Refusal(400, message, name[:60], "unsupported_parameter")

    def all(self, name: str) -> list[Any]:
        return self._values.get(name, [])

    def optional(self, name: str) -> Any:
        """Returns the field's one value, or None."""
        values = self.all(name)
        if len(values) > 1:
            raise Refusal(400, f"{name} is given more than once", name)
        return values[0] if values else None

    def required(self, name: str) -> Any:
        if (value := self.optional(name)) is None:
            raise Refusal(400, f"Invalid request: missing {name} parameter", name)
        return value

    def text(self, name: str, default: str | None = None) -> str:
        """Returns a string, which is required unless it has a default."""
        if default is not None and not self.all(name):
            return default
        return checked_text(self.required(name), name)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """Returns one of the choices, by default the first."""
        value = self.text(name, choices[0])
        if value not in choices:
            message = f"{name} cannot be {quoted(value)} here; use {' or '.join(choices)}"
            raise Refusal(400, message, name, "unsupported_value")
        return value

    def file(self, name: str) -> IO[bytes]:
        upload = self.required(name)
        if not isinstance(upload, UploadFile):
            raise Refusal(400, f"{name} must be an uploaded file, in multipart/form-data", name)
        return upload.file


def checked_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise Refusal(400, f"{name} must be a string", name)
    if _NOT_TEXT.search(value):
        raise Refusal(400, f"{name} is not UTF-8 text, or has a NUL character", name)
    return value


@asynccontextmanager
async def read_fields(request: Request, settings: ServerSettings) -> AsyncIterator[RequestFields]:
    """Yields the fields. An uploaded file lasts as long as the block."""
    in_address = _parse_form(request.scope["query_string"])
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content_type == "multipart/form-data":
        form = await _read_multipart(request, settings.text_limit)
        try:
            yield RequestFields([*in_address, *form.multi_items()])
        finally:
            await form.close()
        return
    body = await _read_text_body(request, settings.text_limit)
    if content_type == "application/json":
        yield RequestFields([*in_address, *_parse_json(body).items()])
    elif body.lstrip().startswith(b"{"):
        raise Refusal(400, "JSON needs the header Content-Type: application/json")
    else:
        yield RequestFields([*in_address, *_parse_form(body)])


class _StrictMultiPartParser(MultiPartParser):
    """Starlette reads a field that is not UTF-8 as Latin-1, and we would translate the wreck."""

    def on_part_end(self) -> None:
        self._current_part.data.decode()  # It is empty for a file.
        super().on_part_end()


async def _read_multipart(request: Request, limit: BodyLimit) -> FormData:
    parser = _StrictMultiPartParser(
        request.headers, request.stream(), max_files=1, max_fields=_MAX_FIELDS
    )
    parser.max_part_size = limit.max_bytes
    try:
        return await parser.parse()
    except UnicodeDecodeError:
        raise Refusal(400, "the fields are not UTF-8 text") from None
    except MultiPartException as error:
        raise Refusal(400, error.message) from None


async def _read_text_body(request: Request, limit: BodyLimit) -> bytes:
    """It is parsed in memory, so it may not be as large as an upload, which goes to disk."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit.max_bytes:
            raise Refusal(413, f"{limit.message}, or a recording as multipart/form-data")
    return bytes(body)


def _parse_json(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise Refusal(400, "the body must be a JSON object")
    return value


def _parse_form(data: bytes) -> list[tuple[str, str]]:
    """Starlette's parser would replace what is not UTF-8, and we would translate the wreck."""
    try:
        return parse_qsl(
            data.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS
        )
    except UnicodeDecodeError:
        raise Refusal(400, "the fields are not UTF-8 text") from None
    except ValueError:
        raise Refusal(400, f"a request may have at most {_MAX_FIELDS} fields") from None
