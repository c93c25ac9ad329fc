"""Reads a document, hands it to its format, and splices the translations into its own text."""

from __future__ import annotations

import importlib
import os
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.output import atomic_output
from unity_ggml.formats.storage import Progress
from unity_ggml.native_loader import Translation
from unity_ggml.packages import require

if TYPE_CHECKING:
    from unity_ggml.media.documents.passages import Edit, Translate
    from unity_ggml.runtime import Model

MAX_DOCUMENT_BYTES = 10_000_000
_TEXTS_AT_ONCE = 256

# Each module has `translate(text, job)`. It is imported on use, as its library is slow to load.
_MODULES = {
    ".srt": "subrip",
    ".vtt": "webvtt",
    ".ass": "substation",
    ".ssa": "substation",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".po": "po",
    ".pot": "po",
}
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_LINE_END = re.compile(r"\r{0,2}\n|\r")


@dataclass(frozen=True)
class TranslatedDocument:
    text: str
    """The whole document, with the byte-order mark and the line endings of its source."""
    warnings: list[str]
    """Each starts with a line of the source, as in `line 12: `."""


def is_document(path: str | os.PathLike[str]) -> bool:
    """Returns whether the file's suffix is that of a format which `translate_document` knows."""
    return Path(path).suffix.lower() in _MODULES


def translate_document(
    model: Model, path: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any
) -> TranslatedDocument:
    """Writes a translation of the document to `output`, in the same format, and returns it.

    The options are those of `Model.translate`. `output` appears whole or not at all.
    """
    check_document_options(path, output, options)
    with atomic_output(Path(output), InputFiles([Path(path)])) as partial:
        document = translate_with_model(model, path, options)
        partial.write_bytes(document.text.encode())
    return document


def check_document_options(
    path: str | os.PathLike[str], output: str | os.PathLike[str], options: Mapping[str, Any]
) -> None:
    """Raises if `output` is named as another format, or if an option is not for documents."""
    suffix = Path(path).suffix
    if is_document(output) and _module(Path(output).suffix) != _module(suffix):
        raise UnityError(f"{output}: a translation keeps its format, so name a {suffix} file")
    for name in "raw", "speak", "prefix":
        if options.get(name):
            raise UnityError(f"`{name}` cannot be used with a document")


def translate_with_model(
    model: Model,
    path: str | os.PathLike[str],
    options: Mapping[str, Any],
    progress: Progress | None = None,
) -> TranslatedDocument:
    """Returns the translation of a file. `progress` counts its passages."""

    def translate(texts: list[str]) -> list[Translation]:
        translations: list[Translation] = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            translations += model.translate(texts[start : start + _TEXTS_AT_ONCE], **options)
            if progress:
                progress(len(translations), len(texts))
        return translations

    probe = model.translate("", **options)  # Checks the options, and spells the languages.
    if probe.language is None:
        raise UnityError("translating a document needs a target language")
    return translate_file(path, translate, src_lang=probe.source_language, tgt_lang=probe.language)


def translate_file(
    path: str | os.PathLike[str],
    translate: Translate,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
) -> TranslatedDocument:
    """Returns the translation of a file. The other arguments are those of `translate_text`."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise UnityError(f"{path}: cannot read: {error.strerror}") from None
    try:
        text = data.decode(errors="surrogateescape")
        return translate_text(text, path.suffix, translate, src_lang=src_lang, tgt_lang=tgt_lang)
    except UnityError as error:
        raise UnityError(f"{path}: {error}") from None


def translate_text(
    text: str,
    suffix: str,
    translate: Translate,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
) -> TranslatedDocument:
    """Returns the translation of a document whose format has this suffix, such as `.srt`.

    `translate` takes a list of texts with tags, and returns a translation of each. `src_lang`
    helps to find the sentences of subtitles, and `tgt_lang` gives a catalog its plural forms.
    """
    from unity_ggml.media.documents.passages import Job

    module = importlib.import_module(f"{__package__}.{_module(suffix)}")
    if len(text.encode(errors="replace")) > MAX_DOCUMENT_BYTES:
        raise UnityError(f"a document may have at most {MAX_DOCUMENT_BYTES:,} bytes; split it")
    body = text.removeprefix("\ufeff")
    plain = _LINE_END.sub("\n", body)
    if bad := _NOT_TEXT.search(plain):
        line = plain.count("\n", 0, bad.start()) + 1
        raise UnityError(
            f"line {line}: this is not UTF-8 text, or has a NUL character; save the file as UTF-8"
        )
    job = Job(translate, src_lang, tgt_lang)
    byte_order_mark = text[: len(text) - len(body)]
    translated = byte_order_mark + _splice(body, module.translate(plain, job))
    warnings = sorted(dict.fromkeys(job.warnings), key=lambda warning: warning[0])
    return TranslatedDocument(translated, [f"line {line}: {message}" for line, message in warnings])


def _module(suffix: str) -> str:
    if suffix.lower() not in _MODULES:
        raise UnityError(f"a document's name must end in one of {', '.join(_MODULES)}")
    module = _MODULES[suffix.lower()]
    if module == "po":
        require("a gettext catalog", "babel")
    return module


def _splice(text: str, edits: list[Edit]) -> str:
    """Returns the edited text. The edits count each line ending as one character."""
    endings, plain_offsets, extra_before = [], [], [0]
    for match in _LINE_END.finditer(text):
        endings.append(match[0])
        plain_offsets.append(match.start() - extra_before[-1])
        extra_before.append(extra_before[-1] + len(match[0]) - 1)
    endings.append(endings[-1] if endings else "\n")
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        row = bisect_left(plain_offsets, edit.start)
        parts.append(text[position : edit.start + extra_before[row]])
        parts.append(edit.text.replace("\n", endings[row]))
        position = edit.end + extra_before[bisect_left(plain_offsets, edit.end)]
    return "".join([*parts, text[position:]])
