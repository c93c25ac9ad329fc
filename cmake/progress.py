"""Runs a long, wordy command for the Makefile, and says every few seconds that it is still going.

    progress.py TITLE COMMAND...

The command's own output is shown only if it fails.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SECONDS_BETWEEN_REPORTS = 8


def last_build_step(log: Path) -> str:
    """Returns how far Ninja has come, or nothing if the log is not a build's."""
    steps = re.findall(r"^\s*\[(\d+)/(\d+)\] Building", log.read_text(errors="replace"), re.M)
    if not steps:
        return ""
    done, total = steps[-1]
    return f", step {done} of {total}"


def run(title: str, command: list[str], log: Path) -> int:
    """Returns the command's exit status."""
    start = time.monotonic()

    def report(state: str) -> None:
        print(f"{title}: {time.monotonic() - start:.0f} s{state}", flush=True)

    print(f"{title}...", flush=True)
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        while process.returncode is None:
            try:
                process.wait(SECONDS_BETWEEN_REPORTS)
            except subprocess.TimeoutExpired:
                report(last_build_step(log))
    if process.returncode:
        sys.stderr.buffer.write(log.read_bytes())
    report(", failed" if process.returncode else ", done")
    return process.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            sys.exit(run(sys.argv[1], sys.argv[2:], Path(folder, "log")))
        except KeyboardInterrupt:
            sys.exit(130)
