"""Translates many texts, or a very wide row, when only the words and the warnings are wanted.

A `Translation` takes over a kilobyte for each sentence, with its tokens and scores. So the model
gets a bounded amount of text at a time, and those details are dropped at once.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from unity_ggml.base.batches import batched
from unity_ggml.native_loader import NativeError, NativeModel, Translation
from unity_ggml.native_loader.translation import Resolved

_MAX_TEXTS, _MAX_CHARACTERS, _MAX_CELLS = 256, 100_000, 2000
_CELLS = re.compile(rf"(?:.*?(?:\t| \| )){{1,{_MAX_CELLS}}}|.+", re.DOTALL)


class _Doubtful(str):
    """A translated text, with the `warnings` of its `Translation`."""

    __slots__ = ("warnings",)
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Translator:
    """Gives for each text its translation into every language, or else the first refusal."""

    model: NativeModel
    options: Mapping[str, Any]
    tgt_langs: Sequence[str] = ()
    """Without any, the target is that of `options`, or else the model's."""

    def resolve(self) -> list[Resolved]:
        """Returns what the options come to, for each language."""
        targets = [{"tgt_lang": each} for each in self.tgt_langs] or [{}]
        return [self.model.resolve_options("text", **{**self.options, **each}) for each in targets]

    def in_detail(self, texts: list[str]) -> list[Sequence[Translation] | NativeError]:
        if self.tgt_langs:
            found = self.model.translate_each_to(texts, self.tgt_langs, **self.options)
            by_language = [found[language] for language in self.tgt_langs]
        else:
            by_language = [self.model.translate_each(texts, **self.options)]
        return [
            next((each for each in row if isinstance(each, NativeError)), row)
            for row in zip(*by_language, strict=True)
        ]

    def briefly(self, texts: Iterable[str]) -> Iterator[Sequence[str] | NativeError]:
        """Yields plain texts. One that needs a look also has `warnings`."""
        for batch in batched(texts, _MAX_TEXTS, _MAX_CHARACTERS, _size_of):
            wide_row = batch.pop() if self._needs_cutting(batch[-1]) else None
            for row in self.in_detail(batch):
                yield row if isinstance(row, NativeError) else [_joined([each]) for each in row]
            if wide_row:
                yield self._in_parts(wide_row)

    def _needs_cutting(self, text: str) -> bool:
        """Returns whether a text has very many cells, each of which the model would take alone."""
        if _num_borders(text) <= _MAX_CELLS or text.isspace():
            return False
        if any(map(self.options.get, ["raw", "prefix", "speak", "truncate"])):
            return False
        return self.resolve()[0].tgt_lang is not None

    def _in_parts(self, text: str) -> list[str] | NativeError:
        rows: list[Iterable[str]] = []
        for part in _CELLS.findall(text):
            # The translation of a blank text would be empty.
            row = repeat(part) if part.isspace() else next(self.briefly([part]))
            if isinstance(row, NativeError):
                return row
            rows.append(row)
        return list(map(_joined, zip(*rows, strict=False)))


def _num_borders(text: str) -> int:
    return text.count("\t") + text.count(" | ")


def _size_of(text: str) -> int:
    """A cell is a sentence, so it counts as one of usual length, however short it is."""
    return len(text) + _num_borders(text) * (_MAX_CHARACTERS // _MAX_CELLS)


def _joined(parts: Sequence[str]) -> str:
    text = "".join(parts)
    warnings = [sys.intern(each) for part in parts for each in getattr(part, "warnings", ())]
    if not warnings:
        return text
    doubtful = _Doubtful(text)
    doubtful.warnings = tuple(dict.fromkeys(warnings))
    return doubtful
