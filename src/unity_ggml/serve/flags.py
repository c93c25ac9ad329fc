"""Marks an answer whose translation has warnings, in each place that its format has for that."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from unity_ggml.native_loader import Translation

HEADER = "Unity-Warnings"

# Proxies refuse a response with long headers: nginx at 4 kB in all.
_MAX_HEADER_BYTES = 2000


def warning_headers(warnings: Sequence[str]) -> dict[str, str]:
    """Returns a header with the warnings that fit. Text and SubRip have no room for them."""
    shown: list[str] = []
    for warning in warnings:
        if len(json.dumps([*shown, warning])) > _MAX_HEADER_BYTES:
            shown.append(f"{len(warnings) - len(shown)} more; an answer in JSON has all")
            break
        shown.append(warning)
    return {HEADER: json.dumps(shown)} if shown else {}


def warning_fields(translation: Translation) -> dict[str, Any]:
    """Returns the fields that an answer in JSON gains."""
    fields = {"warnings": translation.warnings, "incomplete": translation.incomplete}
    return {name: value for name, value in fields.items() if value}


def vtt_notes(warnings: Sequence[str]) -> str:
    """Returns a WebVTT comment for each warning. A comment cannot hold an arrow or a blank line."""
    lines = (" ".join(warning.split()).replace("-->", "-- >") for warning in warnings)
    return "".join(f"NOTE Warning: {line}\n\n" for line in lines)
