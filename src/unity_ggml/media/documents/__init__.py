"""Translates subtitles, Markdown, HTML and gettext catalogs, and changes only their language."""

from unity_ggml.media.documents.files import (
    MAX_DOCUMENT_BYTES,
    TranslatedDocument,
    check_document_options,
    is_document,
    translate_document,
    translate_file,
    translate_text,
    translate_with_model,
)

__all__ = [
    "MAX_DOCUMENT_BYTES",
    "TranslatedDocument",
    "check_document_options",
    "is_document",
    "translate_document",
    "translate_file",
    "translate_text",
    "translate_with_model",
]
