"""Chooses among the variants of a release, each of which is one type in one format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from unity_ggml.base.errors import UnityError

Entry = dict[str, Any]
"""One of a manifest's `variants`."""

DEFAULT_TYPE = "q8_0"


def choose_variant(variants: Sequence[Entry], type: str | None, where: str) -> Entry:
    """Returns the variant of this type, in GGUF if there is a choice. `where` is for errors.

    With no type, it returns the release's only type, or else `DEFAULT_TYPE`.
    """
    types = types_of(variants)
    wanted = type or default_type(variants)
    if wanted is None:
        raise UnityError(
            f"{where} has several types ({', '.join(types)}); choose one, as in {where}:{types[0]}"
        )
    matching = [each for each in variants if each["type"] == wanted]
    if not matching:
        matching = [each for each in variants if each["type"].lower() == wanted.lower()]
    if not matching:
        raise UnityError(f"{where} has no type {wanted!r}; it has {', '.join(types)}")
    return next((each for each in matching if each["format"] == "gguf"), matching[0])


def types_of(variants: Sequence[Entry]) -> list[str]:
    """Returns each type once, in the manifest's order, which has the largest first."""
    return list(dict.fromkeys(each["type"] for each in variants))


def default_type(variants: Sequence[Entry]) -> str | None:
    """Returns the type that is loaded when none is named, or None if the user must choose."""
    types = types_of(variants)
    if len(types) == 1:
        return types[0]
    return DEFAULT_TYPE if DEFAULT_TYPE in types else None
