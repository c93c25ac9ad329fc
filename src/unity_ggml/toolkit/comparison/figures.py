"""Quality figures, each with a confidence interval from resampling whole inputs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import jiwer
import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from unity_ggml.toolkit.comparison.results import Estimate

Resampled = NDArray[np.float64]
"""A figure, followed by its value on each resampling of the inputs.

Every file gets the same resamplings, so the difference of two of these is a paired bootstrap.
"""

_RESAMPLES = 1000
_NO_SPACES = (
    *("cmn", "jpn", "khm", "lao", "mya", "tha", "yue", "zho"),
    *("ja", "km", "lo", "my", "th", "zh"),
)
# Thai, Lao, Tibetan, Burmese, Khmer, the Japanese syllables and the Chinese characters.
_UNSPACED_CHARACTER = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_INSIDE_WORD = re.compile(r"['\u2019]|(?<=\d)[.,](?=\d)")


def _resample(count: int, statistic: Callable[[np.ndarray], Any]) -> Resampled:
    """`statistic` is given how often each of the `count` inputs is drawn."""
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    return np.array([statistic(np.ones(count, int)), *map(statistic, draws)], np.float64)


def estimate(values: Resampled) -> Estimate:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return Estimate(float(values[0]), float(low), float(high))


def _resampled_ratio(totals: Sequence[float], sizes: Sequence[int]) -> Resampled:
    top, bottom = np.array(totals), np.array(sizes)
    return _resample(len(top), lambda draws: draws @ top / max(1, draws @ bottom))


def ratio(totals: Sequence[float], sizes: Sequence[int]) -> Estimate:
    """Returns the sum of `totals` over the sum of `sizes`, which have a number for each input."""
    return estimate(_resampled_ratio(totals, sizes))


def mean(groups: Sequence[np.ndarray]) -> Estimate:
    """Returns the mean of all the values, given an array of them for each input."""
    return ratio([group.sum() for group in groups], [group.size for group in groups])


def quantile(groups: Sequence[np.ndarray], share: float) -> Estimate:
    """Returns the value that `share` of all the values do not exceed."""
    values = np.concatenate(groups)
    order = np.argsort(values)
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])[order]

    def statistic(draws: np.ndarray) -> Any:
        counts = np.cumsum(draws[owners])
        return values[order[np.searchsorted(counts, share * counts[-1])]]

    return estimate(_resample(len(groups), statistic))


def count_edits(expected: Sequence[str | int], found: Sequence[str | int]) -> int:
    """Returns how many words or units must be added, dropped or changed."""
    if not expected:
        return len(found)
    edits = jiwer.process_words(" ".join(map(str, expected)), " ".join(map(str, found)))
    return edits.substitutions + edits.deletions + edits.insertions


def text_scores(
    outputs: Sequence[str], references: Sequence[str], language: str | None
) -> dict[str, Resampled]:
    """Returns chrF, BLEU and WER. In a language without spaces, a character counts as a word."""
    by_character = (language or "").partition("_")[0] in _NO_SPACES

    def corpus_score(metric: Any) -> Resampled:
        counts = np.array(metric._extract_corpus_statistics(outputs, [references]))
        return _resample(
            len(counts),
            lambda draws: metric._compute_score_from_stats((draws @ counts).tolist()).score,
        )

    def words(text: str) -> list[str]:
        plain = "".join(c for c in text.lower() if not unicodedata.category(c).startswith("P"))
        return list("".join(plain.split())) if by_character else plain.split()

    expected = [words(text) for text in references]
    edits = map(count_edits, expected, map(words, outputs))
    return {
        "chrf": corpus_score(CHRF()),
        "bleu": corpus_score(BLEU(tokenize="char" if by_character else "13a", force=True)),
        "wer": _resampled_ratio([*edits], [*map(len, expected)]),
    }


def transcript_error_rate(outputs: Sequence[str], references: Sequence[str]) -> Resampled:
    """Returns the WER of recordings, which may each be in any language, or in several."""
    expected = [*map(_spoken_words, references)]
    edits = map(count_edits, expected, map(_spoken_words, outputs))
    return _resampled_ratio([*edits], [*map(len, expected)])


def _spoken_words(text: str) -> list[str]:
    """Returns the words without what cannot be heard: case, punctuation and hyphens.

    In a script without spaces, each character counts as a word.
    """
    folded = _INSIDE_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())
    plain = "".join(" " if unicodedata.category(c).startswith("P") else c for c in folded)
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", plain).split()


def sentence_chrf(output: str, reference: str) -> float:
    return float(CHRF().sentence_score(output, [reference]).score)
