"""The parts of a job. Each reads items from its sources, and writes their results to its files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from unity_ggml.base.errors import UnityError
from unity_ggml.jobs.inputs import Input
from unity_ggml.jobs.items import Done, Item, Items, Result, cell_item
from unity_ggml.jobs.request import Fields
from unity_ggml.media.documents.files import with_work_of
from unity_ggml.media.tables import Cells, Table, open_table, table_format, write_new_table
from unity_ggml.media.tables.corrections import find_lost_work


class LostWorkError(UnityError):
    """An output would replace what someone has written."""


class Part(Protocol):
    @property
    def outputs(self) -> Sequence[Path]: ...

    def items(self) -> Items:
        """Yields the same items at every call."""

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        """Writes what belongs in each of `outputs` to the path in the same place of `paths`."""


@dataclass(frozen=True)
class Lines:
    """A line for each line of text and each recording, in a file for each language."""

    sources: Sequence[Input]
    outputs: Sequence[Path]
    as_json: bool

    def items(self) -> Items:
        return _lines_and_recordings(self.sources)

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        # A bad item keeps its line, so that the others stay aligned with their sources.
        missing = "null" if self.as_json else ""
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths]
            for _, result in done:
                for file, text in zip(files, _cells(result, len(files)), strict=True):
                    line = missing if text is None else " ".join(text.splitlines())
                    file.write(f"{line}\n".encode())


@dataclass(frozen=True)
class WholeFile:
    """A document, or the subtitles of a recording, in a file for each language."""

    source: Input
    outputs: Sequence[Path]
    anchors: Sequence[str] = ()

    def items(self) -> Items:
        outputs = [path.absolute() for path in self.outputs]
        for item in self.source.items():
            yield item and item._replace(outputs=outputs, anchors=self.anchors)

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        [(_, result)] = done
        for path, output, text in zip(paths, self.outputs, result.texts, strict=True):
            path.write_bytes(with_work_of(output, text, self.source.encoding).encode())


@dataclass(frozen=True)
class TableCopy:
    """A table, with a new field for each text and language. Each text of a row is an item."""

    source: Input
    outputs: Sequence[Path]
    fields: Fields
    tgt_langs: Sequence[str]
    overwrite: bool

    def items(self) -> Items:
        texts, options, file = self.fields.texts, self.fields.row_options(), self.source.name
        needs_own_target = "tgt_lang" in options and not self.tgt_langs
        for row in self._open().rows():
            unit, number = row.place.split()
            own = dict(zip(options, row.values[len(texts) :], strict=False))
            for index, field in enumerate(texts):
                name = f"{file}, {row.place}" + (f", {field}" if len(texts) > 1 else "")
                item = Item(
                    name, {"file": file, unit: int(number), "field": field}, self.source.state
                )
                if row.problem or field in row.absent:
                    yield item._replace(problem=row.problem or f"it has no field {field!r}")
                    continue
                item = cell_item(item, row.values[index], own)
                if item.source and needs_own_target and "tgt_lang" not in dict(item.options):
                    problem = f"its {options['tgt_lang']!r} is empty; --to sets a default"
                    item = item._replace(problem=problem)
                yield item
        self.source.state.check_unchanged()

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        texts, added = self.fields.texts, self.fields.added(self.tgt_langs)
        width = len(added) // len(texts)
        cells = (cell for _, result in done for cell in _cells(result, width))
        self._open().write(paths[0], zip(*[cells] * len(added), strict=False))
        for index, field in enumerate([] if self.overwrite else texts):
            own = added[index * width : (index + 1) * width]
            _check_loses_no_work(self.outputs[0], paths[0], field, own)

    def _open(self) -> Table:
        added = self.fields.added(self.tgt_langs)
        return open_table(self.source.path, self.fields.read(), added, self.source.encoding)


@dataclass(frozen=True)
class NewTable:
    """A row for each line of text or each recording's path, with a field for each language."""

    sources: Sequence[Input]
    outputs: Sequence[Path]
    added: Sequence[str]
    overwrite: bool

    @property
    def first_column(self) -> str:
        return "path" if self.sources[0].kind == "recording" else "text"

    def items(self) -> Items:
        return _lines_and_recordings(self.sources)

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        def first_cell(item: Item) -> str | None:
            return None if item.problem else item.source if item.kind == "text" else item.name

        rows = ([first_cell(item), *_cells(result, len(self.added))] for item, result in done)
        columns = [self.first_column, *self.added]
        write_new_table(paths[0], table_format(self.outputs[0]) or "", columns, rows)
        if not self.overwrite:
            _check_loses_no_work(self.outputs[0], paths[0], self.first_column, self.added)


@dataclass(frozen=True)
class Unreadable:
    """A file among many that could not be read, which is one bad item."""

    source: Input
    problem: str
    outputs: Sequence[Path] = ()

    def items(self) -> Items:
        yield Item(self.source.name, {"file": self.source.name}, problem=self.problem)

    def write(self, paths: Sequence[Path], done: Iterable[Done]) -> None:
        pass


def _check_loses_no_work(output: Path, draft: Path, field: str, added: Sequence[str]) -> None:
    if output.is_file() and (lost := find_lost_work(output, draft, field, added)):
        raise LostWorkError(
            f"{output} has {lost}, which may be someone's work; move that file away or add"
            " --overwrite, and continue with --resume"
        )


def _lines_and_recordings(sources: Sequence[Input]) -> Items:
    for source in sources:
        yield from source.items()
        # One that was emptied gives no item, but would move the later items into its place.
        source.state.check_unchanged()


def _cells(result: Result, num_languages: int) -> Cells:
    return result.texts or [None] * num_languages
