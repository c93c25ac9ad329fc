"""The runtime's sentence splitter."""

from __future__ import annotations

import ctypes

from unity_ggml.native_loader.library import c_text, library, text
from unity_ggml.native_loader.structures import Span


def split_sentences(source: str, lang: str | None = None) -> list[str]:
    """Returns the sentences of a text without markup. `lang` picks the abbreviations."""
    if not isinstance(source, str):
        raise TypeError(f"`source` must be a str, not {type(source).__name__}")
    data = c_text(source)
    spans, count = ctypes.POINTER(Span)(), ctypes.c_size_t()
    library().unity_split_sentences(data, c_text(lang) if lang else None, spans, count)
    return [text(data[span.start : span.end]) for span in spans[: count.value]]
