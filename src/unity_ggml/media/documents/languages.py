"""Models' language codes, as documents spell them."""

from __future__ import annotations

import langcodes


def short_code(code: str | None) -> str | None:
    """Returns `fr` for `fra`, `fra_Latn` or `fr-CA`, and None for what is not a language code."""
    if not code or not langcodes.tag_is_valid(code):
        return None
    return langcodes.get(code).prefer_macrolanguage().language


def are_different(first: str | None, second: str | None) -> bool:
    """Returns whether both are known, and are not the same language."""
    codes = {short_code(first), short_code(second)}
    return None not in codes and len(codes) == 2
