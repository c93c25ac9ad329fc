"""Compares the names that people give languages, with no model at hand."""

from __future__ import annotations

from unity_ggml.native_loader.languages import find_language
from unity_ggml.native_loader.library import NativeError


def full_code_of(name: str) -> str | None:
    """Returns NLLB's code for a language, or None if `name` is not one that we know."""
    try:
        return find_language(name).full_code
    except NativeError:
        return None


def are_same_language(first: str, second: str) -> bool:
    return (full_code_of(first) or first.lower()) == (full_code_of(second) or second.lower())
