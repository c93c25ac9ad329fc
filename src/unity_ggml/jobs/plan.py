"""Decides which files a job writes, and reads every input once to find mistakes early."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import check_distinct, check_not_a_model, check_separate
from unity_ggml.file_kinds import check_can_hold_text, check_is_plain_text
from unity_ggml.jobs.inputs import Input, files_of_model, find_sources, names_many
from unity_ggml.jobs.items import Items
from unity_ggml.jobs.parts import Lines, NewTable, Part, TableCopy, Unreadable, WholeFile
from unity_ggml.jobs.request import Fields, Request
from unity_ggml.jobs.worker import blame
from unity_ggml.media.documents.files import (
    check_document_options,
    check_replaces_no_catalog,
    linked_anchors,
)
from unity_ggml.media.tables import FIELDS_NEED_A_TABLE, check_library, table_format

LANGUAGE_MARK = "{lang}"


@dataclass(frozen=True)
class JobPlan:
    model: Path
    model_state: InputFiles
    options: Mapping[str, Any]
    """All that decides the output, besides the model and the sources."""
    sources: Sequence[Input]
    parts: Sequence[tuple[Part, int]]
    """Each with its number of items."""
    journal_folder: Path
    errors_file: Path
    flags_file: Path

    @property
    def num_items(self) -> int:
        return sum(num_items for _, num_items in self.parts)

    @property
    def kinds(self) -> set[str]:
        return {source.kind for source in self.sources}

    def items(self) -> Items:
        for part, _ in self.parts:
            yield from part.items()

    def check_unchanged(self) -> None:
        for state in self.model_state, *(source.state for source in self.sources):
            state.check_unchanged()


def plan_of_part(
    part: Part,
    model: Path,
    options: Mapping[str, Any],
    sources: Sequence[Input],
    other_inputs: Sequence[Path] = (),
) -> JobPlan:
    """Returns the plan of a job that writes one file."""
    state, own_files = InputFiles(files_of_model(model)), _own_files_beside(part.outputs[0])
    plan = JobPlan(model, state, options, sources, [_counted(part)], *own_files)
    _check_outputs(plan, other_inputs)
    return plan


def make_plan(request: Request, note: Callable[[str], None]) -> JobPlan:
    """Returns the plan of a job that translates."""
    is_folder = _writes_a_folder(request)
    # The job's own files are named after the output, with every language in the place of one.
    base = Path(request.output.replace(LANGUAGE_MARK, ",".join(request.settings.tgt_langs)))
    if LANGUAGE_MARK in request.output and not request.settings.tgt_langs:
        raise UnityError(f"{LANGUAGE_MARK} in the output's name needs --to")
    if is_folder and LANGUAGE_MARK not in request.output:
        own_files = base / ".unity-job", base / "unity-errors.jsonl", base / "unity-flags.jsonl"
    else:
        own_files = _own_files_beside(_up_to_language(base, request.output))

    glossaries = [Path(request.glossary_file)] if request.glossary_file else []
    left_out = [*own_files, *glossaries]
    if is_folder:
        left_out += [*_for_each_language(request.output, request), *_language_folders(request)]
    sources = [
        source
        for names, is_audio in [(request.inputs, False), (request.audio, True)]
        for name in names
        for source in find_sources(name, is_audio, request, left_out, note)
    ]
    _check_kinds(request, sources, is_folder)
    _check_options_apply(request, sources, is_folder)

    state = InputFiles(files_of_model(request.model))
    if is_folder:
        documents = (source.path for source in sources if source.kind == "document")
        anchors = linked_anchors(documents, request.settings.encoding)
        parts = [_counted_or_unreadable(s, request, anchors.get(s.path, [])) for s in sources]
    else:
        parts = [_counted(_only_part(sources, request))]
    plan = JobPlan(request.model, state, _options_of(request), sources, parts, *own_files)
    _check_outputs(plan, glossaries)
    for part, _ in parts:
        for output in part.outputs:
            check_can_hold_text(output)
            if not (isinstance(part, WholeFile) and part.source.kind == "document"):
                check_replaces_no_catalog(output)
    return plan


def _options_of(request: Request) -> dict[str, Any]:
    settings = request.settings
    return {
        **settings.options,
        "tgt_lang": list(settings.tgt_langs),
        "json": settings.as_json,
        "format": settings.subtitles,
        "encoding": settings.encoding,
        **{f"{role} field": name for role, name in asdict(request.fields).items()},
    }


def _own_files_beside(output: Path) -> tuple[Path, Path, Path]:
    """Returns the journal's folder, the errors file and the flags file."""
    name, beside = output.name, output.with_name
    return beside(f".{name}.job"), beside(f"{name}.errors.jsonl"), beside(f"{name}.flags.jsonl")


