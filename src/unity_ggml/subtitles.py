"""Writes the segments of a recording as SubRip or WebVTT, a cue at a time."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from unity_ggml.native_loader.results import Segment

if TYPE_CHECKING:
    from unity_ggml.media.cues import Cue

FORMATS = ("srt", "vtt")

# SubRip has no escapes. A word joiner keeps players from reading text as a tag or a timing.
_INERT_IN_SRT = {ord("<"): "<\u2060", ord("{"): "{\u2060", ord(">"): "\u2060>"}


class CaptionWriter:
    """Calls `write` once for each cue. Pass `add` as `on_segment`, and then call `finish`."""

    def __init__(self, format: str, write: Callable[[str], object]) -> None:
        if format not in FORMATS:
            raise ValueError(f"`format` must be srt or vtt, not {format!r}")
        self._format, self._write = format, write
        # The header waits for the first cue, so that a recording that is refused writes nothing.
        self._header = "WEBVTT\n\n" if format == "vtt" else ""
        self._num_cues = self._end_milliseconds = 0

    def add(self, segment: Segment) -> None:
        # These are slow to import.
        from unity_ggml.media.cues import fit_cues
        from unity_ggml.media.timed_text import TimedText

        if segment.has_word_times:
            cues = TimedText(segment).cues(self._end_milliseconds)
        else:
            cues = fit_cues(segment.text, segment.start, segment.end)
        for cue in cues:
            self._num_cues += 1
            self._end_milliseconds = cue.end_milliseconds
            self._write(self._header + self._block(cue))
            self._header = ""

    def finish(self) -> None:
        if self._header:
            self._write(self._header)
            self._header = ""

    def _block(self, cue: Cue) -> str:
        text = "\n".join(cue.lines)
        if self._format == "srt":
            return f"{self._num_cues}\n{_span(cue, ',')}\n{text.translate(_INERT_IN_SRT)}\n\n"
        return f"{_span(cue, '.')}\n{html.escape(text, quote=False)}\n\n"


def to_srt(segments: Iterable[Segment]) -> str:
    """Returns the segments as the text of a SubRip file."""
    return _whole_file("srt", segments)


def to_vtt(segments: Iterable[Segment]) -> str:
    """Returns the segments as the text of a WebVTT file."""
    return _whole_file("vtt", segments)


def _whole_file(format: str, segments: Iterable[Segment]) -> str:
    parts: list[str] = []
    writer = CaptionWriter(format, parts.append)
    for segment in segments:
        writer.add(segment)
    writer.finish()
    return "".join(parts)


def _span(cue: Cue, decimal_mark: str) -> str:
    def timestamp(total_milliseconds: int) -> str:
        whole, milliseconds = divmod(total_milliseconds, 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{decimal_mark}{milliseconds:03}"

    return f"{timestamp(cue.start_milliseconds)} --> {timestamp(cue.end_milliseconds)}"
