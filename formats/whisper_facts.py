"""Reads `whisper.txt`: Whisper's languages, tensor names, bans and alignment heads."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from unity_ggml.formats.byte_spelling import spell

Heads = tuple[tuple[int, int], ...]


class Shape(NamedTuple):
    """What tells the published models apart. A fine-tune has that of its base."""

    is_multilingual: bool
    num_mel_bins: int
    decoder_layers: int
    decoder_heads: int


class Published(NamedTuple):
    name: str
    shape: Shape
    alignment_heads: Heads


_LINES = Path(__file__).with_name("whisper.txt").read_text(encoding="utf-8").splitlines()


def _rows(kind: str) -> list[list[str]]:
    return [line.split()[1:] for line in _LINES if line.startswith(f"{kind} ")]


def _words(kind: str) -> list[str]:
    return [word for row in _rows(kind) for word in row]


def _published(name: str, languages: str, *numbers: str) -> Published:
    pairs = (pair.split(":") for pair in numbers[3:])
    heads = tuple((int(layer), int(head)) for layer, head in pairs)
    return Published(name, Shape(languages == "all", *map(int, numbers[:3])), heads)


LANGUAGES = tuple(_words("languages"))
PUBLISHED = tuple(_published(*row) for row in _rows("heads"))
OPENAI_NAMES = tuple((ours, theirs) for ours, theirs in _rows("name"))


def openai_name(name: str) -> str:
    """Returns what OpenAI's checkpoints and whisper.cpp's files call one of our tensors."""
    for ours, theirs in OPENAI_NAMES:
        name = name.replace(ours, theirs)
    return name


def alignment_heads(shape: Shape, name: str = "") -> Heads:
    """Returns those of the published model of this shape, if there is one."""
    fitting = [each for each in PUBLISHED if each.shape == shape]
    named = [each for each in fitting if each.name in name]
    return next((each.alignment_heads for each in (*named, *fitting)), ())


def symbol_tokens(ids: Mapping[str, int]) -> set[int]:
    """Returns the tokens of the symbols that nobody says. `ids` has each piece's id."""

    def spellings(kind: str, *spaces: str) -> list[str]:
        return [spell(f"{space}{word}".encode()) for word in _words(kind) for space in spaces]

    pieces = spellings("bans", "", " ") + spellings("bans_after_space", " ")
    for piece in spellings("bans_start", "", " "):
        starts = (piece[:size] for size in range(len(piece), 0, -1))
        pieces.append(next((start for start in starts if start in ids), piece))
    return {ids[piece] for piece in pieces if piece in ids}
