"""Turns the options `ban` and `glossary` into what the C API takes."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, TypeGuard

from unity_ggml.native_loader.languages import are_same_language
from unity_ggml.native_loader.library import Handle, NativeError, c_texts


def banned_words(ban: object) -> ctypes.Array[ctypes.c_char_p] | None:
    """Returns the array for one word or a collection of them, or None if there are none."""
    if ban is None:
        return None
    if isinstance(ban, str):
        return c_texts([ban])
    # An iterator would be empty from the second call on, and so would ban nothing.
    if not isinstance(ban, Collection):
        raise TypeError(f"ban must be a list of words, not {type(ban).__name__}")
    return c_texts(_strings("ban", ban)) if ban else None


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


class _FixedTerms(dict[str, str]):
    """Terms that nobody changes, so a call need not go through them to find their index."""

    @cached_property
    def index(self) -> Handle:
        return _index_of(_strings("glossary", chain.from_iterable(self.items())))


def fixed(glossary: object) -> object:
    """Returns a copy of a glossary for a long run of calls, which then take no time over it."""
    if is_by_language(glossary):
        return {language: fixed(terms) for language, terms in glossary.items()}
    return _FixedTerms(glossary) if isinstance(glossary, Mapping) else glossary


def glossary_index(glossary: object) -> Handle | None:
    """Returns the runtime's index of some terms, or None if there are none."""
    if not isinstance(glossary, Mapping | None):
        kind = type(glossary).__name__
        raise TypeError(f"glossary must be a dict from terms to their translations, not {kind}")
    if not glossary:
        return None
    return (glossary if isinstance(glossary, _FixedTerms) else _FixedTerms(glossary)).index


def _strings(option: str, values: Iterable[Any]) -> tuple[str, ...]:
    texts = tuple(values)
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"{option} must hold only strings, not {type(text).__name__}")
    return texts


@lru_cache(maxsize=4)  # A program often passes the same terms with every call.
def _index_of(entries: tuple[str, ...]) -> Handle:
    return Handle("glossary", "glossary_new", c_texts(entries))
