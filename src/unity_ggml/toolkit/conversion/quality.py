"""Measures what rounding did to a model's output, on a small sample and in the native runtime."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unity_ggml.base.memory import memory_bytes
from unity_ggml.formats import UnityError
from unity_ggml.formats.protocol import Protocol
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import code_among
from unity_ggml.toolkit.calibration import MAX_TOKENS
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH, TEXT, Example, Runner
from unity_ggml.toolkit.calibration.sampling import make_examples
from unity_ggml.toolkit.comparison.distances import frame_errors
from unity_ggml.toolkit.comparison.sample_text import PASSAGES
from unity_ggml.toolkit.comparison.vocabularies import SameTokens, tokens_of
from unity_ggml.toolkit.conversion.subject import Subject

KL, FRAME_ERROR = "KL", "frame error"
RUINOUS = "ruinous"
# The figure below which each word applies. docs/quantization.md says what they rest on.
_WORDS = {
    KL: {"negligible": 0.005, "slight": 0.05, "noticeable": 0.1, "heavy": 0.5},
    FRAME_ERROR: {"negligible": 0.02, "slight": 0.07, "noticeable": 0.2, "heavy": 0.5},
}
_POSITIONS_PER_PASSAGE = 160
_USUAL_TARGETS = "fra", "deu", "rus"
_NO_SPEECH = "speech, for want of a sample; `compare --audio` takes yours"


@dataclass(frozen=True)
class Quality:
    """How far a file's output is from its source's, on one sample."""

    figure: str
    """Either `KL`, a mean over tokens, or for a model that predicts none, `FRAME_ERROR`."""
    value: float
    """Infinite if the file's output is not finite."""
    num_positions: int
    sample: str
    """What it was measured on, such as "built-in text"."""
    top1_agreement: float | None = None
    """The share of tokens at which both favour the same one. It comes with a finite KL."""

    @property
    def loss(self) -> str:
        """One of "negligible", "slight", "noticeable", "heavy" and "ruinous"."""
        limits = _WORDS[self.figure]
        return next((word for word, limit in limits.items() if self.value < limit), RUINOUS)


@dataclass(frozen=True)
class Measurement:
    qualities: Sequence[Quality] = ()
    """One for text and one for speech, as far as there was a sample of each."""
    omission: str = ""
    """What could not be measured, and why."""


class Meter:
    """Holds the source's outputs, to measure any number of files against."""

    def __init__(self, base: Runner, subject: Subject, is_thorough: bool) -> None:
        self._base, self._threads = base, subject.threads
        self.figure = KL if base.has(DECODER) else FRAME_ERROR
        samples: dict[str, list[Example]] = {}
        if base.has(base.text_encoder) and base.stored.vocabulary:
            samples |= _text_sample(base, subject, is_thorough)
        self.omission = "" if samples else "the model takes neither text nor speech"
        if base.has(SPEECH):
            speech = _speech_sample(base, subject)
            samples["the calibration's own speech"] = speech
            self.omission = "" if speech else _NO_SPEECH
        self._samples = {
            name: (examples, _states(base, examples))
            for name, examples in samples.items()
            if examples
        }
        if not self._samples and not self.omission:
            raise UnityError("the model wrote nothing for the sample")
        if not all(np.isfinite(states).all() for _, states in self._samples.values()):
            raise UnityError(f"the output of {subject.source} itself is not finite")

    @property
    def lacks_speech(self) -> bool:
        return self.omission == _NO_SPEECH

    def measure(self, path: Path) -> Measurement:
        if not self._samples:
            return Measurement(omission=self.omission)
        other = Runner(path, self._threads, self._base.native.device)
        qualities = []
        for name, (examples, expected) in self._samples.items():
            found, agreement = _states(other, examples), None
            if not np.isfinite(found).all():
                value = math.inf
            elif self.figure == KL:
                kl, is_same = SameTokens(self._base, other).compare_states(expected, found)
                value, agreement = kl.mean(), float(is_same.mean())
            else:
                value = np.median(frame_errors(expected, found))
            value = math.inf if math.isnan(value) else float(value)
            qualities.append(Quality(self.figure, value, len(found), name, agreement))
        return Measurement(qualities, self.omission)


