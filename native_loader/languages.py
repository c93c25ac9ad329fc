"""The runtime's names for languages."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from unity_ggml.native_loader.library import c_text, library, text


class Language(NamedTuple):
    code: str
    """As the model spells it."""
    full_code: str
    """The language and its script as NLLB writes them, such as `deu_Latn`, or empty if unknown."""


def find_language(name: str, codes: Sequence[str] = ()) -> Language:
    """Returns the one of `codes` that `name` means, as for `tgt_lang`. They default to NLLB's."""
    array = (ctypes.c_char_p * len(codes))(*map(c_text, codes))
    code, full_code = ctypes.c_char_p(), ctypes.c_char_p()
    library().unity_find_language(c_text(name), array, len(codes), code, full_code)
    return Language(text(code.value or b""), text(full_code.value or b""))
