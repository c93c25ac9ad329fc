"""Starts the job that `translate -o` asks for."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from unity_ggml.base.inputs import InputFiles
from unity_ggml.cli.display import Display
from unity_ggml.cli.job_options import JobOptions
from unity_ggml.cli.live_translation import check_options
from unity_ggml.jobs import Request
from unity_ggml.jobs.inputs import names_many
from unity_ggml.jobs.pipeline import Runner
from unity_ggml.jobs.plan import make_plan
from unity_ggml.jobs.translating import Translating
from unity_ggml.media.tables import table_format
from unity_ggml.model import LoadedModel


def run_long_job(
    request: Request,
    model: LoadedModel,
    model_files: InputFiles,
    flags: JobOptions,
    threads: int | None,
    device: str,
) -> None:
    """`model_files` are as they were before `model` was loaded."""
    runner: Runner
    runner = worker = Translating(model, request.settings)
    if flags.ray:
        from unity_ggml.jobs.ray_runner import RayRunner  # Slow to import.

        runner = RayRunner(request, flags.ray, flags.ray_workers, threads, device)
    display = Display("Translating")
    with _destination(request) as output:
        plan = make_plan(replace(request, output=output), display.note)
        model_files.check_unchanged()  # From here on, the plan watches them.
        check_options(worker, plan.kinds, request.fields)
        display.run_job(plan, runner, flags.resume, is_kept=output == request.output)


@contextmanager
def _destination(request: Request) -> Iterator[str]:
    """Yields the name to write to. A table that is to be printed goes through a temporary file."""
    if request.output != "-":
        yield request.output
        return
    table = next(filter(table_format, request.inputs))
    if len(request.inputs) + len(request.audio) > 1 or names_many(table):
        raise click.UsageError(f"{table} needs an output of its own; add -o FOLDER/")
    if table_format(table) == "Parquet":
        raise click.UsageError(f"{table} cannot be printed; name a .parquet file with -o")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table{Path(table).suffix}")
        try:
            yield str(path)
        finally:
            if path.exists():  # It does if the job has ended, and some row did not fail.
                with path.open("rb") as file:
                    while block := file.read(1 << 20):
                        click.echo(block, nl=False)
