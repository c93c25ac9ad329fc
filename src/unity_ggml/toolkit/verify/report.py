"""The result of a verification."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from unity_ggml.formats import Layer, Model, UnityError
from unity_ggml.formats.layer import join

# JSON has no infinity or NaN.
_UNBOUNDED = 1e30


@dataclass(frozen=True)
class Check:
    layer: str
    what: str
    """One of config, weights, forward, tokens, checksum, load."""
    error: float
    limit: float
    detail: str = ""

    def __post_init__(self) -> None:
        error = float(self.error)
        object.__setattr__(self, "error", error if math.isfinite(error) else _UNBOUNDED)

    @staticmethod
    def mismatch(layer: str, what: str, detail: str) -> Check:
        """Returns a check that fails with the message `detail`, or passes if that is empty."""
        return Check(layer, what, 1.0 if detail else 0.0, 0.0, detail)

    @property
    def ok(self) -> bool:
        return self.error <= self.limit

    @property
    def severity(self) -> tuple[bool, float, float]:
        """A key for sorting: all failures rank highest, and others by the share of their limit."""
        if not self.ok:
            return True, 0.0, 0.0
        return False, self.error / self.limit if self.limit else 0.0, self.limit


@dataclass(frozen=True)
class LayerResult:
    name: str
    checks: Sequence[Check]

    @property
    def worst(self) -> Check:
        """The first check that fails, or else the one nearest to its limit."""
        return max(self.checks, key=lambda check: check.severity)

    @property
    def ok(self) -> bool:
        return self.worst.ok


@dataclass(frozen=True)
class Report:
    layers: Sequence[LayerResult]
    """In the order of execution, each layer after those inside it."""
    notes: Sequence[str]
    quality: Mapping[str, float]
    """End-to-end differences from the source. They are information, and never fail a file."""

    @staticmethod
    def of(
        checks: Iterable[Check],
        source: Model,
        notes: Sequence[str],
        quality: Mapping[str, float] | None = None,
    ) -> Report:
        by_layer: dict[str, list[Check]] = {name: [] for name in _inner_first(source.root, "")}
        for check in checks:
            by_layer.setdefault(check.layer, []).append(check)
        layers = [LayerResult(name or "model", found) for name, found in by_layer.items() if found]
        return Report(layers, notes, quality or {})

    @property
    def first_failure(self) -> LayerResult | None:
        return next((layer for layer in self.layers if not layer.ok), None)

    @property
    def ok(self) -> bool:
        return self.first_failure is None

    def verdict(self) -> str:
        """Returns a sentence that names the first wrong layer, or says that all are right."""
        first = self.first_failure
        if first is None:
            return f"all {len(self.layers):,} layers and tables are right"
        check = first.worst
        excess = f"error {check.error:.3g}, limit {check.limit:.3g}" if check.limit else ""
        reason = "; ".join(filter(None, [check.detail, excess]))
        return f"the first wrong layer is {first.name} ({check.what}: {reason})"

    def to_json(self) -> dict[str, Any]:
        def describe(check: Check) -> dict[str, Any]:
            fields = {"error": check.error, "limit": check.limit, "ok": check.ok}
            return {**fields, "check": check.what, "detail": check.detail}

        return {
            "ok": self.ok,
            "first_failure": self.first_failure.name if self.first_failure else None,
            "layers": [
                {"name": each.name, **describe(each.worst), "checks": [*map(describe, each.checks)]}
                for each in self.layers
            ],
            "quality": dict(self.quality),
            "notes": list(self.notes),
        }


class VerificationError(UnityError):
    def __init__(self, report: Report, outcome: str) -> None:
        super().__init__(f"{outcome}: {report.verdict()}")
        self.report = report
        self._outcome = outcome

    def __reduce__(self) -> tuple[type[VerificationError], tuple[Report, str]]:
        return type(self), (self.report, self._outcome)


def _inner_first(layer: Layer, name: str) -> Iterator[str]:
    for key, child in layer.children.items():
        yield from _inner_first(child, join(name, key))
    yield name
