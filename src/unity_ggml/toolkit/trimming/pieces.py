"""What each token of a SentencePiece vocabulary is, and which others it cannot do without."""

from __future__ import annotations

from collections.abc import Collection, Iterable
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


class Pieces:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self.size = vocabulary, len(vocabulary.pieces)
        self.texts = vocabulary.pieces
        self._masks: dict[str, Mask] = {}
        self._model = parse_model(vocabulary.sentencepiece)
        self._has_placeholders = has_placeholders(vocabulary.sentencepiece)
        self._first_id = first_piece_id(vocabulary, self._model)
        self.unknown = vocabulary.pieces.index("<unk>")
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.sentencepiece)

        is_normal = [each.type == TokenType.NORMAL for each in self._model.pieces]
        padded: Mask = np.array([False] * self._first_id + is_normal + [False] * self.size)
        self.is_text: Mask = padded[: self.size] & ~self.matching(_TAG)
        """For each token, whether it is a part of words, and not a control or an added token."""
        for step in unpack_steps(vocabulary.pipeline):
            digits = step.argument.partition(" ")[0]
            if step.name == "added" and digits.isdecimal() and int(digits) < self.size:
                self.is_text[int(digits)] = False
        self.is_spare = self.matching(_SPARE_ROW) & ~self.is_text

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
        pieces = self._vocabulary.pieces
        characters = {pieces[token] for token in tokens if len(pieces[token]) == 1}
        is_spelled: Mask = np.fromiter(map(characters.issuperset, pieces), bool, self.size)
        return self.is_text & is_spelled

    def count(self, texts: list[str]) -> Counts:
        """Returns how often each token occurs in the texts."""
        return np.bincount(self.tokens_of(texts), minlength=self.size).astype(float)

    def tokens_of(self, texts: list[str]) -> Ids:
        # BPE slows down on a long text, and each call has a cost of its own.
        starts = range(0, len(texts), _TEXTS_IN_A_CALL)
        joined = (" ".join(texts[start : start + _TEXTS_IN_A_CALL]) for start in starts)
        ids = np.fromiter(chain.from_iterable(map(self._encode, joined)), np.intp)
        ids += self._first_id
        return ids[ids < self.size]

    def _encode(self, text: str) -> list[int]:
        """Returns SentencePiece's ids. What it does not know may be a word that M2M-100 has."""
        ids: list[int] = self._processor.encode(text)
        unknown = self.unknown - self._first_id
        if not self._has_placeholders or unknown not in ids:
            return ids
        pairs = zip(ids, self._processor.encode(text, out_type=str), strict=True)
        return [
            self._ids.get(piece, self.unknown) - self._first_id if each == unknown else each
            for each, piece in pairs
        ]

    def in_any_case(self, words: list[str]) -> Ids:
        """Returns the pieces that are one of the words, such as `▁YouTube` for `youtube`."""
        found = filter(None, map(self._by_folded_text.get, words))
        return np.fromiter(chain.from_iterable(found), np.intp)

    @cached_property
    def _by_folded_text(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for piece, token in self._ids.items():
            found.setdefault(piece.removeprefix("▁").casefold(), []).append(token)
        return found

    def likeliest_first(self, among: Mask) -> Ids:
        """Returns the ids in `among` by their SentencePiece scores, so roughly by frequency."""
        ids = np.flatnonzero(among)
        scores = [self._model.pieces[index - self._first_id].score for index in ids.tolist()]
        return ids[np.argsort(np.negative(scores), kind="stable")]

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
        if self._model.trainer_spec.model_type != self._model.trainer_spec.BPE:
            return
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

    def _merge_rank(self, left: str, right: str) -> float | None:
        return self._ranks.get(f"{left} {right}" if self._vocabulary.merges else left + right)

    @cached_property
    def _ranks(self) -> dict[str, float]:
        if merges := self._vocabulary.merges:
            return {pair: rank for rank, pair in enumerate(merges.decode().split("\n"))}
        return {p.piece: -p.score for p in self._model.pieces if p.type == TokenType.NORMAL}

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {self._vocabulary.pieces[i]: i for i in np.flatnonzero(self.is_text).tolist()}
