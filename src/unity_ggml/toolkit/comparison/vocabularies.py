"""Lets a file read the base's examples, although either may have a trimmed vocabulary."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from unity_ggml.formats import Model
from unity_ggml.formats.tensor import Floats
from unity_ggml.toolkit.calibration.examples import TEXT, Example, Runner
from unity_ggml.toolkit.comparison.distances import divergence

_LOGITS_AT_ONCE = 1 << 23


def differ_by_trimming(first: Model, second: Model) -> bool:
    """Returns whether the vocabularies differ, and could both be parts of one vocabulary."""
    if not first.vocabulary or not second.vocabulary or have_same_tokens(first, second):
        return False
    if first.vocabulary.trimming and second.vocabulary.trimming:
        return True
    part, whole = (first, second) if first.vocabulary.trimming else (second, first)
    pairs = zip(part.vocabularies, whole.vocabularies, strict=False)
    return bool(part.vocabularies[0].trimming) and all(
        set(ours.pieces) <= set(theirs.pieces) for ours, theirs in pairs
    )


def have_same_tokens(first: Model, second: Model) -> bool:
    pairs = zip(first.vocabularies, second.vocabularies, strict=False)
    return all(ours.pieces == theirs.pieces for ours, theirs in pairs)


class SameTokens:
    """For a file that has the base's vocabulary."""

    def __init__(self, base: Runner, other: Runner) -> None:
        self._base, self._other = base, other

    def example(self, example: Example) -> Example:
        """Returns the base's example in the file's tokens. It may have fewer positions."""
        return example

    def compare_states(self, expected: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Returns each position's KL divergence, and whether both prefer the same token there.

        `expected` and `found` are the outputs of the two decoders.
        """
        step = max(1, _LOGITS_AT_ONCE // self._base.stored.tensor("final_proj.weight").num_rows)
        by_step = [
            self._compare_logits(
                self._base.native.forward("final_proj", expected[start : start + step]),
                self._other.native.forward("final_proj", found[start : start + step]),
            )
            for start in range(0, len(found), step)
        ]
        divergences, agreements = zip(*by_step, strict=True)
        return np.concatenate(divergences), np.concatenate(agreements)

    def _compare_logits(self, expected: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
        return divergence(expected, found), expected.argmax(-1) == found.argmax(-1)


class SharedTokens(SameTokens):
    """For one that has some of the base's tokens, and perhaps others."""

    def __init__(self, base: Runner, other: Runner) -> None:
        super().__init__(base, other)
        ours, theirs = (each.stored.vocabularies[-1].pieces for each in (other, base))
        own_ids = {piece: index for index, piece in enumerate(ours)}
        self._new_ids = np.array([own_ids.get(each, -1) for each in theirs])
        self._shared = np.flatnonzero(self._new_ids >= 0)

    def example(self, example: Example) -> Example:
        """The file cuts the source in its own way. The target stops at a token that it lacks."""
        new_ids = self._new_ids[example.target].tolist()
        target = list(itertools.takewhile(lambda token: token >= 0, new_ids))
        if example.encoder != TEXT:
            return replace(example, target=target)
        source = self._other.text_example(example.text, example.languages, []).source
        return Example(TEXT, source, target)

    def _compare_logits(self, expected: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
        """The divergence is over the tokens that both have. Another would make it infinite."""
        kl = divergence(expected[:, self._shared], found[:, self._new_ids[self._shared]])
        return kl, self._new_ids[expected.argmax(-1)] == found.argmax(-1)

    def has_tokens(self, example: Example) -> np.ndarray:
        """Returns whether the file has each token that the base generated."""
        return np.asarray(self._new_ids[example.target[self._base.prefix_size :]] >= 0)


def tokens_of(base: Runner, other: Runner) -> SameTokens:
    if differ_by_trimming(base.stored, other.stored):
        return SharedTokens(base, other)
    return SameTokens(base, other)
