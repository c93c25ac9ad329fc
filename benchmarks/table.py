"""The table of speeds: its columns, how two programs are compared, and how a row is printed."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.engines import Request
from benchmarks.measure import Run, cpu_flags, print_header, print_row
from benchmarks.workers import Program, Setting, Worker

MAX_ROUNDS = 5
TRIAL_SECONDS = 3


class Column(NamedTuple):
    title: str
    flags: set[str]
    """The CPU needs one of these."""
    limits: Setting
    """Both programs get these, in place of any setting of the same name."""


VNNI = Column("VNNI", {"avx512_vnni", "avx_vnni"}, {})
# CTranslate2's own variable governs only its small kernels. Its products are oneDNN's or MKL's.
AVX2 = Column(
    "AVX2",
    {"avx2"},
    {
        "UNITY_KERNELS": "avx2",
        "CT2_FORCE_CPU_ISA": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    },
)
OTHER = Column("this CPU's instructions", set(), {})


class Pair(NamedTuple):
    ours: Run
    theirs: Run

    def speeds(self) -> str:
        ours, theirs = self.ours.seconds, self.theirs.seconds
        return f"**{theirs / ours:#.3g}** ({ours:#.3g} s, {theirs:#.3g} s)"


def peak_mib(*runs: Run) -> str:
    return ", ".join(f"{each.peak_bytes / 2**20:.0f}" for each in runs)


def note(text: str) -> None:
    """Says what does not belong in the manual."""
    print(f"    {text}", file=sys.stderr, flush=True)


def take_turns(jobs: Sequence[Callable[[], Run]], seconds: float) -> list[Run]:
    """Returns each job's best run. No round starts once the runs have taken `seconds` in all."""
    rounds: list[list[Run]] = []
    while len(rounds) < MAX_ROUNDS:
        rounds.append([_after_a_pause(job) for job in jobs])
        if sum(run.seconds for runs in rounds for run in runs) >= seconds:
            break
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]


def _after_a_pause(job: Callable[[], Run]) -> Run:
    time.sleep(0.05)  # The last job's threads may still be spinning.
    return job()


class Table:
    def __init__(self, seconds: float) -> None:
        """`seconds` are those for the rounds of one cell."""
        self.seconds = seconds
        self.columns = [each for each in (VNNI, AVX2) if each.flags & cpu_flags()] or [OTHER]
        self._title = ""
        self._workers: dict[str, Worker] = {}

    def print_head(self) -> None:
        for each in VNNI, AVX2:
            if each not in self.columns:
                print(f"This CPU lacks {each.title}, so that column is left out.")
        titles = (f"With {each.title}" for each in self.columns)
        print_header("Model, and the other program", "Work", *titles, "Peak MiB")

    def begin(self, title: str) -> None:
        """The next row starts a group."""
        self._title = title

    def print_row(self, work: str, cells: Sequence[str], peaks: str = "") -> None:
        blanks = [""] * (len(self.columns) - len(cells))
        print_row(self._title, work, *cells, *blanks, peaks)
        self._title = ""

    def print_pairs(self, work: str, pairs: Sequence[Pair]) -> None:
        self.print_row(work, [each.speeds() for each in pairs], peak_mib(*pairs[0]))

    def compare(
        self,
        work: str,
        programs: Sequence[Program],
        request: Request,
        sample: Request,
        *,
        once: bool = False,
    ) -> list[Pair]:
        """Prints a row for our program and the other, and returns its cells.

        `sample` is a short request, which warms them up and picks their settings. With `once`, they
        are not held to any instructions, and fill only the first column. A program's processes
        serve its later rows too, so the rows that need the least memory must come first.
        """
        pairs = []
        for limits in [{}] if once else [each.limits for each in self.columns]:
            workers = [self._fastest(each, limits, sample) for each in programs]
            jobs = [partial(each.timed, request) for each in workers]
            pairs.append(Pair(*take_turns(jobs, self.seconds)))
        self.print_pairs(work, pairs)
        return pairs

    def close_workers(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _fastest(self, program: Program, limits: Setting, sample: Request) -> Worker:
        found = (self._worker(program, {**each, **limits}) for each in program.settings)
        workers = list(dict.fromkeys(found))  # The limits make some settings equal.
        if len(workers) == 1:
            workers[0](sample)
            return workers[0]
        runs = take_turns([partial(each.timed, sample) for each in workers], TRIAL_SECONDS)
        seconds = {worker: run.seconds for worker, run in zip(workers, runs, strict=True)}
        best = min(workers, key=seconds.__getitem__)
        trials = ", ".join(f"{each:.2f}" for each in sorted(seconds.values()))
        note(f"The sample took {trials} s. The best setting is {best.setting}.")
        return best

    def _worker(self, program: Program, setting: Setting) -> Worker:
        key = repr((program.command, sorted(setting.items())))
        if key not in self._workers:
            self._workers[key] = Worker(program, setting)
        return self._workers[key]
