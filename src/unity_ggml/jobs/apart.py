"""Runs the batch on which a process may have died in a process of its own.

A crash, or the system's killing a process that takes too much memory, would otherwise end the job
at the same item every time.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from unity_ggml.jobs.items import Item, Result
from unity_ggml.jobs.worker import Worker
from unity_ggml.model import LoadedModel

_LOADED = b"loaded\n"
_STATUS_OF_AN_EXCEPTION = 1


def run_apart(worker: Worker, model: Path, items: Sequence[Item]) -> list[Result]:
    """Does as `worker.run`, but an item on which the process dies gets an error."""
    work = type(worker), worker.settings, model, worker.model.threads, worker.model.device, items
    script = f"import sys; sys.path = {sys.path!r}; from {__name__} import _serve; _serve()"
    child = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(work), capture_output=True, check=False
    )
    _, has_loaded, answer = child.stdout.partition(_LOADED)
    if not has_loaded or child.returncode == _STATUS_OF_AN_EXCEPTION:
        return worker.run(items)  # No item is to blame. There may be no room for a second model.
    if child.returncode == 0:
        return list(pickle.loads(answer))
    if len(items) == 1:
        return [Result(error=f"the process that ran it died, with status {child.returncode}")]
    return [result for item in items for result in run_apart(worker, model, [item])]


def _serve() -> None:
    task, settings, model, threads, device, items = pickle.load(sys.stdin.buffer)
    worker = task(LoadedModel(model, threads, device=device), settings)
    sys.stdout.buffer.write(_LOADED)
    sys.stdout.flush()
    pickle.dump(worker.run(items), sys.stdout.buffer)
