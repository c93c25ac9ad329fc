"""Embeds texts and recordings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.corpus.embedding_files import Row, write_npy, write_parquet
from unity_ggml.jobs.inputs import Input
from unity_ggml.jobs.items import Done, Flag, Item, Items, Result, argument_items, reading_flags
from unity_ggml.jobs.worker import Worker
from unity_ggml.media.sound import Loss
from unity_ggml.native_loader import NativeError


class Embedding(Worker):
    def run_texts(self, items: Sequence[Item]) -> list[Result]:
        texts = [item.source or "" for item in items]
        return [
            Result(error=str(each))
            if isinstance(each, NativeError)
            else Result(
                (), reading_flags(each.is_truncated, each.has_unknown), None, each.values.tobytes()
            )
            for each in self.model.embed_each(texts, **self.settings.options)
        ]

    def run_file(self, path: str, item: Item) -> Result:
        warnings: list[str] = []
        vectors = self.model.embed_audio(path, warn=warnings.append, **self.settings.options)
        flags = [Flag(warning) for warning in warnings if not isinstance(warning, Loss)]
        loss = "; ".join(warning for warning in warnings if isinstance(warning, Loss))
        return Result((), flags, loss or None, vectors.tobytes())


@dataclass(frozen=True)
class Embeddings:
    """The part that has a row for each text, line or recording."""

    texts: Sequence[str]
    sources: Sequence[Input]
    outputs: Sequence[Path]
    dim: int
    is_pooled: bool

    @property
    def _is_npy(self) -> bool:
        return self.outputs[0].suffix.lower() == ".npy"

    def items(self) -> Items:
        # A vector's rounding depends on its batch, so a pause in a pipe must not end one.
        of_files = (chain(filter(None, each.items()), [None]) for each in self.sources)
        count = 0
        for item in chain(argument_items(self.texts), chain.from_iterable(of_files)):
            count += item is not None
            if count > 1 and self._is_npy and not self.is_pooled:
                raise UnityError(
                    "a .npy file holds the frames of one input; write several to a .parquet file"
                )
            yield item

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        rows = (self._row(item, result) for item, result in done)
        with paths[0].open("wb") as file:
            if self._is_npy:
                write_npy(file, rows, self.dim)
            else:
                write_parquet(file, rows, self.dim, self.is_pooled)

    def _row(self, item: Item, result: Result) -> Row:
        name = item.source or "" if item.kind == "text" else item.name
        if result.is_lost:
            return Row(name, None, result.error)
        values = np.frombuffer(result.vectors, np.float32)
        return Row(name, values if self.is_pooled else values.reshape(-1, self.dim), None)
