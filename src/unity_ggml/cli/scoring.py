"""The command `score`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.reading_options import check_are_lines, encoding_option, plain_lines_option
from unity_ggml.cli.shared import (
    MODEL,
    TEXT_FILE,
    Command,
    device_option,
    json_option,
    progress_bar,
    threads_option,
)
from unity_ggml.cli.tally import Tally
from unity_ggml.cli.text_output import text_output
from unity_ggml.corpus.batches import Failure, run_in_batches
from unity_ggml.corpus.lines import count_pairs, read_pairs
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.media.tables import table_format
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError, PairScore
from unity_ggml.text_files import file_behind


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("sources", type=TEXT_FILE)
@click.argument("translations", type=TEXT_FILE)
@click.option(
    "-o", "--output", metavar="PATH", help="Write the scores here instead of printing them."
)
@click.option("--from", "src_lang", metavar="LANG", help="Default: the model's.")
@click.option("--to", "tgt_lang", metavar="LANG", help="The language of the translations.")
@click.option("--prefix", help="Text that goes before each translation, and is not scored.")
@click.option("--truncate", is_flag=True, help="Cut a line that is too long for the model.")
@encoding_option
@plain_lines_option
@json_option
@threads_option
@device_option
def score(
    file: Path,
    sources: str,
    translations: str,
    output: str | None,
    encoding: str | None,
    plain_lines: bool,
    as_json: bool,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Score given translations, to filter pairs.

    SOURCES and TRANSLATIONS are text files whose lines belong together. One may be `-`. Each pair
    gets a line with its log-probability, the mean for each token, and the number of tokens. A
    pair that cannot be scored gets nan, nan and 0, and the exit status is then 1.
    """
    if sources == translations == "-":
        raise click.UsageError("standard input can be read only once")
    if output is not None and (not output or output.endswith("/")):
        raise click.UsageError("--output needs the name of a file")
    check_are_lines([sources, translations], plain_lines)
    output_format = table_format(output or "")
    if output_format in ("CSV", "Parquet"):
        raise click.UsageError(f"scores are written as TSV or JSON Lines, not as {output_format}")
    as_json = as_json or output_format == "JSON Lines"
    input_files = InputFiles([file, file_behind(sources), file_behind(translations)])
    model = LoadedModel(file, threads, device=device)
    _check_languages(model, options)
    total = count_pairs(sources, translations, encoding)

    def score_batch(texts: Sequence[str], targets: Sequence[str]) -> list[PairScore]:
        return model.score(texts, targets, **options)

    scores = run_in_batches(score_batch, read_pairs(sources, translations, encoding))
    with text_output(output, input_files) as write, progress_bar("Scoring", "pair") as progress:
        tally = Tally(total, progress)
        for number, (_, found) in enumerate(scores, 1):
            if isinstance(found, Failure):
                tally.add_failure(f"line {number}", found.cause)
            else:
                tally.add_success()
                if found.is_truncated:
                    click.echo(f"Warning: line {number}: only its start was read", err=True)
                if found.has_unknown:
                    warning = f"Warning: line {number}: the model lacks some of its characters"
                    click.echo(warning, err=True)
            write(_json_line(found) if as_json else _tsv_line(found))
        tally.check_any_succeeded()
    tally.check_all_succeeded()


def _check_languages(model: LoadedModel, options: dict[str, Any]) -> None:
    has_target = options["tgt_lang"] or "tgt_lang" in model.generation_config
    with suppress(NativeError):  # For a file with no vocabulary, `score` has the better message.
        if not has_target and model.needs_target:
            raise click.UsageError("scoring needs --to")
    model.score([], [], **options)
    if model.languages and model.takes_prompts and not has_target:
        click.echo("Taking each source as a whole prompt; use --to for a translation.", err=True)
    if model.languages and not model.directions and not options["src_lang"]:
        default = model.translate("", tgt_lang=options["tgt_lang"]).source_language
        click.echo(f"Scoring from {default}; use --from for another language.", err=True)


def _json_line(found: PairScore | Failure) -> str:
    record = {"error": found.cause} if isinstance(found, Failure) else asdict(found)
    return f"{json.dumps(record)}\n"


def _tsv_line(found: PairScore | Failure) -> str:
    if isinstance(found, Failure):
        return "nan\tnan\t0\n"
    return f"{found.log_prob:.4f}\t{found.mean_log_prob:.4f}\t{len(found.tokens)}\n"
