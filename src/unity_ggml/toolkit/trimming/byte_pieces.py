"""The tokens of a byte-level BPE, some of which are parts of characters."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex

from unity_ggml.formats import GGUF, Model, Tensor, Vocabulary
from unity_ggml.formats.architectures import layers
from unity_ggml.formats.byte_spelling import unspell
from unity_ggml.formats.layer import GROUP
from unity_ggml.native_loader import NativeModel
from unity_ggml.toolkit.trimming.pieces import Counts, Ids, Mask, Pieces, joined

# A part of a character is written as this letter, which belongs to no one script.
_PART = "\N{MODIFIER LETTER PRIME}"
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_EDGES = re.compile(
    rb"([\x80-\xbf]*).*?([\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{,2}|)",
    re.DOTALL,
)
_NUM_CODE_POINTS = 0x40000  # The later planes have no script.


class _Edges(NamedTuple):
    """The bytes of a token that finish an earlier character, and those that start a later one."""

    finishing: bytes
    starting: bytes


class BytePieces(Pieces):
    def __init__(self, vocabulary: Vocabulary, tokenizer: NativeModel) -> None:
        self._tokenizer = tokenizer
        self._edges: dict[int, _Edges] = {}
        texts = []
        for token, data in enumerate(map(unspell, vocabulary.pieces)):
            text, num_parts = _STRAY_BYTES.subn(_PART, data.decode(errors="surrogateescape"))
            texts.append(text.replace(" ", "▁"))
            if num_parts and (edges := _EDGES.fullmatch(data)):
                self._edges[token] = _Edges(*edges.groups())
        super().__init__(vocabulary, texts)

    @staticmethod
    @contextmanager
    def open(vocabulary: Vocabulary) -> Iterator[BytePieces]:
        """Yields the pieces. The runtime tokenizes for them, from a temporary file."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tokenizer.gguf")
            GGUF.write(_smallest_model(vocabulary), path, 1, None)
            with NativeModel(path, 1) as tokenizer:
                yield BytePieces(vocabulary, tokenizer)

    def _is_ordinary(self) -> Mask:
        merged = {pair.replace(" ", "") for pair in self._ranks_of_merges}
        pieces = self._vocabulary.pieces
        return np.array([len(piece) == 1 or piece in merged for piece in pieces])

    def fallbacks(self) -> Mask:
        return np.array([len(piece) == 1 for piece in self._vocabulary.pieces])

    def written_in(self, scripts: Collection[str], repeats: str = "+") -> Mask:
        """A part of a character counts as one, if some character of these scripts has that part."""
        is_written = super().written_in(scripts, repeats)
        own = [_parts_of(script) for script in (*scripts, "Common", "Inherited")]
        for token, edges in self._edges.items():
            is_written[token] &= all(any(part in each for each in own) for part in edges if part)
        return is_written

    def count(self, texts: list[str]) -> Counts:
        """A word has other tokens at the start of a text than after a space, and needs both."""
        starts = [word for text in texts for word in text.split(maxsplit=1)[:1]]
        at_starts = np.bincount(self._encode("\n".join(starts)), minlength=self.size)
        counts: Counts = np.maximum(super().count(texts), at_starts * ~self.matching("\n"))
        return counts

    def tokens_of(self, texts: list[str]) -> Ids:
        tokens = (self._encode(f" {text}") for text in joined(texts))
        return np.fromiter(chain.from_iterable(tokens), np.intp)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.tokenize(text.replace("\0", " "))

    def likeliest_first(self, among: Mask) -> Ids:
        """BPE learns the commonest pair first, and gives each new token the next id."""
        return np.flatnonzero(among)

    def _merge_rank(self, left: str, right: str) -> float | None:
        return self._ranks_of_merges.get(f"{left} {right}")


def _smallest_model(vocabulary: Vocabulary) -> Model:
    """A file cannot hold a vocabulary alone, so this has one weight."""
    root = layers.module(GROUP, {}, unused=layers.linear(1, 1, bias=False))
    tensors = {"unused.weight": Tensor.from_array(np.zeros((1, 1), np.float32))}
    return Model("tokenizer", {}, root, tensors, vocabulary=vocabulary)


@cache
def _parts_of(script: str) -> set[bytes]:
    """Returns each run of bytes that is a part, and not the whole, of a character of the script."""
    every_character = "".join(map(chr, range(_NUM_CODE_POINTS)))
    parts = set()
    for data in map(str.encode, regex.findall(rf"\p{{Script={script}}}", every_character)):
        for cut in range(1, len(data)):
            parts.update([data[:cut], data[cut:], data[1:cut]])
    return parts
