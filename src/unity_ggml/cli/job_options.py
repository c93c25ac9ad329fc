"""The options of `translate` that belong to jobs, and which commands are jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.cli.options import resume_option, together
from unity_ggml.jobs import Fields, Request
from unity_ggml.jobs.inputs import is_stream, kind_of, names_many
from unity_ggml.media.tables import FIELDS_NEED_A_TABLE, table_format

job_options = together(
    resume_option,
    click.option(
        "--overwrite",
        is_flag=True,
        help="Replace a table that has other translations, or a file beside a recording.",
    ),
    click.option(
        "--field",
        metavar="NAME",
        multiple=True,
        help="A table's field to read. Default: text. Can be repeated.",
    ),
    click.option("--output-field", metavar="NAME", help="Default: translation."),
    click.option("--from-field", metavar="NAME", help="The field with a row's own --from."),
    click.option("--to-field", metavar="NAME", help="The field with a row's own --to."),
    click.option("--prefix-field", metavar="NAME", help="The field with a row's own --prefix."),
    click.option(
        "--ray",
        is_flag=False,
        flag_value="local",
        metavar="[ADDRESS]",
        help="Run the job on this Ray cluster, or on a new one on this machine.",
    ),
    click.option(
        "--ray-workers", type=click.IntRange(1), metavar="N", help="Default: as many as fit."
    ),
)


@dataclass(frozen=True)
class JobOptions:
    resume: bool
    overwrite: bool
    field: Sequence[str]
    output_field: str | None
    from_field: str | None
    to_field: str | None
    prefix_field: str | None
    ray: str | None
    ray_workers: int | None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> JobOptions:
        """Returns the job's options, and leaves only the model's in `options`."""
        return cls(**{each.name: options.pop(each.name) for each in fields(cls)})

    def table_fields(self) -> Fields:
        # One name is not a list, so that `--field text` is the same as its default.
        text = self.field if len(self.field) > 1 else next(iter(self.field), "") or Fields.text
        output = self.output_field or Fields.output
        return Fields(text, output, self.from_field, self.to_field, self.prefix_field)


def is_job(request: Request, flags: JobOptions, *, can_be_job: bool) -> bool:
    """Returns whether the command is a job. Refuses one that asks for a job and cannot be one."""
    names, output = [*request.inputs, *request.audio], request.output
    kinds = {kind_of(Path(name), request) for name in request.inputs}
    if flags.ray_workers and not flags.ray:
        raise click.UsageError("--ray-workers needs --ray")
    if flags.ray == "":
        raise click.UsageError("--ray has an empty address")
    if flags.field and "table" not in kinds and not any(map(names_many, request.inputs)):
        raise UnityError(FIELDS_NEED_A_TABLE)
    asking = [f"--{name.replace('_', '-')}" for name, value in vars(flags).items() if value]
    if len(request.settings.tgt_langs) > 1:
        asking.append("--to with several languages")

    # A table is printed by a job too, but such a job has no place to keep its results.
    if not output or (output == "-" and ("table" not in kinds or flags.resume)):
        lacking = "-o with a file or a folder"
    elif not can_be_job or any(map(is_stream, names)):
        lacking = "files as input, and no TEXT, pipe, --identify or --speak"
    else:
        is_one_recording = not request.inputs and len(names) == 1 and not table_format(output)
        writes_many = output.endswith("/") or Path(output).is_dir() or "{lang}" in output
        if asking or output == "-" or writes_many or any(map(names_many, names)):
            return True
        return not ("document" in kinds or is_one_recording)
    if asking:
        raise click.UsageError(f"{asking[0]} needs {lacking}")
    return False
