"""The command `score`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.shared import (
    PATH,
    TEXT_FILE,
    Command,
    device_option,
    json_option,
    progress_bar,
    threads_option,
)
from unity_ggml.cli.text_output import text_output
from unity_ggml.corpus.parallel_text import check_same_length, read_pairs
from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.native_loader import NativeError, PairScore
from unity_ggml.runtime import Model
from unity_ggml.text_files import file_behind


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.argument("sources", type=TEXT_FILE)
@click.argument("translations", type=TEXT_FILE)
@click.option(
    "-o", "--output", metavar="PATH", help="Write the scores here instead of printing them."
)
@click.option("--from", "src_lang", metavar="LANG", help="Default: the model's.")
@click.option("--to", "tgt_lang", metavar="LANG", help="The language of the translations.")
@click.option("--prefix", help="Text that goes before each translation, and is not scored.")
@click.option("--truncate", is_flag=True, help="Cut a line that is too long for the model.")
@json_option
@threads_option
@device_option
def score(
    file: Path,
    sources: str,
    translations: str,
    output: str | None,
    as_json: bool,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Score given translations, to filter pairs.

    SOURCES and TRANSLATIONS are text files whose lines belong together. One may be `-`. Each pair
    gets a line with its log-probability, the mean for each token, and the number of tokens.
    """
    if sources == translations == "-":
        raise click.UsageError("standard input can be read only once")
    if output is not None and (not output or output.endswith("/")):
        raise click.UsageError("--output needs the name of a file")
    input_files = InputFiles([file, file_behind(sources), file_behind(translations)])
    model = Model(file, threads, device=device)
    _check_languages(model, options)
    check_same_length(sources, translations)

    number = 0
    with text_output(output, input_files) as write, progress_bar("Scoring", "B") as progress:
        for batch in read_pairs(sources, translations, progress):
            try:
                for found in _scores(model, *batch, options):
                    number += 1
                    if found.is_truncated:
                        click.echo(f"Warning: line {number}: only its start was read", err=True)
                    write(_line(found, as_json))
            except NativeError as error:
                raise UnityError(f"line {number + 1}: {error}") from None


def _check_languages(model: Model, options: dict[str, Any]) -> None:
    has_target = options["tgt_lang"] or "tgt_lang" in model.generation_config
    has_language_tokens = model.languages and not model.takes_prompts
    if has_language_tokens and not has_target:
        raise click.UsageError("scoring needs --to")
    model.score([], [], **options)
    if model.languages and not has_target:
        click.echo("Taking each source as a whole prompt; use --to for a translation.", err=True)
    if has_language_tokens and not options["src_lang"]:
        default = model.translate("", tgt_lang=options["tgt_lang"]).source_language
        click.echo(f"Scoring from {default}; use --from for another language.", err=True)


def _scores(
    model: Model, sources: list[str], targets: list[str], options: dict[str, Any]
) -> Iterable[PairScore]:
    with suppress(NativeError):
        return model.score(sources, targets, **options)
    # One at a time, to get as far as the bad pair and name it.
    pairs = zip(sources, targets, strict=True)
    return (model.score(source, target, **options) for source, target in pairs)


def _line(found: PairScore, as_json: bool) -> str:
    if as_json:
        return f"{json.dumps(asdict(found))}\n"
    return f"{found.log_prob:.4f}\t{found.mean_log_prob:.4f}\t{len(found.tokens)}\n"
