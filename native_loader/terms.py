"""Turns the options `ban` and `glossary` into the lists that the C API takes."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, TypeGuard

from unity_ggml.native_loader.language_names import are_same_language
from unity_ggml.native_loader.library import NativeError, c_texts


def banned_words(ban: object) -> ctypes.Array[ctypes.c_char_p] | None:
    """Returns the array for one word or a collection of them, or None if there are none."""
    if ban is None:
        return None
    if isinstance(ban, str):
        return c_texts([ban])
    # An iterator would be empty from the second call on, and so would ban nothing.
    if not isinstance(ban, Collection):
        raise TypeError(f"ban must be a list of words, not {type(ban).__name__}")
    return _array("ban", tuple(ban))


def is_by_language(glossary: object) -> TypeGuard[Mapping[str, Any]]:
    """Returns whether a glossary maps each target language to terms of its own."""
    return isinstance(glossary, Mapping) and isinstance(next(iter(glossary.values()), ""), Mapping)


def check_serves_several(glossary: object) -> None:
    """Refuses a glossary whose translations would be put into several languages."""
    if not isinstance(glossary, Mapping) or is_by_language(glossary):
        return
    # A name that stays as it is suits every language.
    if any(term != translation for term, translation in glossary.items()):
        raise NativeError(
            "the glossary has translations into one language, and there are several targets;"
            " give it a column for each, headed as in en,de,fr, or in Python a dict for each"
        )


def terms_for(glossary: Mapping[str, Any], tgt_lang: str | None) -> Any:
    """Returns the terms of one target, from a glossary that `is_by_language`."""
    known = ", ".join(map(str, glossary))
    if not isinstance(tgt_lang, str):
        raise NativeError(f"the glossary has terms for {known}, so it needs a target language")
    # The same spelling comes first, as only that tells pt-BR from pt-PT.
    found = [name for name in glossary if _spelling(name) == _spelling(tgt_lang)]
    found = found or [name for name in glossary if are_same_language(name, tgt_lang)]
    if not found:
        raise NativeError(f"the glossary has no terms for {tgt_lang!r}, only for {known}")
    if len(found) > 1:
        raise NativeError(f"{tgt_lang!r} could be the glossary's {' or '.join(found)}")
    return glossary[found[0]]


def _spelling(language: str) -> str:
    return language.lower().replace("-", "_")


def glossary_entries(glossary: object) -> ctypes.Array[ctypes.c_char_p] | None:
    """Returns the array of each term and then its translation, or None if there are none."""
    if glossary is None:
        return None
    if not isinstance(glossary, Mapping):
        kind = type(glossary).__name__
        raise TypeError(f"glossary must be a dict from terms to their translations, not {kind}")
    return _array("glossary", tuple(chain.from_iterable(glossary.items())))


def _array(option: str, texts: tuple[str, ...]) -> ctypes.Array[ctypes.c_char_p] | None:
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"{option} must hold only strings, not {type(text).__name__}")
    return _encoded(texts) if texts else None


# A job passes the same ban and glossaries with every batch, and they may be long.
_encoded = lru_cache(maxsize=8)(c_texts)
