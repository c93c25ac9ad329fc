"""Runs a job: translates what its journal lacks, and then writes the outputs from the journal."""

from __future__ import annotations

import json
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from unity_ggml.formats.inputs import InputFiles
from unity_ggml.jobs.fingerprint import fingerprint_of
from unity_ggml.jobs.items import Item, Result, in_batches
from unity_ggml.jobs.journal import Journal, open_journal
from unity_ggml.jobs.plan import Plan, make_plan
from unity_ggml.jobs.request import Request
from unity_ggml.jobs.worker import Worker
from unity_ggml.runtime import Model

# Takes batches, and yields the results of each, in the same order.
RunBatches = Callable[[Iterator[list[Item]]], Iterator[list[Result]]]


class Watcher:
    """Is told how a job goes. These methods do nothing; override those that you need."""

    def note(self, message: str) -> None:
        pass

    def planned(self, plan: Plan) -> None:
        """Is called before anything is written, and may raise to refuse the job."""

    def progress(self, num_done: int, num_items: int) -> None:
        """Is first called with the items that an earlier run has done."""

    def warned(self, name: str, warning: str) -> None:
        pass

    def failed(self, name: str, error: str) -> None:
        pass


@dataclass(frozen=True)
class JobReport:
    num_items: int
    num_failed: int
    errors_file: Path
    """Exists if any item failed."""


def run_job(
    request: Request,
    runner: Model | RunBatches,
    *,
    resume: bool = False,
    watcher: Watcher | None = None,
) -> JobReport:
    """Runs a job on the request's model, already loaded, or through a function such as Ray's."""
    watcher = watcher or Watcher()
    plan = make_plan(request, watcher.note)
    watcher.planned(plan)
    input_files = InputFiles([*plan.model_files, *(source.path for source in plan.sources)])
    with open_journal(plan.journal_folder, fingerprint_of(request, plan), resume) as journal:
        num_items = plan.num_items
        watcher.progress(journal.num_items, num_items)
        batches = in_batches(islice(plan.items(), journal.num_items, None))
        # The names come from a second reading, as a runner may take batches far ahead.
        names = (item.name for item in islice(plan.items(), journal.num_items, None))
        with closing(_run(runner, request, batches)) as results_of_batches:
            for results in results_of_batches:
                journal.append(results)
                for result, name in zip(results, names, strict=False):
                    _report(watcher, name, result)
                watcher.progress(journal.num_items, num_items)

        input_files.check_unchanged()
        _write_outputs(plan, journal)
        _write_errors(plan, journal)
        return JobReport(num_items, journal.num_failed, plan.errors_file)


def _run(
    runner: Model | RunBatches, request: Request, batches: Iterator[list[Item]]
) -> Generator[list[Result], None, None]:
    if isinstance(runner, Model):
        yield from map(Worker(runner, request.settings).run, batches)
    else:
        yield from runner(batches)


def _report(watcher: Watcher, name: str, result: Result) -> None:
    for warning in result.warnings:
        watcher.warned(name, warning)
    if result.error is not None:
        watcher.failed(name, result.error)


def _write_outputs(plan: Plan, journal: Journal) -> None:
    """Writes each part, unless all its items failed: an earlier output is then worth more."""
    to_check, to_write = journal.results(), journal.results()
    for part, num_items in plan.parts:
        num_failed = sum(result.error is not None for result in islice(to_check, num_items))
        results = islice(to_write, num_items)
        if num_failed < num_items or num_items == 0:
            drafts = [journal.folder / f"output-{index}" for index in range(len(part.outputs))]
            part.write(drafts, results)
            for draft, output in zip(drafts, part.outputs, strict=True):
                _put_in_place(draft, output)
        else:
            deque(results, maxlen=0)  # Skips them.


def _write_errors(plan: Plan, journal: Journal) -> None:
    if journal.num_failed == 0:
        plan.errors_file.unlink(missing_ok=True)
        return
    draft = journal.folder / "errors"
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for item, result in zip(plan.items(), journal.results(), strict=True):
            if result.error is not None:
                record = {"item": item.name, "error": result.error}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
    _put_in_place(draft, plan.errors_file)


def _put_in_place(draft: Path, output: Path) -> None:
    """Moves a finished file out of the journal's folder. If `output` is a link, it is followed.

    `atomic_output` lists the folder for each file, which is too slow for many thousands.
    """
    target = Path(os.path.realpath(output))
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("r+b") as file:
        os.fsync(file.fileno())  # The journal is about to be removed.
    shutil.move(draft, target)
