"""Errors, in the shape that each interface's clients expect."""

from __future__ import annotations

import json
from typing import Any

from fastapi.responses import JSONResponse


class AsciiJSONResponse(JSONResponse):
    """A message may quote a lone surrogate from the request, which UTF-8 cannot hold."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class Refusal(Exception):
    """A request that gets no result. `field` and `code` are OpenAI's `param` and `code`."""

    def __init__(
        self, status: int, message: str, field: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.field, self.code = status, field, code

    def response(self, path: str) -> JSONResponse:
        """Returns the answer to a request for this path."""
        headers = {"Retry-After": "1"} if self.status in (429, 503) else {}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        error = self._as_openai_error() if path.startswith("/v1/") else str(self)
        return AsciiJSONResponse({"error": error}, self.status, headers)

    def _as_openai_error(self) -> dict[str, str | None]:
        if self.status == 429:
            kind = "rate_limit_error"
        elif self.status >= 500:
            kind = "server_error"
        else:
            kind = "invalid_request_error"
        return {"message": str(self), "type": kind, "param": self.field, "code": self.code}


def busy(reason: str) -> Refusal:
    return Refusal(429, f"the server is busy: {reason}; try again", code="rate_limit_exceeded")


def quoted(value: object) -> str:
    """Returns a value from a request as a message shows it, which is never long."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
