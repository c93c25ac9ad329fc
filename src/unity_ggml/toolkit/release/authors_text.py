"""Keeps what an author wrote in a model card, when the rest of it is written again.

A card ends in a comment with a fingerprint of each field and paragraph that was generated. So the
author's changes can be told from ours, whichever version wrote the card.
"""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.toolkit.release.card import CARD, model_card
from unity_ggml.toolkit.release.sums import SUMS, read_sums

log = logging.getLogger(__name__)

_COMMENT = "<!-- Edit this card freely. By these marks unity-ggml tells its text from yours: {} -->"
_MARKS = re.compile(_COMMENT.format("([0-9a-f ]*)") + "\n?")
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---(?:\n+|\Z)", re.DOTALL)
_NEXT_FIELD = re.compile(r"\n(?=[^\s-])")
_FENCE = re.compile(r"^(```|~~~)", re.MULTILINE)


class _Card(NamedTuple):
    fields: list[str]
    """Each with all of its lines of YAML."""
    paragraphs: list[str]

    @staticmethod
    def parse(text: str) -> _Card:
        front_matter = _FRONT_MATTER.match(text)
        fields = _NEXT_FIELD.split(front_matter[1]) if front_matter else []
        body = text[front_matter.end() if front_matter else 0 :].strip("\n")
        return _Card(fields, _paragraphs(body) if body else [])


def _paragraphs(body: str) -> list[str]:
    """A fenced block of code is one paragraph, whatever blank lines it has."""
    found: list[list[str]] = []
    is_in_fence = False
    for piece in body.split("\n\n"):
        if is_in_fence:
            found[-1].append(piece)
        else:
            found.append([piece])
        is_in_fence ^= len(_FENCE.findall(piece)) % 2 == 1
    return ["\n\n".join(pieces) for pieces in found]


def _marks(pieces: Sequence[str]) -> list[str]:
    encoded = (each.strip().encode(errors="replace") for each in pieces)
    return [hashlib.sha256(each).hexdigest()[:8] for each in encoded]


class _Edit(NamedTuple):
    """The author's paragraphs, in place of the generated ones from `start` to `stop`."""

    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class AuthorsText:
    fields: Sequence[str] = ()
    """Those that the author added or changed."""
    generated: Sequence[str] = ()
    """The marks of the paragraphs that the author started from."""
    edits: Sequence[_Edit] = ()

    @staticmethod
    def read(folder: Path, manifest: dict[str, Any]) -> AuthorsText:
        """Returns how the card in a release's folder differs from what was generated."""
        path = folder / CARD
        if not path.exists():
            return AuthorsText()
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise UnityError(f"{path} is not UTF-8, which the hub needs; save it as that") from None
        card = _Card.parse(_MARKS.sub("", text))
        found = _marks(card.paragraphs)
        if comment := _MARKS.search(text):
            field_marks, _, rest = comment[1].partition("  ")
            known_fields, generated = field_marks.split(), rest.split()
        elif (folder / SUMS).exists() and read_sums(folder).get(CARD) == sha256_of(path):
            return AuthorsText()  # The first releases had no marks.
        else:
            original = _Card.parse(model_card(manifest))
            known_fields = _marks(original.fields)
            generated = [mark for mark in _marks(original.paragraphs) if mark in found]
        edits = [
            _Edit(start, stop, "\n\n".join(card.paragraphs[first:last]).strip("\n"))
            for action, start, stop, first, last in _changes(generated, found)
            if action != "equal"
        ]
        pairs = zip(card.fields, _marks(card.fields), strict=True)
        return AuthorsText([f for f, mark in pairs if mark not in known_fields], generated, edits)


def _changes(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    return SequenceMatcher(None, old, new, autojunk=False).get_opcodes()


def with_authors_text(generated: str, authors: Sequence[AuthorsText]) -> str:
    """Returns the card with the changes that were made to earlier ones, and with its marks."""
    card = _Card.parse(generated)
    fields = {field.partition(":")[0]: field for field in card.fields}
    for author in authors:
        fields |= {field.partition(":")[0]: field for field in author.fields}
    front_matter = "\n".join(["---", *fields.values(), "---"])
    marks = "  ".join(" ".join(_marks(pieces)) for pieces in card)
    paragraphs = [front_matter, *_edited(card.paragraphs, authors), _COMMENT.format(marks)]
    return "\n\n".join(paragraphs) + "\n"


def _edited(paragraphs: Sequence[str], authors: Sequence[AuthorsText]) -> list[str]:
    """A paragraph that the author rewrote or removed comes back only if it says something new."""
    removed: set[int] = set()
    before: list[list[str]] = [[] for _ in range(len(paragraphs) + 1)]
    for author in authors:
        places, unchanged = _new_places(author.generated, _marks(paragraphs))
        earlier = [f"\n\n{text}\n\n" for texts in before for text in texts]
        for start, stop, text in author.edits:
            replaced = set(range(start, stop))
            removed |= {places[index] for index in replaced & unchanged}
            if text and not any(f"\n\n{text}\n\n" in each for each in earlier):
                before[places[start]].append(text)
            if replaced - unchanged:
                log.warning("%s: a paragraph that you changed has a new version; check it", CARD)
    kept = ["" if index in removed else each for index, each in enumerate(paragraphs)]
    pairs = zip(before, [*kept, ""], strict=True)
    return [each for added, paragraph in pairs for each in (*added, paragraph) if each]


def _new_places(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], set[int]]:
    """Returns where each old paragraph and the end are now, and which paragraphs are unchanged."""
    places: list[int] = []
    unchanged: set[int] = set()
    for action, start, stop, first, last in _changes(old, new):
        places += [min(first + offset, last) for offset in range(stop - start)]
        if action == "equal":
            unchanged.update(range(start, stop))
    return [*places, len(new)], unchanged
