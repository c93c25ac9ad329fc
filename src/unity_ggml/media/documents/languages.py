"""Models' language codes, as documents spell them."""

from __future__ import annotations

import re
from functools import lru_cache

import langcodes

_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa"}
# What follows the language in a POSIX locale, as in `de_DE.UTF-8` or `sr@latin`.
_LOCALE_DETAILS = re.compile(r"[.@].*")
_LOCALE_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}


@lru_cache
def _language(code: str | None) -> langcodes.Language | None:
    """Returns the language with its script, which is the likeliest if the code names none."""
    tag = _LOCALE_DETAILS.sub("", code or "")
    if not tag or not langcodes.tag_is_valid(tag):
        return None
    language = langcodes.get(tag).prefer_macrolanguage()
    if language.language is None:
        return None
    script = _LOCALE_SCRIPTS.get((code or "").partition("@")[2].lower(), language.maximize().script)
    # NLLB names Korean's alphabet, where locales name its mix with Han.
    return langcodes.Language.make(language.language, script="Kore" if script == "Hang" else script)


def short_code(code: str | None) -> str | None:
    """Returns `fr` for `fra`, `fra_Latn` or `fr-CA`, and None for what is not a language code."""
    language = _language(code)
    return language.language if language else None


@lru_cache
def language_tag(code: str | None) -> str | None:
    """Returns the short code, with the script if that is not the usual one, as in `zh-Hant`."""
    language = _language(code)
    if language is None:
        return None
    return language.language if language == _language(language.language) else language.to_tag()


def direction(code: str | None) -> str | None:
    """Returns `ltr` or `rtl`, and None for what is not a language code."""
    language = _language(code)
    if language is None:
        return None
    return "rtl" if language.script in _RIGHT_TO_LEFT else "ltr"


def are_different(first: str | None, second: str | None) -> bool:
    """Returns whether both are known, and differ in their language or their script."""
    # Models and documents call Bokmål by either code.
    tags = {"no" if tag == "nb" else tag for tag in map(language_tag, (first, second))}
    return None not in tags and len(tags) == 2
