"""Runs each engine in a process of its own, which has its own settings and its own peak memory."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import engines
from benchmarks.engines import Engine, Request
from benchmarks.measure import Run

Setting = Mapping[str, str]
"""Environment variables, which libraries read only once."""


class Program(NamedTuple):
    engine: Engine
    model: Path
    settings: Sequence[Setting] = ({},)
    """Those among which to look for its best."""

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", engines.__name__, self.engine.__name__, str(self.model)]


class Worker:
    def __init__(self, program: Program, setting: Setting | None = None) -> None:
        self.setting = setting or {}
        self._process = subprocess.Popen(
            program.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **self.setting},
        )

    def __call__(self, request: Request) -> Any:
        return self._ask(request)[1]

    def timed(self, request: Request) -> Run:
        """The peak is the highest since the process began. It needs Linux."""
        seconds, answer = self._ask(request)
        # Unlike `getrusage`, this does not start from the parent's peak.
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", status)
        return Run(seconds, 1024 * int(kib), answer)

    def close(self) -> None:
        self._process.communicate()

    def _ask(self, request: Request) -> list[Any]:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise BrokenPipeError(f"{self._process.args} ended without an answer")
        return list(json.loads(line))
