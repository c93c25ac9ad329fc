"""Runs a job: translates what its journal lacks, and then writes the outputs from the journal."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from unity_ggml.formats import UnityError
from unity_ggml.formats.output import atomic_output, copy_access
from unity_ggml.jobs.fingerprint import fingerprint_of
from unity_ggml.jobs.items import Item, Result, in_batches
from unity_ggml.jobs.journal import Journal, open_journal
from unity_ggml.jobs.plan import Plan, files_of_model, make_plan
from unity_ggml.jobs.request import Request
from unity_ggml.jobs.worker import Worker
from unity_ggml.model import LoadedModel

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
    runner: LoadedModel | RunBatches,
    *,
    resume: bool = False,
    watcher: Watcher | None = None,
) -> JobReport:
    """Runs a job on the request's model, already loaded, or through a function such as Ray's."""
    watcher = watcher or Watcher()
    plan = make_plan(request, watcher.note)
    watcher.planned(plan)
    with (
        _full_disk_explained(plan.journal_folder),
        open_journal(plan.journal_folder, fingerprint_of(request, plan), resume) as journal,
    ):
        _translate_the_rest(request, plan, runner, journal, watcher)
        plan.check_unchanged(plan.states)
        try:
            drafts = _draft_outputs(plan, journal) | _draft_errors(plan, journal)
        finally:
            plan.check_unchanged(plan.states)  # Drafting reads the inputs once more.
        for draft, output in drafts.items():
            _put_in_place(draft, output)
        if journal.num_failed == 0:
            plan.errors_file.unlink(missing_ok=True)
        return JobReport(plan.num_items, journal.num_failed, plan.errors_file)


def _translate_the_rest(
    request: Request,
    plan: Plan,
    runner: LoadedModel | RunBatches,
    journal: Journal,
    watcher: Watcher,
) -> None:
    num_items = plan.num_items
    watcher.progress(journal.num_items, num_items)
    batches = in_batches(islice(plan.items(), journal.num_items, None))
    # A runner may take batches far ahead, so those that it has finished are read a second time.
    finished_items = plan.items()
    # Most outputs have no place for a flag, so the last run's log must name every flagged item.
    for result, item in zip(journal.results(), finished_items, strict=False):
        for warning in result.warnings:
            watcher.warned(item.name, warning)
    sources = _SourcesInOrder(plan)
    with closing(_run(runner, request, batches)) as results_of_batches:
        for results in results_of_batches:
            items = list(islice(finished_items, len(results)))
            # The journal must never hold a result of other files than its fingerprint describes.
            plan.check_unchanged(files_of_model(request.model))
            is_whole = len(items) == len(results)
            plan.check_unchanged(sources.passed_by(items) if is_whole else plan.states)
            journal.append(results)
            for item, result in zip(items, results, strict=True):
                _report(watcher, item.name, result)
            watcher.progress(journal.num_items, num_items)


class _SourcesInOrder:
    """Follows a job through its sources."""

    def __init__(self, plan: Plan) -> None:
        self._paths = [source.path for source in plan.sources]
        # A file may be named twice.
        self._last_place = {path: place for place, path in enumerate(self._paths)}
        self._first_place = {path: place for place, path in reversed([*enumerate(self._paths)])}
        self._start = 0

    def passed_by(self, batch: Sequence[Item]) -> list[Path]:
        """Returns the sources of the next batch, and all since those of the batch before.

        One that has been emptied gives no item, but moves the later items into its place.
        """
        files = {item.file for item in batch if item.file}
        end = 1 + max((self._last_place[file] for file in files), default=len(self._paths))
        passed = self._paths[self._start : end]
        self._start = min((self._first_place[file] for file in files), default=self._start)
        return passed


@contextmanager
def _full_disk_explained(journal_folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        for draft in journal_folder.glob("draft-*"):
            draft.unlink()
        raise UnityError("the disk is full; make room, and continue with --resume") from None


def _run(
    runner: LoadedModel | RunBatches, request: Request, batches: Iterator[list[Item]]
) -> Generator[list[Result], None, None]:
    if isinstance(runner, LoadedModel):
        yield from map(Worker(runner, request.settings).run, batches)
    else:
        yield from runner(batches)


def _report(watcher: Watcher, name: str, result: Result) -> None:
    for warning in result.warnings:
        watcher.warned(name, warning)
    if result.error is not None:
        watcher.failed(name, result.error)


def _draft_outputs(plan: Plan, journal: Journal) -> dict[Path, Path]:
    """Writes the outputs into the journal's folder, and returns the output for each draft.

    A part whose items all failed is left out, as an earlier output is then worth more.
    """
    output_of: dict[Path, Path] = {}
    to_check, to_write = journal.results(), journal.results()
    for part, num_items in plan.parts:
        num_failed = sum(
            result.error is not None and not result.texts for result in islice(to_check, num_items)
        )
        results = islice(to_write, num_items)
        if num_failed < num_items or num_items == 0:
            numbers = range(len(output_of), len(output_of) + len(part.outputs))
            drafts = [journal.folder / f"draft-{number}" for number in numbers]
            part.write(drafts, results)
            output_of.update(zip(drafts, part.outputs, strict=True))
        else:
            deque(results, maxlen=0)  # Skips them.
    return output_of


def _draft_errors(plan: Plan, journal: Journal) -> dict[Path, Path]:
    if journal.num_failed == 0:
        return {}
    draft = journal.folder / "draft-errors"
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for item, result in zip(plan.items(), journal.results(), strict=True):
            if result.error is not None:
                record = {"item": item.name, "error": result.error}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
    return {draft: plan.errors_file}


def _put_in_place(draft: Path, output: Path) -> None:
    """Moves a finished file out of the journal's folder. If `output` is a link, it is followed.

    `atomic_output` lists the folder for each file, which is too slow for many thousands.
    """
    target = Path(os.path.realpath(output))
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("r+b") as file:
        os.fsync(file.fileno())  # The journal is about to be removed.
    copy_access(target, draft)
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic_output(target) as partial:  # It is on another disk.
            shutil.copyfile(draft, partial)
