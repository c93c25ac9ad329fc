"""WebVTT."""

from __future__ import annotations

import re

from pysubs2.formats.webvtt import WebVTTFormat

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.cues import Cue, translate_cues
from unity_ggml.media.documents.languages import are_different, language_tag
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.pieces import (
    ADDRESS,
    Kind,
    Piece,
    partners,
    text_pattern,
    text_pieces,
    unescape_html,
)
from unity_ggml.media.documents.prose import Lines

# The text runs to an empty line or the next timing. Notes, styles and regions cannot have an arrow.
_CUE = re.compile(
    r"^(?P<timing>[ \t]*\d[\d:., \t]*-->.*)(?P<text>(?:\n(?!.*-->).+)*)", re.MULTILINE
)
_LANGUAGE = re.compile(r"WEBVTT.*\n(?:[\w-]+:.*\n)*?Language: *([\w-]+)")
_ID_AFTER_BLANKS = re.compile(r"\n[ \t]+\n.*\Z")
_TAG = re.compile(r"(<rt\b[^<>]*>[^<]*(?:</rt>)?|<[^<>\s][^<>]*>)")
_TAG_NAME = re.compile(r"<(/?)(?!rt\b)([a-zA-Z]+)")
_TEXT = text_pattern(ADDRESS)
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\xa0": "&nbsp;"})


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _pieces(source: str) -> list[Piece]:
    pieces = []
    for index, part in enumerate(_TAG.split(source)):
        if index % 2 == 0:
            pieces += text_pieces(part, _TEXT, unescape_html)
        elif tag := _TAG_NAME.match(part):
            pieces.append(Piece(Kind.CLOSE if tag[1] else Kind.OPEN, part, tag[2]))
        else:
            pieces.append(Piece(Kind.MARK, part))
    return _with_karaoke_marks(pieces)


def _with_karaoke_marks(pieces: list[Piece]) -> list[Piece]:
    """Returns the pieces with each pair of `<c>` that has no class as MARKs.

    Automatic captions put one around each timed word, and it has no look to carry over.
    """
    for opening, closing in partners(pieces).items():
        if pieces[opening].text == "<c>":
            for index in opening, closing:
                pieces[index] = Piece(Kind.MARK, pieces[index].text)
    return pieces


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that translate a WebVTT file."""
    if text.strip() and not text.lstrip().startswith("WEBVTT"):
        raise UnityError("line 1: a WebVTT file starts with `WEBVTT`")
    lines = Lines(text)
    cues = []
    for match in _CUE.finditer(text):
        source = match["text"]
        # A line of spaces looks empty, so people leave one between cues.
        if _CUE.match(text, match.end() + 1):
            source = _ID_AFTER_BLANKS.sub("", source)
        start = match.start("text") + len(source) - len(source.lstrip())
        source = source.strip()
        stamps = WebVTTFormat.TIMESTAMP.findall(match["timing"])
        # pysubs2 matches hours that have no digits, and then fails on them.
        times = [WebVTTFormat.timestamp_to_ms(stamp) for stamp in stamps if stamp[0] != ":"]
        times_ms = (times[0], times[1]) if len(times) == 2 else None
        cues.append(
            Cue(start, start + len(source), lines.number_at(start), times_ms, _pieces(source))
        )
    return _relabelled(text, task) + translate_cues(cues, task, _escape)


def _relabelled(text: str, task: Task) -> list[Edit]:
    """Returns the edit for the header's `Language`, which YouTube's captions have."""
    match, target = _LANGUAGE.match(text), language_tag(task.tgt_lang)
    if match and target and are_different(match[1], target):
        return [Edit(*match.span(1), target)]
    return []