def _writes_a_folder(request: Request) -> bool:
    output = Path(request.output)
    if request.output.endswith("/") or output.is_dir():
        return True
    has_many = any(map(names_many, [*request.inputs, *request.audio]))
    return has_many and not output.suffix and not output.exists()


def _up_to_language(path: Path, template: str) -> Path:
    """Returns `path` without the names that follow the one which held `{lang}`."""
    for index, name in enumerate(Path(template).parts):
        if LANGUAGE_MARK in name:
            return Path(*path.parts[: index + 1])
    return path


def _for_each_language(template: str, request: Request) -> list[Path]:
    if LANGUAGE_MARK not in template:
        return [Path(template)]
    return [Path(template.replace(LANGUAGE_MARK, each)) for each in request.settings.tgt_langs]


def _output_for_tables(request: Request) -> Path:
    """Returns the one file or folder that tables go to, whatever the number of languages."""
    outputs = _for_each_language(request.output, request)
    if len(outputs) > 1:
        raise UnityError(f"a table gets a field for each language; remove {LANGUAGE_MARK}")
    return outputs[0]


def _language_folders(request: Request) -> list[Path]:
    """Returns the folder of outputs for each language."""
    folders = _for_each_language(request.output, request)
    if len(folders) < len(request.settings.tgt_langs):
        return [folders[0] / language for language in request.settings.tgt_langs]
    return folders


def _makes_new_table(request: Request, sources: Sequence[Input]) -> bool:
    """Returns whether lines or recordings are to become the rows of a table."""
    if request.settings.as_json or request.settings.subtitles or not table_format(request.output):
        return False
    return all(source.kind in ("text", "recording") for source in sources)


def _check_kind(source: Input, request: Request) -> None:
    if source.kind == "text":
        src_lang = request.settings.options.get("src_lang")
        check_is_plain_text(source.path, src_lang, plain_lines=request.plain_lines)


def _check_kinds(request: Request, sources: Sequence[Input], is_folder: bool) -> None:
    """Refuses a file of a kind that we cannot read, unless it can be one bad item among others."""
    named = set(map(Path, request.inputs))
    refusals = []
    for source in sources:
        try:
            _check_kind(source, request)
        except UnityError as error:
            if source.path in named or not is_folder:
                raise
            refusals.append(error)
    if refusals and len(refusals) == len(sources):
        raise refusals[0]


def _check_options_apply(request: Request, sources: Sequence[Input], is_folder: bool) -> None:
    settings, fields = request.settings, request.fields
    kinds = {source.kind for source in sources}
    makes_table = not is_folder and _makes_new_table(request, sources)
    unread = Fields(output=fields.output) if makes_table else Fields()
    if "table" not in kinds and fields != unread:
        raise UnityError(FIELDS_NEED_A_TABLE)
    if settings.as_json and (kinds & {"table", "document"} or settings.subtitles):
        raise UnityError("--json is for text files and recordings; other files keep their format")
    if settings.subtitles and "recording" not in kinds:
        raise UnityError("--format needs recordings")
    output_format = None if is_folder else table_format(request.output)
    if settings.as_json and output_format not in (None, "JSON Lines"):
        raise UnityError(f"--json writes JSON Lines, and not {output_format}; name a .jsonl file")
    check_library(output_format)
    for source in sources:
        if source.kind == "document":
            output = source.path if is_folder else request.output
            check_document_options(source.path, output, settings.options)


