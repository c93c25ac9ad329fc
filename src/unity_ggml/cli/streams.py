"""Guards for standard output: it may lead to an input, to a full disk or to a stalled reader."""

from __future__ import annotations

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from unity_ggml.base.errors import UnityError


def check_not_standard_output(name: str | Path) -> None:
    """Refuses a file that the shell has redirected the output to. `-` is standard input."""
    if not sys.stdout or (name == "-" and not sys.stdin):
        return
    try:
        output = os.fstat(sys.stdout.fileno())
        named = os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).stat()
    except OSError:  # A stream is in memory, or the file is missing, which its reader reports.
        return
    if stat.S_ISREG(output.st_mode) and os.path.samestat(output, named):
        what = "the file on standard input" if name == "-" else name
        raise UnityError(f"{what} is also standard output; redirect the output to another file")


def abandon_failed_output() -> bool:
    """Returns whether standard output has text that it cannot write, and drops that text.

    Python would otherwise try again as it exits, and print a second error.
    """
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
        return True
    return False


def abandon_stalled_output() -> None:
    """Python flushes its streams as it exits, which would wait for a reader that has stopped."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # The stream is in memory, or this is Windows.
            _, writable, _ = select.select([], [stream], [], 0)
            if not writable:
                _discard(stream)


def _discard(stream: TextIO) -> None:
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
