"""The options of `quantize --tune`, and what it prints."""

from __future__ import annotations

import math

import click

from unity_ggml.cli.options import recordings_or_folders_option, together
from unity_ggml.cli.reading_options import input_option
from unity_ggml.toolkit.tuning.request import TuningStatus

tuning_options = together(
    click.option(
        "--tune",
        type=float,
        metavar="MINUTES",
        help="Tune the file toward the unquantized model for this long. It needs PyTorch.",
    ),
    input_option,
    recordings_or_folders_option,
    click.option("--from", "src_lang", metavar="LANG", help="The language of those inputs."),
    click.option("--to", "tgt_langs", metavar="LANG", multiple=True, help="[default: all in turn]"),
)


class StatusPrinter:
    """Prints a line for each new figure or minute, which suits a terminal and a log alike."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, status: TuningStatus) -> None:
        minutes = math.ceil(status.seconds_left / 60)
        left = f"{minutes} min left" if minutes else "finishing"
        line = f"Tuning: {status.figure} {status.best:.3g}, {left}"
        if line != self._last:
            click.echo(line, err=True)
        self._last = line


def print_tuning(status: TuningStatus) -> None:
    unit = "tokens" if status.figure == "KL" else "positions"
    sample = f"on {status.num_positions:,} {unit} that it held back"
    if status.best < status.start:
        change = f"from {status.start:.3g} to {status.best:.3g}"
        click.echo(f"Tuning lowered the {status.figure} {change}, {sample}.")
    else:
        click.echo(f"Tuning gained nothing {sample}, so the file is not tuned.")
