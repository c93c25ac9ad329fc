"""The runtime's sentence splitter."""

from __future__ import annotations

from unity_ggml.native_loader.arguments import check_text
from unity_ggml.native_loader.calls import all_good, call
from unity_ggml.native_loader.library import c_text, text


def split_sentences(source: str, lang: str | None = None) -> list[str]:
    """Returns the sentences of a text without markup. `lang` picks the abbreviations."""
    check_text("source", source)
    data, language = c_text(source), c_text(lang) if lang else None
    found = call(
        "split_sentences", data, language, get="span", read=lambda c: data[c.start : c.end]
    )
    return list(map(text, all_good(found)))
