"""What commands print: notes, progress bars, sizes, tables and JSON."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from unity_ggml.base.progress import Progress


def note(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress_bar(label: str, unit: str) -> Iterator[Progress | None]:
    """Yields a function that moves a bar, or None off a terminal. The first call shows it."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bar: tqdm[Any] | None = None

    def update(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(desc=label, total=total or None, unit=unit, unit_scale=True, leave=False)
        bar.total = total or None
        bar.update(done - bar.n)

    try:
        yield update
    finally:
        if bar is not None:
            bar.close()


def format_bytes(count: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count} B"


def format_names(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def print_table(rows: Sequence[Sequence[str]], align: str) -> None:
    """Prints rows in columns. `align` has `<` (left) or `>` (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
