"""The tokens of a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unity_ggml.formats.tensor import Floats

_LANGUAGE_TOKEN = re.compile(r"__([a-z].+)__")
_LANGUAGE_TAG = re.compile(r"<2(?!zxx)([a-z]{2,3}([_-].*)?)>")  # `zxx` is the code for no language.
_BLOBS = ("sentencepiece", "merges", "pipeline")


class TokenType(IntEnum):
    """llama.cpp's and SentencePiece's numbers."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    ADDED = 4
    """Found in text before that is split into words."""
    PADDING = 5
    BYTE = 6


class TaskPrefix(NamedTuple):
    """What goes before a text, to have T5 translate it."""

    source: str
    """Empty if it serves any language."""
    target: str
    text: str


def pack_task_prefixes(prefixes: Iterable[TaskPrefix]) -> str:
    return "\n".join("\t".join(prefix) for prefix in prefixes)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    pieces: tuple[str, ...]
    """The text of each token, by id, with `▁` for a space. It may stand for any bytes."""
    scores: Floats
    sentencepiece: bytes = b""
    """The serialized SentencePiece model. Meta's own files have none."""
    default_language: str = ""
    source_language_token: bool = True
    """Whether a source sentence starts with its language's token."""
    merges: bytes = b""
    """For BPE, one pair of pieces to a line, in order of priority. NUL is a piece's line break."""
    source_start: str = ""
    """A piece that starts every source. `target_start` follows the EOS that starts a target."""
    target_start: str = ""
    sentence_level: bool = True
    """Whether the model takes one sentence at a time, and not a whole document."""
    source_language_last: bool = False
    """Whether the language's token follows the EOS, as in transformers' first NLLB tokenizer."""
    token_types: bytes = b""
    """For a language model, a `TokenType` for each piece."""
    end_token: str = ""
    """For a language model, the piece that ends a text."""
    end_of_turn: str = ""
    """A second such piece, as chat models have."""
    pipeline: bytes = b""
    """The normalizers and added tokens of a `tokenizer.json`, as `pack_steps` packs them."""
    origin: Path | None = None
    """The file that it was read from, if that is a source's tokenizer. It is not stored."""
    decoder_start: str = ""
    """For a model that takes prompts, the piece that starts a target in place of the EOS."""
    task_prefixes: str = ""
    """The tasks, as `pack_task_prefixes` packs them. MADLAD's tags, like `<2de>`, are not here."""
    trimming: str = ""
    """If it is a part of a larger vocabulary, the JSON of how that part was chosen."""
    trimmed_to: str = ""
    """The languages that trimming was to keep, with spaces between them. Empty for all."""

    @property
    def takes_prompts(self) -> bool:
        """Whether the model is told its task in the source's own text, as T5 is."""
        return bool(self.decoder_start)

    @property
    def is_for_language_model(self) -> bool:
        """Whether texts are continued, and so get no language token and no EOS."""
        return bool(self.token_types)

    @property
    def lacks_merges(self) -> bool:
        """Whether it should have merges and does not, as when it comes from a legacy file."""
        return self.is_for_language_model and not self.merges

    @property
    def settings(self) -> dict[str, str | bool]:
        """The fields that are text or booleans, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, str | bool)}

    @property
    def blobs(self) -> dict[str, bytes]:
        """The fields that a file stores as bytes, by name, without the empty ones."""
        return {name: data for name in _BLOBS if (data := getattr(self, name))}

    def updated(self, stored: Mapping[str, Any]) -> Vocabulary:
        """Returns a copy with those settings and blobs from `stored` that have the right type."""
        types = {name: type(getattr(self, name)) for name in (*self.settings, *_BLOBS)}
        return replace(self, **{k: v for k, v in stored.items() if type(v) is types.get(k)})

    @staticmethod
    def rank_scores(size: int) -> Floats:
        """Returns minus each token's id, which is what Meta's converter writes as its score."""
        return np.arange(0, -size, -1).astype(np.float32)

    @property
    def listed_tasks(self) -> list[TaskPrefix]:
        lines = (line.split("\t") for line in self.task_prefixes.split("\n"))
        return [TaskPrefix(*line) for line in lines if len(line) == len(TaskPrefix._fields)]

    @cached_property
    def language_tokens(self) -> dict[str, int]:
        """The id of each language that has a token or a tag."""
        pattern = _LANGUAGE_TAG if self.takes_prompts else _LANGUAGE_TOKEN
        matches = enumerate(map(pattern.fullmatch, self.pieces))
        return {found[1]: index for index, found in matches if found}

    @property
    def tasks(self) -> list[TaskPrefix]:
        if not self.takes_prompts:
            return []
        tags = (TaskPrefix("", code, self.pieces[i]) for code, i in self.language_tokens.items())
        return [*self.listed_tasks, *tags]

    @property
    def languages(self) -> list[str]:
        listed = (code for task in self.listed_tasks for code in (task.source, task.target) if code)
        return list(dict.fromkeys([*listed, *self.language_tokens]))

    @property
    def target_languages(self) -> list[str]:
        listed = (task.target for task in self.listed_tasks)
        return list(dict.fromkeys([*listed, *self.language_tokens]))

    @property
    def has_target_language_token(self) -> bool:
        """Whether each target has its language's token after the one that starts it."""
        return not self.takes_prompts and bool(self.language_tokens)
