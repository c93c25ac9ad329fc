"""The one pipeline of `translate`, `score` and `embed`: it reads, batches, runs and writes items.

A job is a run with a journal, which lets it outlive interruptions.
"""

from typing import TYPE_CHECKING

from unity_ggml.base.lazy import lazy_attributes
from unity_ggml.jobs.pipeline import Watcher
from unity_ggml.jobs.request import Fields, Request, Settings

if TYPE_CHECKING:
    from unity_ggml.jobs.run import JobReport, run_job
else:
    __getattr__, __dir__ = lazy_attributes(__name__, {"run": ["JobReport", "run_job"]})

__all__ = ["Fields", "JobReport", "Request", "Settings", "Watcher", "run_job"]
