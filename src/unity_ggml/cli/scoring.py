"""The command `score`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.inputs import InputFiles
from unity_ggml.cli.command import MODEL, TEXT_FILE, Command
from unity_ggml.cli.display import Display
from unity_ggml.cli.options import json_option, resume_option, runtime_options
from unity_ggml.cli.printing import note
from unity_ggml.cli.reading_options import check_are_lines, reading_options
from unity_ggml.cli.text_output import text_output
from unity_ggml.file_kinds import check_can_hold_text
from unity_ggml.jobs import Settings
from unity_ggml.jobs.inputs import Input, files_of_model, is_stream
from unity_ggml.jobs.scoring import Scores, Scoring
from unity_ggml.media.tables import table_format
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("sources", type=TEXT_FILE)
@click.argument("translations", type=TEXT_FILE)
@click.option("-o", "--output", default="-", metavar="PATH", help="Write the scores to this file.")
@resume_option
@click.option("--from", "src_lang", metavar="LANG", help="Default: the model's.")
@click.option("--to", "tgt_lang", metavar="LANG", help="The language of the translations.")
@click.option("--prefix", help="Text that goes before each translation, and is not scored.")
@click.option("--truncate", is_flag=True, help="Cut a line that is too long for the model.")
@reading_options
@json_option
@runtime_options
def score(
    file: Path,
    sources: str,
    translations: str,
    output: str,
    resume: bool,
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
    if not output or output.endswith("/"):
        raise click.UsageError("--output needs the name of a file")
    check_are_lines([sources, translations], plain_lines)
    output_format = table_format(output)
    if output_format in ("CSV", "Parquet"):
        raise click.UsageError(f"scores are written as TSV or JSON Lines, not as {output_format}")
    as_json = as_json or output_format == "JSON Lines"
    check_can_hold_text(output)
    has_pipe = is_stream(sources) or is_stream(translations)
    is_job = not has_pipe and output != "-"
    if resume and not is_job:
        raise click.UsageError("--resume needs -o with a file, and no pipe as input")

    left, right = (Input.named(name, "text", encoding) for name in (sources, translations))
    input_files = InputFiles([*files_of_model(file), left.path, right.path])
    model = LoadedModel(file, threads, device=device)
    _check_languages(model, options)
    worker = Scoring(model, Settings(options=options, as_json=as_json))
    part = Scores(left, right, input_files, [Path(output)], as_json)
    display = Display("Scoring")
    if is_job:
        from unity_ggml.jobs.plan import plan_of_part  # Slow to import.

        described = {"command": "score", **options, "json": as_json, "encoding": encoding}
        display.run_job(plan_of_part(part, file, described, [left, right]), worker, resume)
        return
    num_pairs = 0 if has_pipe else sum(1 for _ in part.items())
    with text_output(output, input_files) as write:
        for _, result in display.run(part.items(), worker, num_pairs):
            write(part.line(result))
    display.check_none_failed()


def _check_languages(model: LoadedModel, options: dict[str, Any]) -> None:
    has_target = options["tgt_lang"] or "tgt_lang" in model.generation_config
    with suppress(NativeError):  # For a file with no vocabulary, `score` has the better message.
        if not has_target and model.needs_target:
            raise click.UsageError("scoring needs --to")
    src_lang = model.resolve_options("score", **options).src_lang
    if model.languages and model.takes_prompts and not has_target:
        note("Taking each source as a whole prompt; use --to for a translation.")
    if src_lang and model.needs_source and not options["src_lang"]:
        note(f"Scoring from {src_lang}; use --from for another language.")
