"""The options of `translate`, and the order of its work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.cli.command import MODEL, TEXT_FILE, Command
from unity_ggml.cli.job_options import JobOptions, is_job, job_options
from unity_ggml.cli.live_translation import translate_live
from unity_ggml.cli.options import (
    check_early_stop,
    json_option,
    model_defaults_option,
    runtime_options,
    track_option,
)
from unity_ggml.cli.printing import note
from unity_ggml.cli.reading_options import input_options
from unity_ggml.cli.speech_output import check_speech_path
from unity_ggml.cli.term_options import read_terms, term_options
from unity_ggml.file_kinds import check_can_hold_transcript, check_is_plain_text, is_recording
from unity_ggml.jobs import Request, Settings
from unity_ggml.jobs.inputs import files_of_model, kind_of
from unity_ggml.media.documents.files import check_document_options, check_replaces_no_catalog
from unity_ggml.media.tables import table_format
from unity_ggml.model import LoadedModel
from unity_ggml.subtitles import FORMATS

_POSITIVE = click.IntRange(1)
_COUNT = click.IntRange(0)
_SEARCH_RULES = ["fairseq2", "transformers", "transformers_early", "transformers_never"]
_SPEECH_OPTIONS = ("speaker", "unit_beam_size", "unit_max_length")
_AS_PLAIN_LINES = "to read it as plain lines, add --plain-lines"


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@input_options
@click.option(
    "--audio",
    type=TEXT_FILE,
    metavar="FILE|-",
    multiple=True,
    help="Translate a recording or a video. Can be repeated.",
)
@track_option
@click.option("-o", "--output", default="-", metavar="PATH", help="Write to this file or folder.")
@job_options
@click.option("--from", "src_lang", metavar="LANG", help="Default: the model's, or detected.")
@click.option(
    "--to",
    "tgt_lang",
    metavar="LANG",
    help="Without it, speech is transcribed. With -o, it can be several, as in fra,deu.",
)
@click.option("--prompt", metavar="TEXT", help="Names and context, for Whisper to read first.")
@click.option("--temperature", type=float, help="Above 0, Whisper samples. Default: 0.")
@click.option("--identify", is_flag=True, help="Print the likeliest languages of each recording.")
@click.option("--format", "subtitles", type=click.Choice(FORMATS), help="Print subtitles.")
@click.option("--speak", metavar="PATH", help="Say it into a .wav file, or a folder for several.")
@click.option("--speaker", type=int, metavar="N", help="Default: the language's own.")
@click.option("--unit-beam-size", type=_POSITIVE, metavar="N", help="Default: the model's own.")
@click.option("--unit-max-length", type=_POSITIVE, metavar="N", help="In units, for each segment.")
@json_option
@click.option("--raw", is_flag=True, help="Run the bare model: no splitting and no guards.")
@click.option(
    "--min-pause",
    type=float,
    metavar="SECONDS",
    help="Split audio at such pauses. Default: 1.5, or 0 for Whisper.",
)
@click.option("--beam-size", type=_POSITIVE, metavar="N", help="Default: 5, or 1 for raw Whisper.")
@click.option("--n-best", type=_POSITIVE, metavar="N", help="Hypotheses to give in --json.")
@click.option("--prefix", help="Text that each output must start with.")
@term_options
@click.option("--min-length", type=_COUNT, metavar="N", help="In generated tokens, with the EOS.")
@click.option("--max-length", type=_POSITIVE, metavar="N", help="Default: the soft limit.")
@click.option("--soft-max-a", type=float, help="The soft limit is A * source + B. Default: 1.")
@click.option("--soft-max-b", type=_COUNT, metavar="N", help="Default: 200.")
@click.option("--max-seq-len", type=_POSITIVE, metavar="N", help="The hard limit, with the prefix.")
@click.option("--len-penalty", type=float, help="Higher favours longer output. Default: 1.")
@click.option("--normalize-scores/--no-normalize-scores", default=True, help="Divide by length.")
@click.option("--unk-penalty", type=float, help="Taken from the score of <unk>. Default: 0.")
@click.option("--forbid-unk", is_flag=True, help="Never output <unk>.")
@click.option("--no-repeat-ngram", type=_COUNT, metavar="N", help="Never repeat N tokens.")
@click.option("--early-stop-window", type=_COUNT, metavar="N", help="Stop after N sure tokens.")
@click.option("--early-stop-threshold", type=float, help="Sure is above this. Default: 0.9.")
@click.option("--search-rule", type=click.Choice(_SEARCH_RULES), help="Whose search to follow.")
@click.option("--force-eos/--no-force-eos", default=None, help="At the limit, under transformers'.")
@model_defaults_option
@click.option("--truncate", is_flag=True, help="Cut a text that is too long for the model.")
@click.option("--batch-size", type=_POSITIVE, metavar="N", help="Sentences or windows at once.")
@click.option("--exact", is_flag=True, help="Score the whole vocabulary exactly. Slower.")
@runtime_options
def translate(
    file: Path,
    texts: Sequence[str],
    inputs: Sequence[str],
    encoding: str | None,
    plain_lines: bool,
    audio: Sequence[str],
    track: int | None,
    output: str,
    identify: bool,
    subtitles: str | None,
    speak: str | None,
    as_json: bool,
    glossary: str | None,
    glossary_encoding: str | None,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Translate text, documents or speech.

    There is one output line for each line of text. Subtitles, Markdown, HTML, PO files and tables
    (CSV, TSV, JSON Lines and Parquet) keep their own format. With -o, --input and --audio can be
    folders or patterns. Such a job goes on after a bad item, and can be resumed.

    A language is a code of either model family, a two-letter code or an English name. Where the
    model came with settings of its own, they replace the defaults below; `inspect` shows them.
    """
    has_text = bool(texts or inputs)
    if not has_text and not audio:
        raise click.UsageError("give TEXT, --input or --audio")
    if identify and has_text:
        raise click.UsageError("--identify needs --audio, and no text")
    if "-" in audio and [*inputs, *audio].count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    if (options["n_best"] or 1) > 1 and not as_json:
        raise click.UsageError("--n-best needs --json")
    if glossary and (options["raw"] or audio):
        raise click.UsageError("--glossary cannot be used with --raw or --audio")
    if track is not None:
        if has_text:
            raise click.UsageError("--track needs --audio, and no text")
        options["track"] = track
    for name in "prompt", "temperature":
        if options[name] is not None and (has_text or identify):
            raise click.UsageError(f"--{name} needs --audio, and no text or --identify")
    check_early_stop(options)
    _check_speech_options(speak, identify, options)
    _check_are_not_file_names(texts, output)
    flags = JobOptions.take_from(options)
    tgt_langs = _split_languages(options.pop("tgt_lang"))
    suffix = Path(output).suffix.lower().removeprefix(".")
    implied = suffix if audio and suffix in FORMATS else None
    if audio and not output.endswith("/") and not Path(output).is_dir():
        check_can_hold_transcript(output)
        as_json = as_json or (suffix == "json" and not subtitles)
    settings = Settings(tgt_langs, options, as_json, subtitles or implied, encoding)
    fields = flags.table_fields()
    request = Request(
        file, output, inputs, audio, settings, fields, glossary, plain_lines, flags.overwrite
    )
    as_job = is_job(request, flags, can_be_job=not texts and not identify and speak is None)
    format_is_for_one = subtitles and not as_job  # In a job, each recording gets its own file.
    if (format_is_for_one or implied) and (has_text or len(audio) > 1 or as_json or identify):
        cause = "--format" if format_is_for_one else f"an --output that ends in .{implied}"
        raise click.UsageError(f"{cause} needs one --audio, and no text, --json or --identify")
    if not as_job:
        _check_live(request, texts, speak)
    if speak is not None:
        options["speak"] = True

    model_files = InputFiles(files_of_model(file))
    # With Ray, the model here only checks the options, and this machine may have no GPU.
    model = LoadedModel(file, threads, device="cpu" if flags.ray else device)
    if glossary is not None:  # The request holds these same options.
        options["glossary"] = read_terms(glossary, glossary_encoding or encoding, model, options)
    if as_job:
        from unity_ggml.cli.long_job import run_long_job  # Slow to import.

        run_long_job(request, model, model_files, flags, threads, device)
    else:
        translate_live(request, model, texts, identify, speak)


