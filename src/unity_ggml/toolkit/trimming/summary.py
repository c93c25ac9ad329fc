"""What trimming reports, and the part of that which a trimmed file records."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from unity_ggml.formats import Model, Vocabulary
from unity_ggml.formats.sentencepiece_model import parse_model

BUILT_IN, OWN_TEXT = "built-in", "text"
# A sample's result may differ between CPUs, and a file's bytes must not.
_NOT_RECORDED = ("saved_bytes", "samples", "why_no_samples")


@dataclass(frozen=True)
class Change:
    source: str
    before: str
    after: str


@dataclass(frozen=True)
class Sample:
    """Some texts that were translated before and after trimming."""

    name: str
    """`built-in`, or `text` for lines of the user's own."""
    directions: Sequence[str]
    translations: int
    changes: Sequence[Change]

    @property
    def changed(self) -> int:
        return len(self.changes)

    def to_json(self) -> dict[str, Any]:
        """Returns the counts without the texts, which may be private."""
        counts = {"translations": self.translations, "changed": self.changed}
        return {"name": self.name, "directions": list(self.directions), **counts}


@dataclass(frozen=True)
class TrimSummary:
    source_tokens: int
    """The size of the original vocabulary, before any trimming."""
    tokens: int
    removed_parameters: int
    coverage: Mapping[str, float]
    """The share of the original's tokens that is kept: of each word list, and of the `text`.

    It says little about translations, since one missing token changes a sentence.
    """
    by_script: Sequence[str]
    """The languages that have no word list, so that their tokens were chosen by script."""
    saved_bytes: int = 0
    """How much smaller the file is than its input would be in the same types."""
    samples: Sequence[Sample] = ()
    """How many translations this trimming changed."""
    why_no_samples: str = ""
    earlier_tokens: int | None = None
    """If the input was trimmed already, how many tokens it had. `coverage` is then an estimate."""
    unknown_coverage: Sequence[str] = field(default_factory=list)
    """What `coverage` leaves out, because an earlier trimming did not measure it."""

    def to_record(self) -> dict[str, Any]:
        """Returns what the file records."""
        return {key: value for key, value in asdict(self).items() if key not in _NOT_RECORDED}

    def since_the_original(self, vocabulary: Vocabulary) -> TrimSummary:
        """Returns this summary of trimming `vocabulary`, with what that had lost already.

        The lost tokens cannot be counted again, so only the earlier record tells of them.
        """
        if not vocabulary.trimming:
            return self
        earlier = _read_record(vocabulary) or replace(self, removed_parameters=0, coverage={})
        known = {} if _hides_a_trimming(earlier, vocabulary) else earlier.coverage
        coverage = {
            name: round(share * known[name], 5)
            for name, share in self.coverage.items()
            if name in known and name != OWN_TEXT  # The earlier text may have been another.
        }
        return replace(
            self,
            source_tokens=earlier.source_tokens,
            removed_parameters=earlier.removed_parameters + self.removed_parameters,
            coverage=coverage,
            earlier_tokens=self.source_tokens,
            unknown_coverage=[name for name in self.coverage if name not in coverage],
        )


def _hides_a_trimming(record: TrimSummary, vocabulary: Vocabulary) -> bool:
    """Returns whether a record starts from fewer tokens than the tokenizer was trained with.

    The first files to be trimmed twice recorded only the second time.
    """
    trained = parse_model(vocabulary.sentencepiece).trainer_spec
    return bool(trained.HasField("vocab_size") and record.source_tokens < trained.vocab_size)


def _read_record(vocabulary: Vocabulary) -> TrimSummary | None:
    try:
        record = json.loads(vocabulary.trimming)
        earlier_tokens = record.get("earlier_tokens")
        return TrimSummary(
            source_tokens=int(record["source_tokens"]),
            tokens=int(record["tokens"]),
            removed_parameters=int(record["removed_parameters"]),
            coverage={name: float(share) for name, share in record["coverage"].items()},
            by_script=[str(code) for code in record["by_script"]],
            earlier_tokens=int(earlier_tokens) if earlier_tokens else None,
            unknown_coverage=[str(name) for name in record.get("unknown_coverage", ())],
        )
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return None


def describe_trimming(model: Model) -> dict[str, Any] | None:
    """Returns the `languages` and the `TrimSummary` fields that a trimmed model records."""
    vocabulary = model.vocabulary
    if not vocabulary or not (summary := _read_record(vocabulary)):
        return None
    return {"languages": vocabulary.trimmed_to.split(), **summary.to_record()}
