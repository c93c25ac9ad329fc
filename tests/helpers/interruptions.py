"""Stops a job at a chosen point of its work, so that the machine's speed does not matter."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from unity_ggml.jobs.journal import Journal

_DEADLY = """
import os, signal
from unity_ggml.jobs.translating import Translating
from unity_ggml.jobs.worker import Worker

def check(item):
    if "deadly" in (item.source or "").rpartition("/")[2]:
        os.kill(os.getpid(), signal.SIGKILL)

def run(worker, items, run=Worker.run):
    for item in items:
        check(item)
    return run(worker, items)

def recording(worker, item, language, recording=Translating.recording):
    check(item)
    return recording(worker, item, language)

Worker.run, Translating.recording = run, recording
"""

_KILLED = """
import itertools, os, signal, threading
from {owner.__module__} import {owner.__name__} as Owner

def counted(*arguments, method=Owner.{method}, numbers=itertools.count(1)):
    if (number := next(numbers)) > {num_calls}:
        threading.Event().wait()
    method(*arguments)
    if number == {num_calls}:
        threading.Timer({seconds}, os.kill, [os.getpid(), signal.SIGKILL]).start()

Owner.{method} = counted
"""


def _environment_that_runs(code):
    Path("hook").mkdir(exist_ok=True)
    Path("hook/sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": str(Path("hook").absolute()), "PYTHONDONTWRITEBYTECODE": "1"}


def deadly_environment():
    """Makes each new process die on a text or a file called deadly, as if it had crashed."""
    return _environment_that_runs(_DEADLY)


def killed_after(owner, method, num_calls, seconds=0):
    """Returns an environment in which a process is killed so long after so many calls of a method.

    It goes on meanwhile, but no further than the next call.
    """
    fields = {"owner": owner, "method": method, "num_calls": num_calls, "seconds": seconds}
    return _environment_that_runs(_KILLED.format(**fields))


@contextmanager
def ctrl_c_after(num_items):
    """Interrupts a job of this process when its journal has this many items, and is given more."""
    append = Journal.append

    def append_or_stop(journal, results):
        if journal.num_items == num_items:
            raise KeyboardInterrupt
        append(journal, results)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "append", append_or_stop)
        yield
