"""Turns the options `ban` and `glossary` into the lists that the C API takes."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import chain

from unity_ggml.native_loader.library import c_texts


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


# A job passes the same ban and glossary with every batch, and they may be long.
_encoded = lru_cache(maxsize=2)(c_texts)
