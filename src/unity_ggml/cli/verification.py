"""`verify`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.command import MODEL, Command
from unity_ggml.cli.options import json_option, runtime_options, source_options
from unity_ggml.cli.printing import print_json, print_table, progress_bar
from unity_ggml.toolkit.verify import Report, VerificationError, verify_model
from unity_ggml.toolkit.verify.report import Check

# A numbered block, or else a top-level layer.
_BLOCK = re.compile(r".*?\.\d+(?=\.|$)|[^.]*")


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.option("--source", required=True, help="What FILE was converted from.")
@source_options
@click.option("--all", "show_all", is_flag=True, help="Print every layer, not one row a block.")
@click.option("--tuned", is_flag=True, help="FILE is a tuned .bin, which cannot say so itself.")
@json_option
@runtime_options
def verify(file: Path, source: str, show_all: bool, as_json: bool, **options: Any) -> None:
    """Prove that every layer of FILE computes what its source does."""
    with progress_bar("Verifying", " tensors") as progress:
        report = verify_model(file, source, progress=progress, **options)
    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, show_all)
    if not report.ok:
        raise VerificationError(report, f"{file} failed")


def print_report(report: Report, show_all: bool = False) -> None:
    """Prints a row for each block, with its largest errors, and one for each wrong layer."""
    rows: dict[str, list[Check]] = {}
    for layer in report.layers:
        block = _BLOCK.match(layer.name)
        name = block[0] if block and layer.ok and not show_all else layer.name
        rows.setdefault(name, []).extend(layer.checks)

    table = [("layer", "weights", "limit", "forward", "limit", "")]
    for name, checks in rows.items():
        weights, forward = _worst_error(checks, "weights"), _worst_error(checks, "forward")
        table.append((name, *weights, *forward, _verdict(checks)))
    print_table(table, "<>>>><")
    for note in report.notes:
        click.echo(note)
    if report.quality:
        click.echo("End to end, against the source in f32:")
        quality = report.quality.items()
        print_table(
            [("", name.replace("_", " "), f"{value:.3g}") for name, value in quality], "<<>"
        )
    click.echo(f"{'Passed' if report.ok else 'Failed'}: {report.verdict()}.")


def _worst_error(checks: list[Check], what: str) -> tuple[str, str]:
    """Returns the cells for the worst check of one kind: its error and its limit."""
    found = (check for check in checks if check.what == what)
    worst = max(found, key=lambda check: (not check.ok, check.error), default=None)
    if worst is None:
        return "-", "-"
    limit = f"{worst.limit:.1e}" if worst.limit else "exact"
    return f"{worst.error:.1e}", limit


def _verdict(checks: list[Check]) -> str:
    failed = dict.fromkeys(check.what for check in checks if not check.ok)
    return f"WRONG ({', '.join(failed)})" if failed else "ok"
