"""Describes the LibreTranslate interface that this server has, in Swagger 2.0."""

from __future__ import annotations

from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse

from unity_ggml.packages import installed_version
from unity_ggml.serve.service import Service


async def spec(_service: Service, _request: Request) -> JSONResponse:
    translate = _operation("Translates a text.", "translatedText, and any warnings")
    translate["consumes"] = ["application/x-www-form-urlencoded", "multipart/form-data"]
    translate["parameters"] = [
        _field("q", "The text. In a JSON body, it may be a list.", required=True),
        _field("source", "A code from /languages.", required=True),
        _field("target", "A code from /languages.", required=True),
        _field("format", "What q is written in.", enum=["text", "html"], default="text"),
        _field("alternatives", "How many other wordings to give.", type="integer", default=0),
        _field("api_key", "The key, if the server has one."),
    ]
    languages = _operation("Lists the languages.", "Each one's code, name and targets")
    settings = _operation("Tells a client how to use the server.", "Its limits and features")
    return JSONResponse(
        {
            "swagger": "2.0",
            "info": {
                "title": "LibreTranslate",  # The client Dialect accepts a server by this title.
                "description": "The part of LibreTranslate's API that unity-ggml serves.",
                "version": installed_version(),
            },
            "produces": ["application/json"],
            "paths": {
                "/translate": {"post": translate},
                "/languages": {"get": languages},
                "/frontend/settings": {"get": settings},
            },
        }
    )


def _operation(summary: str, answer: str) -> dict[str, Any]:
    return {"summary": summary, "responses": {"200": {"description": answer}}}


def _field(name: str, description: str, **more: Any) -> dict[str, Any]:
    return {"name": name, "in": "formData", "type": "string", "description": description, **more}
