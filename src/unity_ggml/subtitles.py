"""Timed segments as SubRip or WebVTT."""

from __future__ import annotations

import html
from collections.abc import Iterable

from unity_ggml.native_loader.results import Segment


def to_srt(segments: Iterable[Segment]) -> str:
    # SubRip has no escapes. A word joiner keeps players from reading text as a tag or a timing.
    inert = {ord("<"): "<\u2060", ord("{"): "{\u2060", ord(">"): "\u2060>"}
    return "".join(
        f"{number}\n{_span(segment, ',')}\n{_one_line(segment).translate(inert)}\n\n"
        for number, segment in enumerate(filter(_one_line, segments), 1)
    )


def to_vtt(segments: Iterable[Segment]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_span(segment, '.')}\n{html.escape(_one_line(segment), quote=False)}\n\n"
        for segment in filter(_one_line, segments)
    )


def _one_line(segment: Segment) -> str:
    return " ".join(segment.text.split())


def _span(segment: Segment, decimal_mark: str) -> str:
    def timestamp(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{decimal_mark}{milliseconds:03}"

    return f"{timestamp(segment.start)} --> {timestamp(segment.end)}"
