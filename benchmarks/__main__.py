"""Prints the table of speeds in docs/performance.md, a row at a time. It needs Linux.

The Markdown goes to standard output, and everything else to standard error.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
import traceback
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.measure import THREADS, cpu_name, read_bandwidth
from benchmarks.speeds import BENCHMARKS
from benchmarks.table import Table, note

OTHER_PROGRAMS = ["ctranslate2", "faster-whisper", "transformers", "torch", "llama-cpp-python"]


def print_machine() -> None:
    rate = read_bandwidth() / 1e9
    print(f"The CPU is {cpu_name()}, where {THREADS} threads read memory at {rate:.0f} GB/s.")
    found = {name: each.version for name in OTHER_PROGRAMS for each in distributions(name=name)}
    print(f"The other programs are {', '.join(map(' '.join, found.items()))}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument(
        "--seconds", type=float, default=10, help="after which a cell starts no more rounds"
    )
    options = parser.parse_args()
    table, failed = Table(options.seconds), []
    print_machine()
    table.print_head()
    for name in options.only:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            try:
                BENCHMARKS[name](table, Path(folder))
            except Exception:  # One failed download should not cost the other rows.
                traceback.print_exc()
                failed.append(name)
            finally:
                table.close_workers()
        note(f"{name} took {time.perf_counter() - start:.0f} s.")
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
