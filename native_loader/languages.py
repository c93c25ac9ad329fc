"""The runtime's names for languages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from unity_ggml.native_loader.calls import all_good, call
from unity_ggml.native_loader.library import c_text, c_texts, text


class Language(NamedTuple):
    code: str
    """As the model spells it."""
    full_code: str
    """The language and its script as NLLB writes them, such as `deu_Latn`, or empty if unknown."""


def find_language(name: str, codes: Sequence[str] = ()) -> Language:
    """Returns the one of `codes` that `name` means, as for `tgt_lang`. They default to NLLB's."""
    arguments = c_text(name), c_texts(codes), len(codes)
    return all_good(call("find_language", *arguments, get="language", read=_language))[0]


def _language(c: Any) -> Language:
    return Language(text(c.code), text(c.full_code))
