"""`compare`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import atomic_output, check_distinct, check_not_a_model
from unity_ggml.cli.command import MODEL_NAME, PATH, TEXT_FILE, Command
from unity_ggml.cli.options import (
    json_option,
    recordings_or_folders_option,
    runtime_options,
    together,
)
from unity_ggml.cli.printing import print_json, print_table, progress_bar
from unity_ggml.cli.reading_options import check_are_lines, input_options
from unity_ggml.formats import UnityError, read_file
from unity_ggml.locating import locate_model
from unity_ggml.text_files import file_behind, read_lines
from unity_ggml.toolkit.calibration.recordings import find_recordings
from unity_ggml.toolkit.comparison import Comparison, compare_models
from unity_ggml.toolkit.comparison.page import render

scoring_options = together(
    recordings_or_folders_option,
    click.option(
        "--references",
        type=TEXT_FILE,
        metavar="FILE",
        help="The right output for each line and recording.",
    ),
    click.option("--from", "src_lang", metavar="LANG", help="The language of the inputs."),
    click.option("--to", "tgt_lang", metavar="LANG", help="Default: French for text."),
    click.option("--beam-size", type=click.IntRange(1), metavar="N", help="Default: 5."),
)


@click.command(cls=Command)
@click.argument("base", type=MODEL_NAME)
@click.argument("files", metavar="FILE...", type=MODEL_NAME, nargs=-1, required=True)
@input_options
@scoring_options
@click.option("--html", type=PATH, help="Write a page with a plot and the changed sentences.")
@click.option("--max-kl", type=click.FloatRange(0), help="Fail if a file's mean KL is above this.")
@json_option
@runtime_options
def compare(
    base: str,
    files: Sequence[str],
    inputs: Sequence[str],
    encoding: str | None,
    plain_lines: bool,
    references: str | None,
    html: Path | None,
    max_kl: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare the size, speed and quality of files, on your own data.

    Each FILE is measured against BASE, which is usually the same model before it was quantized.
    """
    if not inputs and not options["audio"]:
        raise click.UsageError("give --input or --audio")
    if max_kl is not None and math.isnan(max_kl):
        raise click.UsageError("--max-kl must be a number")
    check_test_set(inputs, references, plain_lines)
    base_path, *paths = map(locate_model, [base, *files])
    if max_kl is not None and "final_proj" not in read_file(base_path).model.layers:
        raise UnityError(f"{base} has no decoder, so it has no KL for --max-kl to limit")
    text_files = [file_behind(name) for name in (*inputs, references) if name]
    input_files = InputFiles([base_path, *paths, *text_files, *find_recordings(options["audio"])])
    if html:
        check_distinct(html, input_files)
        check_not_a_model(html)
    # The page is opened first, so that a folder that cannot be written fails before the work.
    with (
        atomic_output(html, input_files) if html else nullcontext() as page,
        progress_bar("Comparing", " files") as progress,
    ):
        comparison = compare_models(
            base_path,
            paths,
            texts=(line for name in inputs for line in read_lines(name, encoding)),
            references=None if references is None else read_lines(references, encoding),
            progress=progress,
            **options,
        )
        comparison = _with_names(comparison, base, files)
        if page:
            page.write_text(render(comparison), "utf-8", "replace")
    if as_json:
        print_json(comparison.to_json())
    else:
        _print_comparison(comparison)
    if max_kl is not None:
        _check_divergence(comparison, max_kl)


def check_test_set(inputs: Sequence[str], references: str | None, plain_lines: bool) -> None:
    if [*inputs, references].count("-") > 1:
        raise click.UsageError("only one of --input and --references can be standard input")
    check_are_lines([*inputs, references], plain_lines)


def _print_comparison(comparison: Comparison) -> None:
    rows = [row for row in comparison.table() if any(row)]
    print_table(rows, "<" + ">" * (len(rows[0]) - 1))
    click.echo(f"{comparison.caption}\n")
    if comparison.judge:
        rows = comparison.verdict_table()
        print_table(rows, "<" * len(rows[0]))
    click.echo("\n".join(comparison.conclusion))


def _with_names(comparison: Comparison, base: str, files: Sequence[str]) -> Comparison:
    """Returns the results under the names that were typed, rather than paths into the cache."""
    results = zip(comparison.files, files, strict=True)
    return replace(
        comparison,
        base=replace(comparison.base, path=base),
        files=[replace(result, path=name) for result, name in results],
    )


def _check_divergence(comparison: Comparison, max_kl: float) -> None:
    found = {each.path: each.figures["kl"].value for each in comparison.files}
    if over := [f"{path} ({kl:.3g})" for path, kl in found.items() if not kl <= max_kl]:
        raise UnityError(f"the mean KL is above {max_kl:g} in {', '.join(over)}")
    # The KL leaves out the tokens that a trimmed file lacks, though it is infinite at each of them.
    for each in comparison.files:
        if "coverage" in each.figures and (lost := 1 - each.figures["coverage"].value) > max_kl:
            raise UnityError(
                f"{each.path} lacks {lost:.2%} of the tokens that the base wrote, which its KL"
                f" leaves out; --max-kl {max_kl:g} allows {max_kl:.2%}"
            )
