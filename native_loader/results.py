"""What a translation returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Word:
    text: str
    confidence: float
    """The geometric mean of its tokens' probabilities."""
    start: float | None = None
    """In seconds, like `end`. Both are None unless the model gives times, as Whisper does."""
    end: float | None = None


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float
    stop_reason: str
    tokens: list[int]
    """With the prefix, and the final EOS unless it was stopped before one."""
    step_scores: list[float]
    """The log-probability of each token. The first is 0."""
    words: list[Word]


@dataclass(frozen=True)
class Segment:
    """A sentence of a text, or a stretch of a recording."""

    source: str
    start: float
    """In seconds, like `end`. Both are 0 for text."""
    end: float
    language: str | None
    hypotheses: list[Hypothesis]
    """The `n_best`, best first."""
    no_speech_probability: float = 0
    """Whisper's, for this window."""

    @property
    def text(self) -> str:
        return self.hypotheses[0].text

    @property
    def words(self) -> list[Word]:
        return self.hypotheses[0].words

    @property
    def has_word_times(self) -> bool:
        return any(word.end is not None for word in self.words)

    def to_json(self) -> dict[str, Any]:
        place = {"start": self.start, "end": self.end} if self.end else {"source": self.source}
        ranked = [asdict(hypothesis, dict_factory=_without_none) for hypothesis in self.hypotheses]
        fields = {**place, "language": self.language, **ranked[0]}
        # Timed words are bulky, and hours of them are common, so they are not given twice.
        is_repeat = self.has_word_times and len(ranked) == 1
        return fields if is_repeat else fields | {"hypotheses": ranked}


def _without_none(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}


class Translation(str):
    """The translated text, with its details as attributes."""

    score: float
    """The mean of the segments' scores."""
    stop_reason: str
    """`length` or `repetition` if any segment's is; else `eos`, or `no_input` if none was run."""
    language: str | None
    source_language: str | None
    language_scores: dict[str, float]
    """For speech, each language's probability, likeliest first."""
    segments: list[Segment]
    warnings: list[str]
    incomplete: bool = False
    """Whether a recording was cut short or damaged, so that this is the text of what is left."""
    restored: list[str]
    """The placeholders and addresses that the model lost, and that were put back at a guess."""
    units: list[int] | None = None
    """What the vocoder was given. This is None, like the next two, without `speak`."""
    audio: NDArray[np.float32] | None = None
    """Mono samples in [-1, 1]. Empty if `on_audio` took them."""
    sample_rate: int | None = None

    @property
    def text(self) -> str:
        return str(self)

    @property
    def words(self) -> list[Word]:
        """Those of all the segments."""
        return [word for segment in self.segments for word in segment.words]

    @property
    def hypotheses(self) -> list[Hypothesis]:
        """Those of the only segment. This is empty, like the next two, unless there is just one."""
        return self.segments[0].hypotheses if len(self.segments) == 1 else []

    @property
    def tokens(self) -> list[int]:
        return self.hypotheses[0].tokens if self.hypotheses else []

    @property
    def step_scores(self) -> list[float]:
        return self.hypotheses[0].step_scores if self.hypotheses else []

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `translate --json` prints, which leaves out `audio`."""
        segments = [segment.to_json() for segment in self.segments]
        fields = {"text": self.text, **vars(self)}
        fields.pop("audio", None)
        if self.hypotheses and not self.segments[0].has_word_times:
            for key in "tokens", "step_scores", "words", "hypotheses":
                fields[key] = segments[0][key]
        return fields | {"segments": segments}