def _split_languages(given: str | None) -> list[str]:
    languages = [each.strip() for each in given.split(",")] if given else []
    if "" in languages or len(set(languages)) < len(languages):
        raise click.UsageError(f"--to has an empty or a repeated language: {given!r}")
    return languages


def _check_live(request: Request, texts: Sequence[str], speak: str | None) -> None:
    """Refuses the inputs and the outputs that only a job can have."""
    output, settings = request.output, request.settings
    num_sources = len(texts) + len(request.inputs) + len(request.audio)
    if not output or output.endswith("/"):
        raise click.UsageError("--output needs the name of a file")
    if (format := table_format(output)) and not (settings.as_json and format == "JSON Lines"):
        raise click.UsageError(
            f"{output} would be a table, which cannot be made from TEXT, a pipe or a document, or"
            " with --identify or --speak"
        )
    if speak is not None:
        check_speech_path(speak, num_sources, output)
    for name in *request.inputs, *request.audio:
        if name != "-" and Path(name).is_dir():
            raise UnityError(f"{name} is a folder; to translate its files, add -o FOLDER/")
    for name in (name for name in request.inputs if name != "-"):
        kind = kind_of(Path(name), request)
        if kind == "document" and (num_sources > 1 or settings.as_json or speak is not None):
            raise click.UsageError(
                f"{name} is a document, so it needs an output of its own, and no other input,"
                f" --json or --speak; {_AS_PLAIN_LINES}"
            )
        if kind == "table":
            raise click.UsageError(
                f"{name} is a table, so it must be a regular file, with no TEXT or --speak;"
                f" {_AS_PLAIN_LINES}"
            )
        Path(name).stat()  # A mistyped name should not wait for the files before it.
        check_is_plain_text(name, settings.options["src_lang"], plain_lines=request.plain_lines)
        if kind == "document":
            check_document_options(name, output, settings.options)
            return
    check_replaces_no_catalog(output)


def _check_are_not_file_names(texts: Sequence[str], output: str) -> None:
    for text in texts:
        if not os.path.isfile(text):  # noqa: PTH113 (pathlib raises for too long a name)
            continue
        option = "--audio" if is_recording(text) else "--input"
        # The translation of a name should not replace that of the file.
        if Path(text).suffix and output != "-":
            raise click.UsageError(f"{text} is a file; to translate it, use {option}")
        note(f"Warning: translating the name {text!r}; to translate that file, use {option}.")


def _check_speech_options(speak: str | None, identify: bool, options: dict[str, Any]) -> None:
    given = [name for name in _SPEECH_OPTIONS if options[name] is not None]
    if given and speak is None:
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs --speak")
    if speak is not None and identify:
        raise click.UsageError("--identify has nothing to --speak")
