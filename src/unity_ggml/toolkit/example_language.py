"""The language that text goes into when a command must choose one itself."""

from __future__ import annotations

from collections.abc import Sequence

_FRENCH_CODES = ("fr", "fra", "fra_Latn")


def find_french(languages: Sequence[str]) -> str | None:
    """Returns a model's own code for French, which nearly every model has."""
    return next((code for code in languages if code in _FRENCH_CODES), None)
