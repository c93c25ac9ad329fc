"""SubStation Alpha (SSA and ASS)."""

from __future__ import annotations

import re
from dataclasses import replace

from pysubs2.formats.substation import EVENT_FIELDS
from pysubs2.time import TIMESTAMP, TIMESTAMP_SHORT, timestamp_to_ms

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.cues import Cue, translate_cues
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.pieces import ADDRESS, Kind, Piece, text_pattern, text_pieces
from unity_ggml.media.documents.prose import Lines

_LINE = re.compile(r"^[ \t]*(Format|Dialogue):(.*)", re.MULTILINE)
_SECTION = re.compile(r"^[ \t]*\[(?:Script Info|Events)\]", re.MULTILINE | re.IGNORECASE)
_TAG = re.compile(r"(\{[^{}]*\}|(?<! ) *(?:\\[Nn] *)+)")
_DRAWING_SCALE = re.compile(r"\\p(\d+)")
_LOOK = re.compile(r"\\([ibus](?![a-z])|[1-4]?c(?!lip)|fn|fs(?![a-z]))[^\\}]*")
_TEXT = text_pattern(ADDRESS)
# Players agree on no escapes, so braces become their wide forms, and a word joiner disarms `\`.
_ESCAPES = str.maketrans({"{": "｛", "}": "｝", "\\": "\\\u2060", "\xa0": "\\h"})


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _unescape(text: str) -> str:
    return text.replace("\\h", "\xa0")


def _pieces(source: str) -> list[Piece]:
    pieces = []
    is_drawing = False
    for index, part in enumerate(_TAG.split(source)):
        is_tag = index % 2 == 1
        if is_tag and part.startswith("{"):
            if scales := _DRAWING_SCALE.findall(part):
                is_drawing = bool(scales[-1].strip("0"))
            pieces.append(Piece(Kind.MARK, part))
        elif is_drawing:
            pieces[-1] = replace(pieces[-1], text=pieces[-1].text + part)
        elif is_tag:
            pieces.append(Piece(Kind.WRAP, part))
        else:
            pieces += text_pieces(part, _TEXT, _unescape)
    return _with_pairs(pieces)


def _with_pairs(pieces: list[Piece]) -> list[Piece]:
    """Returns the pieces with each change of look, such as italics, paired with its undoing."""
    unclosed: dict[str, int] = {}
    for index, piece in enumerate(pieces):
        if piece.kind is not Kind.MARK:
            continue
        if piece.text == "{\\r}" and len(unclosed) == 1:
            [name] = unclosed
        elif _LOOK.sub("", piece.text) == "{}":
            name = " ".join(sorted(_LOOK.findall(piece.text)))
        else:
            continue
        if name in unclosed:
            opening = unclosed.pop(name)
            pieces[opening] = Piece(Kind.OPEN, pieces[opening].text, name)
            pieces[index] = Piece(Kind.CLOSE, piece.text, name)
        else:
            unclosed[name] = index
    return pieces


def _milliseconds(time: str) -> int | None:
    match = TIMESTAMP.match(time.strip()) or TIMESTAMP_SHORT.match(time.strip())
    return timestamp_to_ms(match.groups()) if match else None


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that translate a SubStation file."""
    if text.strip() and not _SECTION.search(text):
        raise UnityError("there is no `[Script Info]` or `[Events]` section; is this SubStation?")
    lines = Lines(text)
    names = EVENT_FIELDS["ass"]
    cues = []
    for match in _LINE.finditer(text):
        if match[1] == "Format":
            listed = [name.strip().lower() for name in match[2].split(",")]
            if listed[-1] == "text":
                names = listed
            continue
        line = lines.number_at(match.start())
        values = match[2].split(",", len(names) - 1)
        if len(values) < len(names):
            task.warn(line, f"{len(values)} fields where {len(names)} belong; it was left as it is")
            continue
        event = dict(zip(names, values, strict=True))
        begins, ends = _milliseconds(event.get("start", "")), _milliseconds(event.get("end", ""))
        times_ms = None if begins is None or ends is None else (begins, ends)
        style = ",".join(event.get(name, "") for name in ("style", "name", "actor", "layer"))
        start = match.end() - len(event["text"])
        cues.append(Cue(start, match.end(), line, times_ms, _pieces(event["text"]), style))
    return translate_cues(cues, task, _escape)
