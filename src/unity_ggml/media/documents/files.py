"""Reads a document, hands it to its format, and splices the translations into its own text."""

from __future__ import annotations

import codecs
import importlib
import os
import re
import sys
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import atomic_output
from unity_ggml.base.progress import Progress
from unity_ggml.file_kinds import check_can_hold_text, check_not_binary, suffix_of
from unity_ggml.media.brief import Translator
from unity_ggml.media.documents.anchors import anchors_linked_between
from unity_ggml.native_loader import NativeError, NativeModel, TranslateOptions
from unity_ggml.packages import require
from unity_ggml.text_encodings import Decoder, needs_mark
from unity_ggml.text_files import line_problem

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from unity_ggml.media.documents.passages import Edit, Translate

MAX_DOCUMENT_BYTES = 10_000_000

# Each module has `translate(text, task)`, which gives edits in their order. It is imported on use,
# as its library is slow to load.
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
# gettext refuses a byte-order mark, and it would hide the front matter of Markdown.
_MODULES_THAT_GAIN_A_MARK = ("subrip", "substation")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_LINE_END = re.compile(r"\r{0,2}\n|\r")


@dataclass(frozen=True)
class TranslatedDocument:
    text: str
    """The whole document, to be saved as UTF-8, with the line endings of its source."""
    warnings: list[str]
    """Each starts with a line of the source, as in `line 12: `."""


def is_document(path: PathLike) -> bool:
    """Returns whether the file's suffix is that of a format which `translate_document` knows."""
    return suffix_of(path) in _MODULES


def is_catalog(path: PathLike) -> bool:
    return _MODULES.get(suffix_of(path)) == "po"


def translate_document(
    model: NativeModel,
    path: PathLike,
    output: PathLike,
    *,
    encoding: str | None = None,
    **options: Unpack[TranslateOptions],
) -> TranslatedDocument:
    """Writes a translation of the document to `output`, in the same format, and returns it.

    `encoding` is that of a file without a byte-order mark, by default UTF-8. The other options are
    those of `LoadedModel.translate`. `output` appears whole or not at all. If it is a catalog that
    exists, its translations are kept.
    """
    check_document_options(path, output, options)
    with atomic_output(Path(output), InputFiles([Path(path)])) as new_file:
        translator = Translator(model, options)
        (document,) = translate_with_model(translator, path, [output], encoding=encoding)
        document = replace(document, text=with_work_of(output, document.text, encoding))
        new_file.write_bytes(document.text.encode())
    return document


def check_document_options(path: PathLike, output: PathLike, options: Mapping[str, Any]) -> None:
    """Raises if `output` is named as another format, or if an option is not for documents."""
    check_not_binary(path)
    suffix = Path(path).suffix
    if is_document(output) and _module(Path(output).suffix) != _module(suffix):
        raise UnityError(f"{output}: a translation keeps its format, so name a {suffix} file")
    for name in "raw", "speak", "prefix":
        if options.get(name):
            raise UnityError(f"`{name}` cannot be used with a document")
    check_can_hold_text(output)


def check_replaces_no_catalog(output: PathLike) -> None:
    """Refuses to write anything but a catalog over one, which may hold reviewed translations."""
    if is_catalog(output) and Path(output).is_file():
        raise UnityError(
            f"{output} is a catalog, whose translations would be lost; choose another name"
        )


def translate_with_model(
    translator: Translator,
    path: PathLike,
    outputs: Sequence[PathLike | None],
    progress: Progress | None = None,
    *,
    encoding: str | None = None,
    anchors: Collection[str] = (),
) -> list[TranslatedDocument]:
    """Returns a file's translation into each language, as `translate_file` does.

    Its passages are encoded once for all the languages. `progress` counts them.
    """
    waiting: list[dict[str, str]] = [{} for _ in outputs]

    def translate(answers: dict[str, str], texts: list[str]) -> list[str]:
        new_texts = [text for text in texts if text not in answers]
        for text, row in zip(new_texts, translator.briefly(new_texts), strict=True):
            if isinstance(row, NativeError):
                raise row
            for each, answer in zip(waiting, row, strict=True):
                each[text] = answer
            if progress:
                progress(len(answers), len(texts))
        return list(map(answers.pop, texts))

    documents = []
    for codes, output, answers in zip(translator.resolve(), outputs, waiting, strict=True):
        if codes.tgt_lang is None:
            raise UnityError(
                "translating a document needs a target language; --plain-lines reads it as lines"
            )
        document = translate_file(
            path,
            partial(translate, answers),
            src_lang=codes.src_lang,
            tgt_lang=codes.tgt_lang,
            encoding=encoding,
            output=output,
            anchors=anchors,
        )
        documents.append(document)
    return documents


def translate_file(
    path: PathLike,
    translate: Translate,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    encoding: str | None = None,
    output: PathLike | None = None,
    anchors: Collection[str] = (),
) -> TranslatedDocument:
    """Returns the translation of a file. The other arguments are those of `translate_text`.

    `encoding` is that of a file without a byte-order mark. `output` is where you mean to write the
    result: a catalog that is there keeps its translations.
    """
    path = Path(path)
    existing = _existing_catalog(output, encoding) if output and is_catalog(path) else None
    try:
        text = _read(path, encoding)
        return translate_text(
            text,
            path.suffix,
            translate,
            src_lang=src_lang,
            tgt_lang=tgt_lang,
            existing=existing,
            anchors=anchors,
        )
    except NativeError:
        raise  # The model or the device has failed, and callers tell that by the error's class.
    except UnityError as error:
        raise UnityError(f"{path}: {error}") from None


