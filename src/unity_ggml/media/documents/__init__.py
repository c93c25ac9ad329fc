"""Translates subtitles, Markdown, HTML and gettext catalogs, and changes only their language."""

from unity_ggml.media.documents.files import (
    MAX_DOCUMENT_BYTES,
    TranslatedDocument,
    is_document,
    translate_document,
    translate_file,
    translate_text,
)

__all__ = [
    "MAX_DOCUMENT_BYTES",
    "TranslatedDocument",
    "is_document",
    "translate_document",
    "translate_file",
    "translate_text",
]
