"""The options that trim a vocabulary, and what the commands print of the result."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from unity_ggml.cli.shared import TEXT_FILE, Command, F, format_names
from unity_ggml.formats.containers import SUFFIXES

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


def trimming_options(command: F) -> F:
    options = [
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
    ]
    for option in reversed(options):
        command = option(command)
    return command


def print_trimming(
    sizes: tuple[int, int], saved: str, coverage: Mapping[str, float], by_script: Sequence[str]
) -> None:
    click.echo(f"Trimmed the vocabulary from {sizes[0]:,} to {sizes[1]:,} tokens, saving {saved}.")
    for name, share in coverage.items():
        what = "your text" if name == "text" else f"the word list of {name}"
        click.echo(f"Coverage of {what}: {share:.2%} of its tokens.")
    if by_script:
        click.echo(f"Chosen by script, for lack of a word list: {format_names(by_script)}.")
