"""Starts the job that `translate -o` asks for, and shows how it goes."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from unity_ggml.cli.job_options import JobOptions, is_printed
from unity_ggml.cli.term_options import GlossaryFile
from unity_ggml.cli.translation_job import check_text_options, note
from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.jobs import Fields, Request, Settings, Watcher, run_job
from unity_ggml.jobs.plan import Plan, files_of_model
from unity_ggml.jobs.run import RunBatches
from unity_ggml.jobs.sources import names_many
from unity_ggml.media.tables import table_format
from unity_ggml.model import LoadedModel

_FAILURES_SHOWN = 20
_LOG_SECONDS = 30


def run_long_job(
    file: Path,
    inputs: Sequence[str],
    audio: Sequence[str],
    output: str | None,
    flags: JobOptions,
    options: dict[str, Any],
    *,
    glossary: GlossaryFile,
    encoding: str | None,
    plain_lines: bool,
    as_json: bool,
    subtitles: str | None,
    threads: int | None,
    device: str,
) -> None:
    tgt_langs = _split_languages(options.pop("tgt_lang"))
    fields = Fields(
        text=flags.field or Fields.text,
        output=flags.output_field or Fields.output,
        src_lang=flags.from_field,
        tgt_lang=flags.to_field,
        prefix=flags.prefix_field,
    )
    model_files = InputFiles(files_of_model(file))
    # With Ray, the model here only checks the options, and this machine may have no GPU.
    model = LoadedModel(file, threads, device="cpu" if flags.ray else device)
    options["glossary"] = glossary.read(model, options)
    settings = Settings(tgt_langs, options, as_json, subtitles, encoding)
    with _destination(output, [*inputs, *audio]) as name:
        request = Request(
            file, name, inputs, audio, settings, fields, glossary.path, plain_lines, flags.overwrite
        )
        runner: LoadedModel | RunBatches = model
        if flags.ray:
            from unity_ggml.jobs.ray_runner import RayRunner  # Slow to import.

            runner = RayRunner(request, flags.ray, flags.ray_workers, threads, device)
        display = _Display(model, request, model_files, shows_every_failure=is_printed(output))
        with closing(display):
            try:
                report = run_job(request, runner, resume=flags.resume, watcher=display)
            except KeyboardInterrupt:
                if not is_printed(output):
                    display.note("Run the command again with --resume to continue.")
                raise
    if report.num_failed:
        where = "" if is_printed(output) else f"; {report.errors_file} lists them"
        raise UnityError(f"{report.num_failed:,} of {report.num_items:,} items failed{where}")


@contextmanager
def _destination(output: str | None, inputs: Sequence[str]) -> Iterator[str]:
    """Yields the name to write to. A table that is to be printed goes through a temporary file."""
    if output is not None and output != "-":
        yield output
        return
    table = next(filter(table_format, inputs))
    if len(inputs) > 1 or names_many(table):
        raise click.UsageError(f"{table} needs an output of its own; add -o FOLDER/")
    if table_format(table) == "Parquet":
        raise click.UsageError(f"{table} cannot be printed; name a .parquet file with -o")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table{Path(table).suffix}")
        yield str(path)
        if path.exists():  # It does not if every row failed.
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    click.echo(block, nl=False)


def _split_languages(given: str | None) -> list[str]:
    languages = [each.strip() for each in given.split(",")] if given else []
    if "" in languages or len(set(languages)) < len(languages):
        raise click.UsageError(f"--to has an empty or a repeated language: {given!r}")
    return languages


def _check_options(model: LoadedModel, request: Request, plan: Plan) -> None:
    """Refuses options with which every item would fail."""
    settings, fields = request.settings, request.fields
    kinds = {source.kind for source in plan.sources}
    languages: Sequence[str | None] = settings.tgt_langs or [None]
    for index, language in enumerate(languages):
        options = {**settings.options, "tgt_lang": language, "raw": False}
        if "recording" in kinds:
            model.translate_audio([], **options)
        rows_give_target = language is None and fields.tgt_lang is not None
        if kinds == {"recording"} or rows_give_target:
            continue
        if index == 0:
            check_text_options(model, options, rows_give_source=fields.src_lang is not None)
        else:
            model.translate("", **options)


class _Display(Watcher):
    """A bar on a terminal. Elsewhere, such as in a log, a line now and then."""

    def __init__(
        self,
        model: LoadedModel,
        request: Request,
        model_files: InputFiles,
        *,
        shows_every_failure: bool,
    ) -> None:
        self._model, self._request, self._model_files = model, request, model_files
        self._shows_every_failure = shows_every_failure
        self._bar: tqdm[Any] | None = None
        self._num_resumed: int | None = None
        self._started_at = self._logged_at = 0.0
        self._num_failed = 0

    def planned(self, plan: Plan) -> None:
        self._model_files.check_unchanged()  # From here on, the plan watches them.
        _check_options(self._model, self._request, plan)

    def note(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        note(message)

    def warned(self, name: str, warning: str) -> None:
        self.note(f"Warning: {name}: {warning}")

    def failed(self, name: str, error: str) -> None:
        self._num_failed += 1
        if self._num_failed <= _FAILURES_SHOWN or self._shows_every_failure:
            self.note(f"Failed: {name}: {error}")

    def progress(self, num_done: int, num_items: int) -> None:
        if self._num_resumed is None:
            self._start(num_done, num_items)
        elif self._bar is not None:
            self._bar.update(num_done - self._bar.n)
        elif time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self._logged_at = time.monotonic()
            rate = (num_done - self._num_resumed) / (self._logged_at - self._started_at)
            left = tqdm.format_interval((num_items - num_done) / rate)
            spelled_rate = f"{rate:,.1f}" if rate >= 1 else f"{rate:.2g}"
            note(f"{num_done:,} of {num_items:,} items, {spelled_rate} a second, {left} left")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _start(self, num_done: int, num_items: int) -> None:
        self._num_resumed = num_done
        self._started_at = self._logged_at = time.monotonic()
        if num_done:
            note(f"Resuming after {num_done:,} of {num_items:,} items.")
        if sys.stderr.isatty():
            self._bar = tqdm(
                desc="Translating", initial=num_done, total=num_items, unit=" items", leave=False
            )
