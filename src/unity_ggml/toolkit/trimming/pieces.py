"""What each token of a vocabulary is, and which others it cannot do without."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import regex
import sentencepiece
from numpy.typing import NDArray

from unity_ggml.formats import Vocabulary
from unity_ggml.formats.pipeline import unpack_steps
from unity_ggml.formats.sentencepiece_model import has_placeholders, parse_model
from unity_ggml.formats.trimming import first_piece_id
from unity_ggml.formats.vocabulary import TokenType

Mask = NDArray[np.bool_]
Counts = NDArray[np.float64]
Ids = NDArray[np.intp]

# Spare rows, as we and llama.cpp name them.
_SPARE_ROW = r"<unused_\d+>|\[PAD\d+\]"
# A byte, a sentinel or a task's tag, which some vocabularies have as ordinary pieces.
_TAG = r"▁?<[\w-]{2,}>"
_TEXTS_IN_A_CALL = 32


class Pieces(ABC):
    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        self._vocabulary, self.size = vocabulary, len(vocabulary.pieces)
        self.texts = texts
        """What each token spells, with `▁` for a space."""
        self._masks: dict[str, Mask] = {}
        self.is_text = self._is_ordinary()
        """For each token, whether it is a part of words, and not a control or an added token."""
        self.is_control: Mask = np.zeros(self.size, bool)
        for step in unpack_steps(vocabulary.pipeline):
            digits, *flags = step.argument.split(" ")
            if step.name == "added" and digits.isdecimal() and int(digits) < self.size:
                self.is_text[int(digits)] = False
                self.is_control[int(digits)] = "control" in flags
        self.is_spare = self.matching(_SPARE_ROW) & ~self.is_text

    @abstractmethod
    def _is_ordinary(self) -> Mask:
        """Returns a mask of the pieces that the tokenizer may cut a word into."""

    @abstractmethod
    def tokens_of(self, texts: list[str]) -> Ids:
        """Returns the tokens of all the texts, each of which is taken to follow a space."""

    @abstractmethod
    def likeliest_first(self, among: Mask) -> Ids:
        """Returns the ids in `among`, roughly by frequency."""

    @abstractmethod
    def _merge_rank(self, left: str, right: str) -> float | None:
        """Returns how late BPE joins two pieces, or None if it never does."""

    def fallbacks(self) -> Mask:
        """Returns a mask of the text pieces without which some text could not be read."""
        return np.zeros(self.size, bool)

    def num_unknown(self, counts: Counts) -> int:
        """Returns how many of the counted tokens stand for text that the tokenizer lacks."""
        return 0

    def matching(self, pattern: str) -> Mask:
        """Returns a mask of the pieces that `pattern` matches in full."""
        if pattern not in self._masks:
            matches = map(regex.compile(pattern).fullmatch, self.texts)
            self._masks[pattern] = np.fromiter(map(bool, matches), bool, self.size)
        return self._masks[pattern].copy()

    def written_in(self, scripts: Collection[str], repeats: str = "+") -> Mask:
        """Returns a mask of the text pieces whose characters are of these scripts, or of all.

        With `repeats=""`, only single characters match.
        """
        classes = "".join(rf"\p{{Script={name}}}" for name in (*scripts, "Common", "Inherited"))
        return self.is_text & self.matching(f"[{classes}]{repeats}")

    def spelled_with(self, tokens: Iterable[int]) -> Mask:
        """Returns a mask of the text pieces whose characters are all among these tokens."""
        characters = {self.texts[token] for token in tokens if len(self.texts[token]) == 1}
        is_spelled: Mask = np.fromiter(map(characters.issuperset, self.texts), bool, self.size)
        return self.is_text & is_spelled

    def count(self, texts: list[str]) -> Counts:
        """Returns how often each token occurs in the texts."""
        return np.bincount(self.tokens_of(texts), minlength=self.size).astype(float)

    def in_any_case(self, words: list[str]) -> Ids:
        """Returns the pieces that are one of the words, such as `▁YouTube` for `youtube`."""
        found = filter(None, map(self._by_folded_text.get, words))
        return np.fromiter(chain.from_iterable(found), np.intp)

    @cached_property
    def _by_folded_text(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for token in self._ids.values():
            found.setdefault(self.texts[token].removeprefix("▁").casefold(), []).append(token)
        return found

    def with_parts(self, token: int) -> set[int]:
        """Returns the token, its characters and, in BPE, the pieces that it is merged from."""
        if not self.is_text[token]:
            return {token}
        piece = self._vocabulary.pieces[token]
        parts = {*piece, *self._merged_on_the_way_to(piece)}
        return {token, *(self._ids[part] for part in parts if part in self._ids)}

    def _merged_on_the_way_to(self, piece: str) -> Iterable[str]:
        """Yields the result of each merge by which BPE builds `piece`.

        No merge crosses the edge of a token, so these are the same in every word.
        """
        symbols = list(piece)
        while True:
            ranked = []
            for place, (left, right) in enumerate(pairwise(symbols)):
                rank = self._merge_rank(left, right)
                if rank is not None:
                    ranked.append((rank, place))
            if not ranked:
                return
            _, place = min(ranked)
            symbols[place : place + 2] = [symbols[place] + symbols[place + 1]]
            yield symbols[place]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {self._vocabulary.pieces[i]: i for i in np.flatnonzero(self.is_text).tolist()}

    @cached_property
    def _ranks_of_merges(self) -> dict[str, int]:
        lines = self._vocabulary.merges.decode().split("\n")
        return {pair: rank for rank, pair in enumerate(lines)}


def joined(texts: list[str]) -> Iterator[str]:
    """Yields a few texts as one. BPE slows down on a long text, and each call has its own cost."""
    for start in range(0, len(texts), _TEXTS_IN_A_CALL):
        yield " ".join(texts[start : start + _TEXTS_IN_A_CALL])


class SentencePieces(Pieces):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._model = parse_model(vocabulary.sentencepiece)
        self._has_placeholders = has_placeholders(vocabulary.sentencepiece)
        self._first_id = first_piece_id(vocabulary, self._model)
        self._unknown = vocabulary.pieces.index("<unk>")
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.sentencepiece)
        super().__init__(vocabulary, vocabulary.pieces)

    def _is_ordinary(self) -> Mask:
        is_normal = [each.type == TokenType.NORMAL for each in self._model.pieces]
        padded: Mask = np.array([False] * self._first_id + is_normal + [False] * self.size)
        return padded[: self.size] & ~self.matching(_TAG)

    def num_unknown(self, counts: Counts) -> int:
        return int(counts[self._unknown])

    def tokens_of(self, texts: list[str]) -> Ids:
        ids = np.fromiter(chain.from_iterable(map(self._encode, joined(texts))), np.intp)
        ids += self._first_id
        return ids[ids < self.size]

    def _encode(self, text: str) -> list[int]:
        """Returns SentencePiece's ids. What it does not know may be a word that M2M-100 has."""
        ids: list[int] = self._processor.encode(text)
        unknown = self._unknown - self._first_id
        if not self._has_placeholders or unknown not in ids:
            return ids
        pairs = zip(ids, self._processor.encode(text, out_type=str), strict=True)
        return [
            self._ids.get(piece, self._unknown) - self._first_id if each == unknown else each
            for each, piece in pairs
        ]

    def likeliest_first(self, among: Mask) -> Ids:
        ids = np.flatnonzero(among)
        scores = [self._model.pieces[index - self._first_id].score for index in ids.tolist()]
        return ids[np.argsort(np.negative(scores), kind="stable")]

    def _merge_rank(self, left: str, right: str) -> float | None:
        if self._model.trainer_spec.model_type != self._model.trainer_spec.BPE:
            return None
        if self._vocabulary.merges:
            return self._ranks_of_merges.get(f"{left} {right}")
        return self._ranks_of_pieces.get(left + right)

    @cached_property
    def _ranks_of_pieces(self) -> dict[str, float]:
        return {p.piece: -p.score for p in self._model.pieces if p.type == TokenType.NORMAL}
