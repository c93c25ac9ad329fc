"""Shows how a run of `translate`, `score` or `embed` goes, and sums up its failures."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from unity_ggml.base.errors import UnityError
from unity_ggml.cli.printing import note
from unity_ggml.jobs.items import Done, Item
from unity_ggml.jobs.pipeline import Runner, Watcher, run_items

if TYPE_CHECKING:
    from tqdm import tqdm

    from unity_ggml.jobs.plan import JobPlan

_FAILURES_SHOWN = 20
_LOG_SECONDS = 30


class Display(Watcher):
    """A bar on a terminal. Elsewhere, such as in a log, a line now and then."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._bar: tqdm[Any] | None = None
        self._num_resumed: int | None = None
        self._started_at = self._logged_at = 0.0
        self._num_done = self._num_failed = 0
        self._lists_failures = False

    def run_job(self, plan: JobPlan, runner: Runner, resume: bool, is_kept: bool = True) -> None:
        """A job that is not kept has a temporary output, which is no place to send the user to."""
        from unity_ggml.jobs.run import run_plan  # Slow to import.

        self._lists_failures = is_kept
        with closing(self):
            try:
                report = run_plan(plan, runner, resume, self)
            except KeyboardInterrupt:
                if is_kept:
                    self.note("Run the command again with --resume to continue.")
                raise
        self._num_failed = report.num_failed
        if is_kept and report.num_flagged:
            flagged = f"{report.num_flagged:,} of {report.num_items:,} items"
            note(f"{flagged} need a look; {report.flags_file} lists them")
        self.check_none_failed(f"; {report.errors_file} lists them" if is_kept else "")

    def run(self, items: Iterable[Item | None], runner: Runner, num_items: int) -> Iterator[Done]:
        """Yields the results of a run that has no journal. Call `check_none_failed` afterwards."""
        with closing(self):
            yield from run_items(items, runner, self, num_items)

    def check_none_failed(self, advice: str = "; the rest were written") -> None:
        """Call this once the output is in place, so that it keeps the good items."""
        if self._num_failed:
            share = f"{self._num_failed:,} of {self._num_done:,} items"
            is_all = self._num_failed == self._num_done
            raise UnityError(f"{'every item' if is_all else share} failed{advice}")

    def note(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        note(message)

    def warned(self, name: str, warning: str) -> None:
        self.note(f"Warning: {name}: {warning}")

    def failed(self, name: str, error: str) -> None:
        self._num_failed += 1
        if self._num_failed <= _FAILURES_SHOWN or not self._lists_failures:
            self.note(f"Failed: {name}: {error}")

    def progress(self, num_done: int, num_items: int) -> None:
        self._num_done = num_done
        if self._num_resumed is None:
            self._start(num_done, num_items)
        elif self._bar is not None:
            self._bar.update(num_done - self._bar.n)
        elif num_items and time.monotonic() - self._logged_at >= _LOG_SECONDS:
            from tqdm import tqdm  # Slow to import.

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
            from tqdm import tqdm  # Slow to import.

            total = num_items or None
            self._bar = tqdm(
                desc=self._label, initial=num_done, total=total, unit=" items", leave=False
            )
