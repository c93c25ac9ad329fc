"""Runs the base and then each file, one at a time, on the same inputs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from unity_ggml.audio import SAMPLE_RATE, read_audio
from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import (
    GenerateOptions,
    Generation,
    NativeError,
    Translation,
)
from unity_ggml.toolkit.calibration.examples import DECODER, ENCODERS, Example, Runner, run_block
from unity_ggml.toolkit.comparison import figures
from unity_ggml.toolkit.comparison.cases import Cases
from unity_ggml.toolkit.comparison.distances import frame_errors
from unity_ggml.toolkit.comparison.results import Change, Estimate, FileResult
from unity_ggml.toolkit.comparison.speech import SpeechBaseline
from unity_ggml.toolkit.comparison.vocabularies import SameTokens, SharedTokens, tokens_of

MAX_AUDIO_SECONDS = 600
_CONTINUATION_TOKENS = 32
_MAX_CHANGES = 10
_MAPPED_EXAMPLES = 2  # Of text, and of speech.


T = TypeVar("T")
Output = Translation | Generation


class Baseline:
    """The base's outputs. Its hidden states are kept in `scratch`, so memory does not grow."""

    def __init__(self, base: Runner, inputs: Cases, scratch: IO[bytes]) -> None:
        self._base, self._inputs, self._scratch = base, inputs, scratch
        self._outputs, self._seconds = self._translate(base)
        self._groups = list(self._examples())
        self.num_positions, self._forward_seconds = self._save_hidden_states()
        if not self.num_positions:
            raise UnityError("there is nothing to compare on: no text with letters, and no speech")
        sources: list[str | Path] = [*inputs.texts, *inputs.audio]
        pairs = zip(sources, self._outputs, strict=False)
        translated = [(source, each) for source, each in pairs if isinstance(each, Translation)]
        self._speech = SpeechBaseline(base, translated, inputs.options)

    def _save_hidden_states(self) -> tuple[int, float]:
        """Returns the number of positions that were saved, and the seconds to compute them."""
        examples = [each for group in self._groups for each in group]
        if examples and not self._outputs:
            self._base.hidden_states(examples[0])  # The first call loads the weights.
        num_positions, seconds = 0, 0.0
        for example in examples:
            start = time.perf_counter()
            hidden = self._base.hidden_states(example)
            seconds += time.perf_counter() - start
            np.save(self._scratch, hidden)
            num_positions += len(hidden)
        return num_positions, seconds

    @property
    def num_distinct_inputs(self) -> int:
        """The number of different inputs that reached the model."""
        return len(set(self._used([*self._inputs.texts, *self._inputs.audio])))

    @cached_property
    def _own_scores(self) -> dict[str, figures.Resampled]:
        return self._text_scores(self._outputs) if self._inputs.references else {}

    def own_result(self) -> FileResult:
        """Returns the base's size and speed, and its scores if there are references."""
        scores = {key: figures.estimate(each) for key, each in self._own_scores.items()}
        seconds = self._seconds or self._forward_seconds
        return self._result(self._base, self._outputs, seconds, scores, {}, [])

    def measure(self, other: Runner) -> FileResult:
        """Runs another file on the inputs, and returns how it differs from the base."""
        outputs, seconds = self._translate(other)
        tokens = tokens_of(self._base, other)
        layer_errors = self._layer_errors(other, tokens)
        found, forward_seconds = self._position_figures(other, tokens)
        changes, differences = [], {}
        if outputs:
            pairs = self._used(zip(self._inputs.labels, self._outputs, outputs, strict=True))
            found["identical"] = figures.mean([np.array([a == b]) for _, a, b in pairs])
            scores = self._text_scores(outputs)
            found |= {key: figures.estimate(each) for key, each in scores.items()}
            found |= self._speech.figures(other)
            for key, own in self._own_scores.items():
                differences[key] = figures.estimate(scores[key] - own)
            changes = [
                Change(label, a.text, b.text, figures.sentence_chrf(b, a))
                for label, a, b in pairs
                if a != b
            ]
        worst = sorted(changes, key=lambda change: change.chrf)[:_MAX_CHANGES]
        seconds = seconds or forward_seconds
        result = self._result(other, outputs, seconds, found, layer_errors, worst)
        return replace(result, differences=differences)

    def _result(
        self, runner: Runner, outputs: list[Output], seconds: float, *rest: Any
    ) -> FileResult:
        size = runner.size_bytes
        tokens = sum(_count_generated(output, runner.prefix_size) for output in outputs)
        bits = 8 * size / max(1, runner.stored.num_parameters)
        return FileResult(
            str(runner.path), size, bits, seconds, (tokens or self.num_positions) / seconds, *rest
        )

    def _translate(self, runner: Runner) -> tuple[list[Output], float]:
        """Returns a file's output for each input, and the seconds that they took."""
        if not self._base.has(DECODER):
            return [], 0
        texts, audio, model = self._inputs.texts, self._inputs.audio, runner.native

        def run(limit: int | None, max_length: int | None = None) -> list[Output]:
            if runner.is_language_model:
                count = max_length or _CONTINUATION_TOKENS
                greedy = GenerateOptions(temperature=0, max_tokens=count, model_defaults=False)
                return [*model.generate(self._prompts(limit), **greedy)]
            # Only some of the files may have settings of their own, and all must run alike.
            options = self._inputs.options | {"max_length": max_length, "model_defaults": False}
            outputs = model.translate(texts[:limit], **options) if texts else []
            return [*outputs, *(model.translate_audio(path, **options) for path in audio[:limit])]

        with errors_about(runner.path, NativeError):
            if runner.window_samples:  # A long recording would cost nearly as much as in full.
                model.preload()
            else:
                run(1, max_length=1)  # The first call loads the weights.
            start = time.perf_counter()
            return run(None), time.perf_counter() - start

    def _prompts(self, limit: int | None) -> list[list[int]]:
        """Returns each text in the base's tokens, cut to leave room for its continuation."""
        room = max(1, self._base.max_length(DECODER) - _CONTINUATION_TOKENS)
        return [self._base.native.tokenize(text)[:room] for text in self._inputs.texts[:limit]]

    def _examples(self) -> Iterator[list[Example]]:
        """Yields the examples of each input: one for each sentence or stretch of speech."""
        base, outputs = self._base, iter(self._outputs)
        for text in self._inputs.texts:
            if isinstance(output := next(outputs, None), Generation):
                yield [base.plain_example(output.tokens[:-1])]
            elif output is not None:
                yield base.text_examples(output)
            else:
                yield [base.text_example(text, (self._inputs.options["src_lang"], None), [])]
        for path in self._inputs.audio:
            translation = next(outputs, None)
            assert not isinstance(translation, Generation)
            yield list(base.speech_examples(read_recording(path), translation))

    def _position_figures(
        self, other: Runner, tokens: SameTokens
    ) -> tuple[dict[str, Estimate], float]:
        """Returns the figures that compare position by position, and the seconds to run the file.

        Both models read the base's output, so one different token does not change the rest.
        """
        self._scratch.seek(0)
        errors, agreements, coverages, seconds = [], [], [], 0.0
        for group in filter(None, self._groups):
            start = time.perf_counter()
            states = [other.hidden_states(tokens.example(example)) for example in group]
            seconds += time.perf_counter() - start
            found = np.concatenate(states)
            expected = np.concatenate([np.load(self._scratch)[: len(each)] for each in states])
            if not np.isfinite(found).all():
                raise UnityError(f"{other.path}: its output is not finite; it may be damaged")
            if not self._outputs:
                errors.append(frame_errors(expected, found))
                continue
            divergences, agreed = tokens.compare_states(expected, found)
            errors.append(divergences)
            agreements.append(agreed)
            if isinstance(tokens, SharedTokens):
                coverages.append(np.concatenate([tokens.has_tokens(each) for each in group]))
        if not self._outputs:
            return {"frame_error": figures.quantile(errors, 0.5)}, seconds
        return {
            "kl": figures.mean(errors),
            "kl_p99": figures.quantile(errors, 0.99),
            "top1_agreement": figures.mean(agreements),
            **({"coverage": figures.mean(coverages)} if coverages else {}),
        }, seconds

    def _used(self, items: Iterable[T]) -> list[T]:
        """Given an item for each input, returns those whose input reached the model."""
        if self._base.window_samples:  # Where the base heard no speech, a file may still write.
            return list(items)
        return list(itertools.compress(items, self._groups))

    def _text_scores(self, outputs: list[Output]) -> dict[str, figures.Resampled]:
        texts = self._used(outputs), self._used(self._inputs.references or self._outputs)
        found = figures.text_scores(*texts, getattr(self._outputs[0], "language", None))
        if self._base.window_samples:
            found["wer"] = figures.transcript_error_rate(*texts)
        return found

    def _layer_errors(self, other: Runner, tokens: SameTokens) -> dict[str, float]:
        """Returns the median error that each block adds, given the base's input to it."""
        errors: dict[str, list[np.ndarray]] = {}

        def run(part: str, x: np.ndarray, memory: Floats | None) -> Floats:
            for name in self._base.blocks(part):
                if isinstance(tokens, SharedTokens) and x.dtype.kind == "i":
                    x = run_block(self._base.native, name, x)  # The file cannot read these ids.
                    continue
                found = run_block(other.native, name, x, memory)
                x = run_block(self._base.native, name, x, memory)
                if not name.endswith("layer_norm"):
                    errors.setdefault(name, []).append(frame_errors(x, found))
            return x

        for part in ENCODERS:
            examples = [each for group in self._groups for each in group if each.encoder == part]
            for example in examples[:_MAPPED_EXAMPLES]:
                memory = run(part, example.whole_source, None) if part else None
                if example.target:
                    run(DECODER, np.array(example.target), memory)
        return {name: float(np.median(np.concatenate(each))) for name, each in errors.items()}


def _count_generated(output: Output, prefix_size: int) -> int:
    if isinstance(output, Generation):
        return len(output.step_scores)
    return sum(max(0, len(each.hypotheses[0].tokens) - prefix_size) for each in output.segments)


def read_recording(path: Path) -> Floats:
    samples = read_audio(path, MAX_AUDIO_SECONDS + 1)
    if len(samples) > MAX_AUDIO_SECONDS * SAMPLE_RATE:
        raise UnityError(f"{path}: a recording may last at most {MAX_AUDIO_SECONDS} s; split it")
    return samples
