"""Long translations of files, tables and recordings, which outlive bad items and interruptions."""

from unity_ggml.jobs.request import Fields, Request, Settings
from unity_ggml.jobs.run import JobReport, Watcher, run_job

__all__ = ["Fields", "JobReport", "Request", "Settings", "Watcher", "run_job"]
