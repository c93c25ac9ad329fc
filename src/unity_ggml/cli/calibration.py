"""`calibrate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from unity_ggml.base.output import check_distinct
from unity_ggml.cli.command import MODEL_NAME, Command, output_for
from unity_ggml.cli.options import recordings_or_folders_option, runtime_options
from unity_ggml.cli.printing import format_bytes, format_names, progress_bar
from unity_ggml.cli.reading_options import check_are_lines, input_options
from unity_ggml.locating import locate_model
from unity_ggml.text_files import file_behind, read_lines
from unity_ggml.toolkit.calibration import MAX_TOKENS, calibrate_model
from unity_ggml.toolkit.calibration.examples import SPEECH
from unity_ggml.toolkit.conversion.paths import output_path


@click.command(cls=Command)
@click.argument("file", type=MODEL_NAME)
@input_options
@recordings_or_folders_option
@click.option("-o", "--out", metavar="PATH", help="A file or a folder. [default: NAME.calibration]")
@click.option("--from", "src_lang", metavar="LANG", help="The language of the inputs.")
@click.option("--to", "tgt_langs", metavar="LANG", multiple=True, help="[default: all in turn]")
@click.option(
    "--max-tokens",
    type=click.IntRange(1, 1 << 20),
    default=MAX_TOKENS,
    show_default=True,
    help="How much text to sample, and how many 20 ms frames of speech. For Whisper, about how"
    " many tokens it writes.",
)
@runtime_options
def calibrate(
    file: str,
    inputs: Sequence[str],
    encoding: str | None,
    plain_lines: bool,
    out: str | None,
    **options: Any,
) -> None:
    """Gather statistics on a model's inputs, to quantize more accurately.

    This runs text and audio through FILE, and saves a file for `quantize --calibration`.
    Without --input, it uses text that comes with unity-ggml. Speech needs --audio.
    """
    check_are_lines(inputs, plain_lines)
    model = locate_model(file)
    path = output_path(output_for(file, model, out), model.with_suffix(".calibration"), model)
    check_distinct(path, map(file_behind, inputs))
    lines = (line for name in dict.fromkeys(inputs) for line in read_lines(name, encoding))
    texts = lines if inputs else None
    with progress_bar("Calibrating", " blocks") as progress:
        summary = calibrate_model(model, path, texts=texts, progress=progress, **options)
    seen = ", ".join(f"{count:,} in {part}" for part, count in summary.positions.items())
    size = format_bytes(path.stat().st_size)
    click.echo(f"Wrote {click.format_filename(path)}: {size}. Positions seen: {seen}.")
    if summary.unreached:
        click.echo(
            f"Not reached, so they will be rounded plainly: {format_names(summary.unreached)}"
        )
    if not options["audio"] and any(name.startswith(SPEECH) for name in summary.unreached):
        click.echo("To calibrate the speech encoder, give --audio.")
