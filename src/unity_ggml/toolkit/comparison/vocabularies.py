"""Lets a file read the base's examples, although either may have a trimmed vocabulary."""

from __future__ import annotations

import itertools

import numpy as np

from unity_ggml.formats import Model
from unity_ggml.formats.tensor import Floats
from unity_ggml.toolkit.calibration.examples import TEXT, Example, Runner
from unity_ggml.toolkit.comparison import figures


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

    def example(self, example: Example) -> Example:
        """Returns the base's example in the file's tokens. It may have fewer positions."""
        return example

    def compare_logits(self, expected: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's KL divergence, and whether the two prefer the same token there."""
        return figures.divergence(expected, found), expected.argmax(-1) == found.argmax(-1)


class SharedTokens(SameTokens):
    """For one that has some of the base's tokens, and perhaps others."""

    def __init__(self, base: Runner, other: Runner) -> None:
        self._base, self._other = base, other
        ours, theirs = (each.stored.vocabularies[-1].pieces for each in (other, base))
        own_ids = {piece: index for index, piece in enumerate(ours)}
        self._new_ids = np.array([own_ids.get(each, -1) for each in theirs])
        self._shared = np.flatnonzero(self._new_ids >= 0)

    def example(self, example: Example) -> Example:
        """The file cuts the source in its own way. The target stops at a token that it lacks."""
        new_ids = self._new_ids[example.target].tolist()
        target = list(itertools.takewhile(lambda token: token >= 0, new_ids))
        if example.encoder != TEXT:
            return Example(example.encoder, example.source, target)
        source = self._other.text_example(example.text, example.languages, []).source
        return Example(TEXT, source, target)

    def compare_logits(self, expected: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
        """The divergence is over the tokens that both have. Another would make it infinite."""
        kl = figures.divergence(expected[:, self._shared], found[:, self._new_ids[self._shared]])
        return kl, self._new_ids[expected.argmax(-1)] == found.argmax(-1)

    def has_tokens(self, example: Example) -> np.ndarray:
        """Returns whether the file has each token that the base generated."""
        return np.asarray(self._new_ids[example.target[self._base.prefix_size :]] >= 0)


def tokens_of(base: Runner, other: Runner) -> SameTokens:
    if differ_by_trimming(base.stored, other.stored):
        return SharedTokens(base, other)
    return SameTokens()
