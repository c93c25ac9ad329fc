"""The runtime's names for languages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from unity_ggml.native_loader.calls import all_good, call
from unity_ggml.native_loader.library import NativeError, c_text, c_texts, text


class Language(NamedTuple):
    code: str
    """As the model spells it."""
    full_code: str
    """The language and its script as NLLB writes them, such as `deu_Latn`, or empty if unknown."""


def find_language(name: str, codes: Sequence[str] = ()) -> Language:
    """Returns the one of `codes` that `name` means, as for `tgt_lang`. They default to NLLB's."""
    arguments = c_text(name), c_texts(codes), len(codes)
    return all_good(call("find_language", *arguments, get="language", read=_language))[0]


def code_among(name: str, codes: Sequence[str]) -> str | None:
    """Returns the code that `find_language` finds, or None if it finds none."""
    try:
        return find_language(name, codes).code
    except NativeError:
        return None


def full_code_of(name: str) -> str | None:
    """Returns NLLB's code for a language, or None if `name` is not one that we know."""
    try:
        return find_language(name).full_code
    except NativeError:
        return None


def are_same_language(first: str, second: str) -> bool:
    return (full_code_of(first) or first.lower()) == (full_code_of(second) or second.lower())


def _language(c: Any) -> Language:
    return Language(text(c.code), text(c.full_code))
