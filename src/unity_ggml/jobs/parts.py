"""The parts of a job. Each reads items from its sources, and writes their results to its files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from unity_ggml.formats import UnityError
from unity_ggml.jobs.items import Item, Result, text_item
from unity_ggml.jobs.request import Fields
from unity_ggml.jobs.sources import Source
from unity_ggml.media.documents import with_work_of
from unity_ggml.media.tables import Cells, Table, open_table, table_format, write_new_table
from unity_ggml.media.tables.corrections import find_lost_work
from unity_ggml.text_files import lines_of_file


class Part(Protocol):
    @property
    def outputs(self) -> Sequence[Path]: ...

    def items(self) -> Iterator[Item]:
        """Yields the same items at every call."""

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        """Writes what belongs in each of `outputs` to the path in the same place of `paths`."""


@dataclass(frozen=True)
class Lines:
    """A line for each line of text and each recording, in a file for each language."""

    sources: Sequence[Source]
    outputs: Sequence[Path]
    as_json: bool

    def items(self) -> Iterator[Item]:
        return _lines_and_recordings(self.sources)

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        # A bad item keeps its line, so that the others stay aligned with their sources.
        missing = "null" if self.as_json else ""
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths]
            for result in results:
                for file, text in zip(files, _cells(result, len(files)), strict=True):
                    line = missing if text is None else " ".join(text.splitlines())
                    file.write(f"{line}\n".encode())


@dataclass(frozen=True)
class WholeFile:
    """A document, or the subtitles of a recording, in a file for each language."""

    source: Source
    outputs: Sequence[Path]
    anchors: Sequence[str] = ()

    def items(self) -> Iterator[Item]:
        outputs = [path.absolute() for path in self.outputs]
        yield _file_item(self.source)._replace(outputs=outputs, anchors=self.anchors)

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        for path, output, text in zip(paths, self.outputs, next(results).texts, strict=False):
            path.write_bytes(with_work_of(output, text, self.source.encoding).encode())


@dataclass(frozen=True)
class TableCopy:
    """A table, with a new field for each language."""

    source: Source
    outputs: Sequence[Path]
    fields: Fields
    tgt_langs: Sequence[str]
    overwrite: bool

    def items(self) -> Iterator[Item]:
        options, file_name = self.fields.row_options(), self.source.name
        needs_own_target = "tgt_lang" in options and not self.tgt_langs
        for row in self._open().rows():
            name = f"{file_name}, {row.place}"
            if row.problem:
                yield Item(name, problem=row.problem, file=self.source.path)
                continue
            text, *values = row.values
            item = text_item(name, text, dict(zip(options, values, strict=True)))
            if item.source and needs_own_target and "tgt_lang" not in dict(item.options):
                item = Item(
                    name, problem=f"its {options['tgt_lang']!r} is empty; --to sets a default"
                )
            yield item._replace(file=self.source.path)

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        added = self.fields.added(self.tgt_langs)
        self._open().write(paths[0], (_cells(result, len(added)) for result in results))
        if not self.overwrite:
            _check_loses_no_work(self.outputs[0], paths[0], self.fields.text, added)

    def _open(self) -> Table:
        read = [self.fields.text, *self.fields.row_options().values()]
        added = self.fields.added(self.tgt_langs)
        return open_table(self.source.path, read, added, self.source.encoding)


@dataclass(frozen=True)
class NewTable:
    """A row for each line of text or each recording's path, with a field for each language."""

    sources: Sequence[Source]
    outputs: Sequence[Path]
    added: Sequence[str]
    overwrite: bool

    @property
    def first_column(self) -> str:
        return "path" if self.sources[0].kind == "recording" else "text"

    def items(self) -> Iterator[Item]:
        return _lines_and_recordings(self.sources)

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        rows = (
            [item.source if item.kind == "text" else item.name, *_cells(result, len(self.added))]
            for item, result in zip(self.items(), results, strict=True)
        )
        columns = [self.first_column, *self.added]
        write_new_table(paths[0], table_format(self.outputs[0]) or "", columns, rows)
        if not self.overwrite:
            _check_loses_no_work(self.outputs[0], paths[0], self.first_column, self.added)


@dataclass(frozen=True)
class Unreadable:
    """A file among many that could not be read, which is one bad item."""

    source: Source
    problem: str
    outputs: Sequence[Path] = ()

    def items(self) -> Iterator[Item]:
        yield Item(self.source.name, problem=self.problem)

    def write(self, paths: Sequence[Path], results: Iterator[Result]) -> None:
        pass


def _check_loses_no_work(output: Path, draft: Path, field: str, added: Sequence[str]) -> None:
    if output.is_file() and (lost := find_lost_work(output, draft, field, added)):
        raise UnityError(
            f"{output} has {lost}, which may be someone's work; move that file away or add"
            " --overwrite, and continue with --resume"
        )


def _lines_and_recordings(sources: Sequence[Source]) -> Iterator[Item]:
    for source in sources:
        if source.kind == "recording":
            yield _file_item(source)
            continue
        name = source.name
        for number, line in enumerate(lines_of_file(source.path, source.encoding), 1):
            yield text_item(f"{name}, line {number}", line, {})._replace(file=source.path)


def _file_item(source: Source) -> Item:
    # A worker of a cluster has another working folder.
    path = str(source.path.absolute())
    if source.kind == "document":
        return Item(source.name, "document", path, file=source.path)
    return Item(source.name, "recording", path, file=source.path, companions=source.companions)


def _cells(result: Result, num_languages: int) -> Cells:
    return result.texts or [None] * num_languages
