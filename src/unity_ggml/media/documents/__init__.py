"""Translates subtitles, Markdown, HTML and gettext catalogs, and changes only their language."""

from unity_ggml.media.documents.files import (
    TranslatedDocument,
    is_document,
    translate_document,
    translate_file,
    translate_text,
)

__all__ = [
    "TranslatedDocument",
    "is_document",
    "translate_document",
    "translate_file",
    "translate_text",
]
