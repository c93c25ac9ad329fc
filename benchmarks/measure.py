"""Times commands and functions, and prints tables in Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.engines import THREADS

SHARED = Path(os.environ.get("UNITY_SHARED_DIR", Path(__file__).parents[2] / "shared"))

# A child's peak memory starts from its parent's, so a bare interpreter stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: float
    answer: Any = None


def run(command: Sequence[str | Path]) -> Run:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    return Run(*map(float, subprocess.check_output(launch).split()))


def interleaved(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """The seconds that each job takes, after one run to warm up. The jobs take turns."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            time.sleep(0.1)  # The last job's threads may still be spinning.
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: each[1:] for name, each in seconds.items()}


def read_bandwidth() -> float:
    """The most bytes a second that `THREADS` threads read from memory."""
    parts = [np.ones(1 << 26, np.int64) for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        seconds = interleaved({"read": lambda: list(pool.map(np.max, parts))}, 5)["read"]
    return sum(part.nbytes for part in parts) / min(seconds)


def rounds_option(description: str | None, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=default)
    return int(parser.parse_args().rounds)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def _cpu_fields() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}


def cpu_name() -> str:
    fields = _cpu_fields()
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def cpu_flags() -> set[str]:
    return set(_cpu_fields().get("flags", "").split())


def is_intel() -> bool:
    return _cpu_fields().get("vendor_id") == "GenuineIntel"