def linked_anchors(paths: Iterable[Path], encoding: str | None) -> dict[Path, list[str]]:
    """Returns for each Markdown file among these the anchors in it that the others link to."""

    def texts() -> Iterator[tuple[Path, str]]:
        for path in paths:
            if _MODULES.get(suffix_of(path)) == "markdown":
                with suppress(UnityError):  # It fails when its turn comes to be translated.
                    yield path, _read(path, encoding)

    return anchors_linked_between(texts())


def with_work_of(output: PathLike, text: str, encoding: str | None) -> str:
    """Returns a translated document, with the translations that a catalog at `output` has now.

    Call this just before writing, as someone may have reviewed it while the model ran.
    """
    existing = _existing_catalog(output, encoding)
    if existing is None or not _plain(existing).strip():
        return text
    from unity_ggml.media.documents import po  # Slow to import.

    with errors_about(output):
        return _saved_like(existing, po.add_to(_plain(existing), _plain(text)))


def _existing_catalog(output: PathLike, encoding: str | None) -> str | None:
    if not is_catalog(output) or not Path(output).is_file():
        return None
    import polib  # Slow to import.

    # The source's encoding says nothing of this file, which an earlier run may have made UTF-8.
    declared = polib.detect_encoding(os.fspath(output)) if encoding else None
    with errors_about(f"cannot keep the translations of {output}"):
        return _read(Path(output), declared)


def _read(path: Path, encoding: str | None) -> str:
    """Returns a document's text, after a byte-order mark if its translation should have one."""
    module = _module(path.suffix)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise UnityError(f"cannot read: {error.strerror}") from None
    _check_size(len(data))
    has_mark = data.startswith(codecs.BOM_UTF8) or (
        module in _MODULES_THAT_GAIN_A_MARK and needs_mark(data, encoding)
    )
    return ("\ufeff" if has_mark else "") + Decoder(encoding).decode_whole(data)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_DOCUMENT_BYTES:
        raise UnityError(f"a document may have at most {MAX_DOCUMENT_BYTES:,} bytes; split it")


def translate_text(
    text: str,
    suffix: str,
    translate: Translate,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    existing: str | None = None,
    anchors: Collection[str] = (),
) -> TranslatedDocument:
    """Returns the translation of a document whose format has this suffix, such as `.srt`.

    `translate` takes a list of texts with tags, and returns a translation of each. `src_lang`
    helps to find the sentences of subtitles, and `tgt_lang` gives a catalog its plural forms.
    `existing` is the text of a catalog whose translations are to be kept. `anchors` are those of
    a Markdown file's headings that other files link to.
    """
    from unity_ggml.media.documents.passages import Task, edited

    module = importlib.import_module(f"{__package__}.{_module(suffix)}")
    _check_size(len(text.encode(errors="replace")))
    plain = _plain(text)
    if bad := _NOT_TEXT.search(plain):
        line = plain.count("\n", 0, bad.start()) + 1
        raise UnityError(f"line {line}: {line_problem(bad[0])}")
    task = Task(
        translate,
        src_lang,
        tgt_lang,
        existing=existing and _plain(existing),
        linked_anchors=anchors,
    )
    edits = module.translate(plain, task)
    if existing and _plain(existing).strip():
        translated = _saved_like(existing, edited(plain, edits))
    else:
        translated = _mark_of(text) + _splice(text.removeprefix("\ufeff"), edits)
    warnings = sorted(dict.fromkeys(task.warnings), key=lambda warning: warning[0])
    return TranslatedDocument(translated, [f"line {line}: {message}" for line, message in warnings])


def _plain(text: str) -> str:
    text = text.removeprefix("\ufeff")
    return _LINE_END.sub("\n", text) if "\r" in text else text


def _saved_like(existing: str, plain: str) -> str:
    """Returns a catalog with the mark and line ending of the one it replaces, for a small diff."""
    ending = _LINE_END.search(existing)
    return _mark_of(existing) + plain.replace("\n", ending[0] if ending else "\n")


def _mark_of(text: str) -> str:
    return "\ufeff" if text.startswith("\ufeff") else ""


def _module(suffix: str) -> str:
    if suffix.lower() not in _MODULES:
        raise UnityError(f"a document's name must end in one of {', '.join(_MODULES)}")
    module = _MODULES[suffix.lower()]
    if module == "po":
        require("a gettext catalog", "babel")
    return module


def _splice(text: str, edits: Iterable[Edit]) -> str:
    """Returns the edited text. The edits count each line ending as one character."""
    from unity_ggml.media.documents.passages import Edit, spliced  # Slow to import.

    if "\r" not in text:
        return spliced(text, edits)
    endings, plain_offsets, extra_before = [], array("i"), array("i", [0])
    for match in _LINE_END.finditer(text):
        endings.append(sys.intern(match[0]))
        plain_offsets.append(match.start() - extra_before[-1])
        extra_before.append(extra_before[-1] + len(match[0]) - 1)
    endings.append(endings[-1])

    def in_text(edit: Edit) -> Edit:
        row, last_row = (bisect_left(plain_offsets, offset) for offset in (edit.start, edit.end))
        start, end = edit.start + extra_before[row], edit.end + extra_before[last_row]
        return Edit(start, end, edit.text.replace("\n", endings[row]))

    return spliced(text, map(in_text, edits))
