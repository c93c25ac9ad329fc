"""Translates subtitles, Markdown, HTML and gettext catalogs, and changes only their language."""

from unity_ggml.media.documents.files import (
    TranslatedDocument,
    check_document_options,
    check_replaces_no_catalog,
    is_document,
    linked_anchors,
    translate_document,
    translate_file,
    translate_text,
    translate_with_model,
    with_work_of,
)

__all__ = [
    "TranslatedDocument",
    "check_document_options",
    "check_replaces_no_catalog",
    "is_document",
    "linked_anchors",
    "translate_document",
    "translate_file",
    "translate_text",
    "translate_with_model",
    "with_work_of",
]