def _only_part(sources: Sequence[Input], request: Request) -> Part:
    """Returns the part for a job whose output is a file."""
    settings, output = request.settings, request.output
    for source in sources:
        needs_own_file = source.kind in ("table", "document") or settings.subtitles
        if needs_own_file and len(sources) > 1:
            raise UnityError(
                f"{source.name} needs an output of its own; name a folder, as in -o translated/"
            )
    first = sources[0]
    if first.kind == "table" or _makes_new_table(request, sources):
        outputs = [_output_for_tables(request)]
        if first.kind != "table":
            return _new_table(sources, outputs, request)
        if table_format(output) != table_format(first.path):
            raise UnityError(
                f"{output}: a table keeps its format, so name a {first.path.suffix} file"
            )
        return TableCopy(first, outputs, request.fields, settings.tgt_langs, request.overwrite)

    outputs = _for_each_language(output, request)
    if len(outputs) < len(settings.tgt_langs):
        example = Path(output).with_suffix(f".{LANGUAGE_MARK}{Path(output).suffix}")
        raise UnityError(f"each language needs a file of its own, as in -o '{example}'")
    if first.kind == "document" or settings.subtitles:
        return WholeFile(first, outputs)
    return Lines(sources, outputs, settings.as_json)


def _new_table(sources: Sequence[Input], outputs: list[Path], request: Request) -> NewTable:
    if len({source.kind for source in sources}) > 1:
        raise UnityError("a table is made of text files or of recordings; run them apart")
    added = request.fields.added(request.settings.tgt_langs)
    table = NewTable(sources, outputs, added, request.overwrite)
    if table.first_column in table.added:
        raise UnityError(f"the sources go in {table.first_column!r}; choose another --output-field")
    return table


def _part_in_folder(source: Input, request: Request, anchors: Sequence[str]) -> Part:
    settings = request.settings
    if source.kind == "table":
        output = _output_for_tables(request) / source.relative
        return TableCopy(source, [output], request.fields, settings.tgt_langs, request.overwrite)

    relative = source.relative
    if settings.as_json:
        relative = relative.with_suffix(".jsonl")
    elif source.kind == "recording":
        relative = relative.with_suffix(f".{settings.subtitles or 'txt'}")
    outputs = [folder / relative for folder in _language_folders(request)]
    if source.kind == "recording" and not request.overwrite:
        # People keep a recording's transcript and subtitles under the very names that we choose.
        beside = [each for each in outputs if each.parent.resolve() == source.path.parent.resolve()]
        source = replace(source, companions=[each.absolute() for each in beside])
    if source.kind == "document" or (source.kind == "recording" and settings.subtitles):
        return WholeFile(source, outputs, anchors)
    return Lines([source], outputs, settings.as_json)


def _counted(part: Part) -> tuple[Part, int]:
    return part, sum(item is not None for item in part.items())


def _counted_or_unreadable(
    source: Input, request: Request, anchors: Sequence[str]
) -> tuple[Part, int]:
    part = _part_in_folder(source, request, anchors)
    try:
        _check_kind(source, request)
        return _counted(part)
    except Exception as error:
        return _counted(Unreadable(source, blame(error, str(source.path))))


def _check_outputs(plan: JobPlan, other_inputs: Sequence[Path]) -> None:
    """Refuses an output that would replace an input, a model or another output."""
    inputs = [*plan.model_state, *(source.path for source in plan.sources), *other_inputs]
    input_with_id = {_file_id(path): path for path in inputs if path.exists()}
    outputs = [plan.errors_file, plan.flags_file]
    outputs += [path for part, _ in plan.parts for path in part.outputs]
    for output in outputs:
        same_file = input_with_id.get(_file_id(output)) if output.exists() else None
        check_distinct(output, [same_file])
        check_not_a_model(output)
    check_separate([plan.journal_folder, *outputs])


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
