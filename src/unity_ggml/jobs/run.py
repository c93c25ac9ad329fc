"""Runs a job: does what its journal lacks, and then writes the outputs from the journal."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.output import atomic_output, copy_access
from unity_ggml.jobs.fingerprint import fingerprint_of
from unity_ggml.jobs.items import Done, Item, Result
from unity_ggml.jobs.journal import Journal, open_journal
from unity_ggml.jobs.parts import LostWorkError
from unity_ggml.jobs.pipeline import Runner, Watcher, in_batches, tell
from unity_ggml.jobs.plan import JobPlan, make_plan
from unity_ggml.jobs.request import Request
from unity_ggml.jobs.translating import Translating
from unity_ggml.jobs.worker import Worker, blame, is_stored_recording
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.streams import MAX_STREAMS_AHEAD


@dataclass(frozen=True)
class JobReport:
    num_items: int
    num_failed: int
    errors_file: Path
    """Exists if any item failed."""
    num_flagged: int
    flags_file: Path
    """Exists if any item has a warning."""


def run_job(
    request: Request, model: LoadedModel, *, resume: bool = False, watcher: Watcher | None = None
) -> JobReport:
    """Translates as the request says, on its model, which is already loaded."""
    watcher = watcher or Watcher()
    plan = make_plan(request, watcher.note)
    worker = Translating(model, request.settings)
    worker.check(plan.kinds, request.fields)
    return run_plan(plan, worker, resume, watcher)


def run_plan(plan: JobPlan, runner: Runner, resume: bool, watcher: Watcher) -> JobReport:
    with (
        _full_disk_explained(plan.journal_folder),
        open_journal(plan.journal_folder, fingerprint_of(plan), resume) as journal,
    ):
        _run_the_rest(plan, runner, journal, watcher)
        plan.check_unchanged()
        try:
            drafts, unwritten = _draft_outputs(plan, journal)
            for item, result in unwritten:
                tell(watcher, item, result)
            num_failed = journal.num_failed + len(unwritten)
            if num_failed:
                errors = _error_records(chain(_all_done(plan, journal), unwritten))
                drafts[_draft_records(journal.folder / "draft-errors", errors)] = plan.errors_file
            if journal.num_flagged:
                flags = _flag_records(_all_done(plan, journal))
                drafts[_draft_records(journal.folder / "draft-flags", flags)] = plan.flags_file
        finally:
            plan.check_unchanged()  # Drafting reads the inputs once more.
        for draft, output in drafts.items():
            _put_in_place(draft, output)
        for outdated in {plan.errors_file, plan.flags_file}.difference(drafts.values()):
            outdated.unlink(missing_ok=True)
        return JobReport(
            plan.num_items, num_failed, plan.errors_file, journal.num_flagged, plan.flags_file
        )


def _run_the_rest(plan: JobPlan, runner: Runner, journal: Journal, watcher: Watcher) -> None:
    num_items = plan.num_items
    watcher.progress(journal.num_items, num_items)
    batches = in_batches(plan.items())
    # This skips what is done, and lets the last run's log name every flagged item.
    for results, items in zip(journal.batches(), batches, strict=False):
        for item, result in zip(items, results, strict=False):
            tell(watcher, item, Result(flags=result.flags))

    def record(batch: list[Done]) -> None:
        # The journal must never hold a result of other files than its fingerprint describes.
        for state in {plan.model_state, *(item.state for item, _ in batch if item.state)}:
            state.check_unchanged()
        journal.append([result for _, result in batch])
        for item, result in batch:
            tell(watcher, item, result)
        watcher.progress(journal.num_items, num_items)

    if journal.last_run_died and isinstance(runner, Worker):
        from unity_ggml.jobs.apart import run_apart  # Few runs need it.

        # Several recordings run at once, and any of them may have been the cause.
        for items in islice(batches, MAX_STREAMS_AHEAD):
            record(list(zip(items, run_apart(runner, plan.model, items), strict=True)))
            if not is_stored_recording(items):
                break
    with closing(runner(batches)) as finished:
        for batch in finished:
            record(batch)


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


def _all_done(plan: JobPlan, journal: Journal) -> Iterator[Done]:
    return zip(filter(None, plan.items()), journal.results(), strict=False)


def _draft_outputs(plan: JobPlan, journal: Journal) -> tuple[dict[Path, Path], list[Done]]:
    """Writes the outputs into the journal's folder, and returns the output for each draft.

    A part whose items all failed is left out, as an earlier output is then worth more. So is one
    among several that cannot be written, which is returned as a bad item.
    """
    output_of: dict[Path, Path] = {}
    unwritten: list[Done] = []
    to_check, to_write = journal.results(), journal.results()
    for part, num_items in plan.parts:
        results = islice(to_write, num_items)
        numbers = range(len(output_of), len(output_of) + len(part.outputs))
        drafts = [journal.folder / f"draft-{number}" for number in numbers]
        num_lost = journal.num_failed and sum(each.is_lost for each in islice(to_check, num_items))
        try:
            if num_lost < num_items or num_items == 0:
                part.write(drafts, zip(filter(None, part.items()), results, strict=False))
                output_of.update(zip(drafts, part.outputs, strict=True))
        except Exception as error:
            if len(plan.parts) == 1 or isinstance(error, OSError | LostWorkError):
                raise
            name = str(part.outputs[0])
            unwritten.append((Item(name, {"file": name}), Result(error=blame(error))))
        deque(results, maxlen=0)  # Skips those that were not written.
    return output_of, unwritten


def _error_records(done: Iterable[Done]) -> Iterator[dict[str, object]]:
    for item, result in done:
        if result.error is not None:
            yield {"item": item.name, **item.place, "error": result.error}


def _flag_records(done: Iterable[Done]) -> Iterator[dict[str, object]]:
    for item, result in done:
        for flag in result.flags:
            own = {"line": flag.line, "language": flag.language, "warning": flag.warning}
            yield {"item": item.name, **item.place, **{key: own[key] for key in own if own[key]}}


def _draft_records(draft: Path, records: Iterable[dict[str, object]]) -> Path:
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)
    return draft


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
