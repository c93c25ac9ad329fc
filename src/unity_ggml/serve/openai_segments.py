"""The `segments` and `words` of OpenAI's verbose_json."""

from __future__ import annotations

import statistics
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from unity_ggml.media.timed_text import TimedText, without_spaces
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.results import Segment


class _Stretch(NamedTuple):
    text: str
    start: float
    end: float
    tokens: list[int]
    log_probs: list[float]


def words_of(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    words = (word for segment in segments for word in segment.words)
    return [{"word": word.text, "start": word.start, "end": word.end} for word in words]


def segments_of(
    segments: Sequence[Segment], model: LoadedModel, temperature: float
) -> list[dict[str, Any]]:
    """Returns an object for each sentence if the words have times, and else for each segment."""
    described: list[dict[str, Any]] = []
    for segment in segments:
        for each in _sentences(segment, model) if segment.has_word_times else [_whole(segment)]:
            data = each.text.encode()
            described.append(
                {
                    "id": len(described),
                    "seek": round(segment.start * 100),  # In frames of 10 ms.
                    "start": each.start,
                    "end": each.end,
                    "text": each.text,
                    "tokens": each.tokens,
                    "temperature": temperature,
                    "avg_logprob": statistics.fmean(each.log_probs or [0]),
                    "compression_ratio": len(data) / len(zlib.compress(data)),
                    "no_speech_prob": segment.no_speech_probability,
                }
            )
    return described


def _whole(segment: Segment) -> _Stretch:
    best = segment.hypotheses[0]
    # The first two tokens are the decoder's start and the language, which are given.
    return _Stretch(segment.text, segment.start, segment.end, best.tokens, best.step_scores[2:])


def _sentences(segment: Segment, model: LoadedModel) -> Iterator[_Stretch]:
    best, timed = segment.hypotheses[0], TimedText(segment)

    def count_tokens(text: str) -> int:
        """Returns how many tokens it takes to spell this start of the segment's text."""

        def is_spelled(count: int) -> bool:
            return without_spaces(model.detokenize(best.tokens[:count])).startswith(letters)

        letters = without_spaces(text)
        return bisect_left(range(len(best.tokens)), True, key=is_spelled)

    first = len(list(takewhile(lambda token: not model.detokenize([token]), best.tokens)))
    for start, end in timed.sentences():
        own = slice(first, count_tokens(timed.text[:end]))
        on, off = timed.milliseconds((start, end))
        text = timed.text[start:end].strip()
        yield _Stretch(text, on / 1000, off / 1000, best.tokens[own], best.step_scores[own])
        first = own.stop
