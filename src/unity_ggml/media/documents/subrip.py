"""SubRip (SRT)."""

from __future__ import annotations

import re

from pysubs2.formats.subrip import SubripFormat

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.cues import Cue, translate_cues
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.pieces import ADDRESS, Kind, Piece, text_pattern, text_pieces
from unity_ggml.media.documents.prose import Lines

_TIMING = re.compile(r"^[ \t]*-?\d+:[\d:,. \t]+-+ ?>.*", re.MULTILINE)
_NUMBER = re.compile(r"[\s\ufeff#]*\d+[\s.:)]*")
# A tag has a name, and then attributes or a voice. Words between `x<y` and `x>y` have neither.
_ANGLE_TAG = r"<v [^<>\n]*>|< *(?:/ *)?[a-zA-Z][\w.-]*(?: +[\w-]+ *=[^<>\n]*| *(?:/ *)?)>"
_TAG = re.compile(rf"({_ANGLE_TAG}|\{{(?:\\|[a-zA-Z]:)[^{{}}\n]*\}})")
_TAG_NAME = re.compile(r"< *(/?) *([a-zA-Z]+)")
_TEXT = text_pattern(ADDRESS + r"|\{[^{}\n]*\}|\\[Nnh]")
# SubRip has no escapes. A word joiner keeps players from reading text as a tag or a timing.
_MARKUP = re.compile(r"<(?= *[/a-zA-Z])|\{|\\(?=[Nnh]|$)|-(?= ?>)")


def _escape(text: str) -> str:
    return _MARKUP.sub("\\g<0>\u2060", text)


def _pieces(source: str) -> list[Piece]:
    pieces = []
    for index, part in enumerate(_TAG.split(source)):
        if index % 2 == 0:
            pieces += text_pieces(part, _TEXT, str)
        elif tag := _TAG_NAME.match(part):
            name = tag[2].lower()
            if name == "br":
                pieces.append(Piece(Kind.WRAP, part, name))
            else:
                pieces.append(Piece(Kind.CLOSE if tag[1] else Kind.OPEN, part, name))
        else:
            pieces.append(Piece(Kind.MARK, part))
    return pieces


def _without_next_number(text: str) -> str:
    """Returns the text between two timings, less the line that names the second cue."""
    before, _, last = text.rstrip().rpartition("\n")
    follows_blank_line = "\n" in before and not before.rpartition("\n")[2].strip()
    is_next_to_timing = text[len(text.rstrip()) :].count("\n") == 1
    if _NUMBER.fullmatch(last):
        return before if follows_blank_line or is_next_to_timing else text
    return before if follows_blank_line and is_next_to_timing else text


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that translate a SubRip file."""
    timings = list(_TIMING.finditer(text))
    if not timings and text.strip():
        raise UnityError(
            "no line is a timing like `00:00:01,000 --> 00:00:02,500`; is this SubRip?"
        )
    lines = Lines(text)
    cues = []
    for timing, following in zip(timings, [*timings[1:], None], strict=False):
        source = text[timing.end() : following.start() if following else None]
        if following:
            source = _without_next_number(source)
        start = timing.end() + len(source) - len(source.lstrip())
        source = source.strip()
        times = list(map(SubripFormat.timestamp_to_ms, SubripFormat.TIMESTAMP.findall(timing[0])))
        times_ms = (times[0], times[1]) if len(times) == 2 else None
        cues.append(
            Cue(start, start + len(source), lines.number_at(start), times_ms, _pieces(source))
        )
    return translate_cues(cues, task, _escape)