@contextmanager
def open_meter(subject: Subject, is_thorough: bool, device: str = "cpu") -> Iterator[Meter]:
    """Yields a meter for files of `subject`. A thorough one takes twice as much text.

    A trimmed model is its own base, so that the figures are of rounding alone.
    """
    with subject.as_file() as path:
        base = Runner(path, subject.threads, device)
        with base.native:
            yield Meter(base, subject, is_thorough)


def measure_written(subject: Subject, is_thorough: bool) -> Measurement:
    """Measures the subject's target. That file is written already, so a failure is only noted."""
    needed_bytes = sum(each.nbytes for each in subject.model.tensors.values())
    if not is_thorough and needed_bytes > memory_bytes() / 2:
        return Measurement(omission="running the source would take over half of the memory")
    try:
        with open_meter(subject, is_thorough) as meter:
            return meter.measure(subject.target)
    except (UnityError, NativeError, OSError, MemoryError) as error:
        return Measurement(omission=str(error) or "out of memory")


def reads_english(protocol: Protocol) -> bool:
    """A model that names no languages is taken to."""
    return not protocol.languages or bool(_targets_from_english(protocol))


def _english(protocol: Protocol) -> str | None:
    return code_among("eng", list(protocol.languages)) if protocol.languages else None


def _targets_from_english(protocol: Protocol) -> list[str]:
    """Returns the other languages that English goes into, or else English, for a summariser."""
    english = _english(protocol)
    if not protocol.directions:
        others = [code for code in protocol.languages if code != english]
        return (others or [english]) if english else []
    pairs = [(each.source, each.target) for each in protocol.directions]
    others = [target for source, target in pairs if source in ("", english) and target != english]
    return others or [target for source, target in pairs if source == english]


def _text_sample(base: Runner, subject: Subject, is_thorough: bool) -> dict[str, list[Example]]:
    """Returns examples of text, under the words that say what they are."""
    protocol, name = base.protocol, "built-in text"
    if not reads_english(protocol):
        own = [each for each in subject.calibration_examples() if each.encoder == TEXT]
        if own and not subject.is_trimmed:  # Their ids are those of the whole vocabulary.
            return {"the calibration's own text": own}
        name = "English, which is not this model's language"
    targets = _targets_from_english(protocol)
    names_source = not protocol.directions or all(each.source for each in protocol.directions)
    source = _english(protocol) if targets and names_source else None
    targets = targets or protocol.targets
    usual = [code_among(code, targets) for code in _USUAL_TARGETS if targets]
    targets = list(dict.fromkeys(filter(None, [*usual, *targets])))[: len(_USUAL_TARGETS)]
    num_passages = len(PASSAGES) if is_thorough else len(PASSAGES) // 2
    texts = [" ".join(passage) for passage in PASSAGES[:num_passages]]
    examples = make_examples(base, texts, (), source, targets, MAX_TOKENS)
    # Logits take most of the time, and a model that rambles has many.
    random.Random(0).shuffle(examples)
    starts = itertools.accumulate((len(each.target) for each in examples), initial=0)
    limit = num_passages * _POSITIONS_PER_PASSAGE
    return {name: [each for each, start in zip(examples, starts, strict=False) if start < limit]}


def _speech_sample(base: Runner, subject: Subject) -> list[Example]:
    examples = [each for each in subject.calibration_examples() if each.encoder == SPEECH]
    if not base.has(DECODER):
        return [replace(each, target=[]) for each in examples]
    if examples and subject.is_trimmed:
        examples = [*map(tokens_of(Runner(subject.source, 1), base).example, examples)]
    return [each for each in examples if len(each.target) >= base.prefix_size]


def _states(runner: Runner, examples: Sequence[Example]) -> Floats:
    return np.concatenate([runner.hidden_states(each) for each in examples])
