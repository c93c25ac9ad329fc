"""The options of `translate` that belong to jobs, and which commands are jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.shared import F, resume_option
from unity_ggml.formats import UnityError
from unity_ggml.jobs import Fields
from unity_ggml.jobs.inputs import is_stream, names_many
from unity_ggml.media.tables import FIELDS_NEED_A_TABLE, table_format


def job_options(command: F) -> F:
    options = [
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
    ]
    for option in reversed(options):
        command = option(command)
    return command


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

    def given(self) -> list[str]:
        """Returns the flags that were used."""
        names = [name for name, value in vars(self).items() if value]
        return [f"--{name.replace('_', '-')}" for name in names]


def is_job(
    inputs: Sequence[str],
    audio: Sequence[str],
    output: str | None,
    flags: JobOptions,
    tgt_lang: str | None,
    *,
    can_be_job: bool,
    has_document: bool,
    has_table: bool,
) -> bool:
    """Returns whether the command is a job. Refuses one that asks for a job and cannot be one."""
    if flags.ray_workers and not flags.ray:
        raise click.UsageError("--ray-workers needs --ray")
    if flags.ray == "":
        raise click.UsageError("--ray has an empty address")
    if flags.field and not has_table and not any(map(names_many, inputs)):
        raise UnityError(FIELDS_NEED_A_TABLE)
    asking = flags.given()
    if "," in (tgt_lang or ""):
        asking.append("--to with several languages")
    # A table is printed by a job too, but such a job has no place to keep its results.
    if output == "" or (is_printed(output) and (not has_table or flags.resume)):
        if asking:
            raise click.UsageError(f"{asking[0]} needs -o with a file or a folder")
        return False
    names = [*inputs, *audio]
    if not can_be_job or any(map(is_stream, names)):
        if asking:
            raise click.UsageError(
                f"{asking[0]} needs files as input, and no TEXT, pipe, --identify or --speak"
            )
        return False
    if output is None or is_printed(output):
        return True

    wants_folder = output.endswith("/") or Path(output).is_dir()
    if asking or wants_folder or "{lang}" in output or any(map(names_many, names)):
        return True
    if has_document:
        return False
    is_one_recording = not inputs and len(audio) == 1
    return not is_one_recording or table_format(output) is not None


def is_printed(output: str | None) -> bool:
    return output is None or output == "-"
