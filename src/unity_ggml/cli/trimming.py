"""The options that trim a vocabulary, and what the commands print of the result."""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import click

from unity_ggml.cli.command import TEXT_FILE, Command
from unity_ggml.cli.options import F, together
from unity_ggml.cli.printing import format_names
from unity_ggml.cli.reading_options import check_are_lines, reading_options
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.toolkit.trimming.summary import OWN_TEXT

_FROM = "--vocabulary-from"
_NOT_TEXT_SUFFIXES = (*SUFFIXES, ".pt", ".pth", ".ckpt", ".safetensors", ".json", ".yaml", ".yml")


class TrimmingCommand(Command):
    """Lets several files follow one `--vocabulary-from`, as a shell's `*.txt` gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_with_an_option_for_each_file(args)))


def _with_an_option_for_each_file(args: Sequence[str]) -> Iterator[str]:
    """Yields the arguments, with `--vocabulary-from` before each further file that follows one."""
    follows_a_file = False
    for previous, word in itertools.pairwise(["", *args]):
        follows_a_file = follows_a_file and _may_be_text(word)
        if follows_a_file:
            yield _FROM
        yield word
        follows_a_file = follows_a_file or previous == _FROM or word.startswith(f"{_FROM}=")


def _may_be_text(word: str) -> bool:
    if word == "-" or (word.lower().endswith(".txt") and not word.startswith("-")):
        return True
    # `Path.is_file` raises for a name that is too long.
    is_file = os.path.isfile(word)  # noqa: PTH113
    return is_file and Path(word).suffix.lower() not in _NOT_TEXT_SUFFIXES


_options = together(
    click.option(
        "--languages",
        metavar="L,L...",
        multiple=True,
        help="Keep only these languages, and the tokens that they use.",
    ),
    click.option(
        _FROM,
        type=TEXT_FILE,
        metavar="FILE...",
        multiple=True,
        help="Keep the tokens that these texts use.",
    ),
    click.option(
        "--vocabulary-size",
        type=click.IntRange(1),
        metavar="N",
        help="Keep at most this many tokens, the most used first.",
    ),
    reading_options,
)


def trimming_options(command: F) -> F:
    @functools.wraps(command)
    def checked(plain_lines: bool, **arguments: Any) -> Any:
        check_are_lines([*arguments["vocabulary_from"], *arguments.get("inputs", ())], plain_lines)
        return command(**arguments)

    return _options(cast(F, checked))


def print_trimming(
    record: Mapping[str, Any],
    tokens_before: int,
    saved: str,
    samples: Sequence[Mapping[str, Any]] = (),
    why_no_samples: str = "",
) -> None:
    """Prints a `TrimSummary`'s record and samples, in the form that a manifest has them."""
    sizes = f"from {tokens_before:,} to {record['tokens']:,} tokens"
    click.echo(f"Trimmed the vocabulary {sizes}, saving {saved}.")
    for sample in samples:
        what = "your text" if sample["name"] == OWN_TEXT else "the built-in sample"
        click.echo(
            f"Trimming changed {sample['changed']} of {sample['translations']} translations"
            f" of {what} ({', '.join(sample['directions'])})."
        )
    if why_no_samples:
        click.echo(f"What that does to translations is not known: {why_no_samples}.")
    if record.get("earlier_tokens"):
        click.echo(
            f"The input was trimmed already, from {record['source_tokens']:,} tokens,"
            " and no sample can show what that changed."
        )
    _print_coverage(record)
    if by_script := record["by_script"]:
        click.echo(f"Chosen by script, for lack of a word list: {format_names(by_script)}.")


def _print_coverage(record: Mapping[str, Any]) -> None:
    """Leaves out a list whose tokens were all kept, which says nothing: they were chosen by it."""

    def label(name: str) -> str:
        return (
            "Coverage of your text" if name == OWN_TEXT else f"Coverage of the word list of {name}"
        )

    for name, share in record["coverage"].items():
        figure = f"{math.floor(share * 10_000 + 1e-6) / 10_000:.2%}"
        if share < 1 and record.get("earlier_tokens"):
            click.echo(f"{label(name)}: about {figure} of its tokens in the original vocabulary.")
        elif share < 1 or name == OWN_TEXT:
            click.echo(f"{label(name)}: {figure} of its tokens.")
    for name in record.get("unknown_coverage", ()):
        click.echo(f"{label(name)}: not known, as the earlier trimming did not record it.")
