"""The command `embed`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import atomic_output
from unity_ggml.cli.command import MODEL, PATH, TEXT_FILE, Command
from unity_ggml.cli.display import Display
from unity_ggml.cli.options import recordings_option, resume_option, runtime_options, track_option
from unity_ggml.cli.reading_options import check_are_lines, input_options
from unity_ggml.corpus.embedding_files import SUFFIXES
from unity_ggml.jobs import Settings
from unity_ggml.jobs.embedding import Embedding, Embeddings
from unity_ggml.jobs.inputs import Input, files_of_model, is_stream
from unity_ggml.jobs.plan import plan_of_part
from unity_ggml.media.tables import check_library, table_format
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.corpus import POOLINGS
from unity_ggml.text_files import file_behind, read_lines


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@input_options
@recordings_option
@track_option
@click.option(
    "--audio-list", type=TEXT_FILE, metavar="FILE|-", help="Paths of recordings, one to a line."
)
@click.option("-o", "--output", type=PATH, required=True, help="A .npy or .parquet file.")
@resume_option
@click.option("--from", "src_lang", metavar="LANG", help="Of the texts. Default: the model's.")
@click.option(
    "--layer",
    type=int,
    default=-1,
    metavar="N",
    help="0 is the first layer's input. Default: -1, the encoder's output.",
)
@click.option(
    "--pooling",
    type=click.Choice(POOLINGS),
    default="mean",
    show_default=True,
    help="With none, there is a row for each token or frame.",
)
@click.option("--truncate", is_flag=True, help="Cut an input that is too long for the model.")
@runtime_options
def embed(
    file: Path,
    texts: Sequence[str],
    inputs: Sequence[str],
    encoding: str | None,
    plain_lines: bool,
    audio: Sequence[Path],
    audio_list: str | None,
    track: int | None,
    output: Path,
    resume: bool,
    src_lang: str | None,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Write an encoder's vectors for texts or recordings.

    There is one row for each input, in their order. An input that fails gets a row of NaN, or a
    null in Parquet, and the exit status is then 1.
    """
    has_text = bool(texts or inputs)
    if has_text == bool(audio or audio_list):
        raise click.UsageError("give either text (TEXT, --input) or --audio or --audio-list")
    if src_lang is not None and not has_text:
        raise click.UsageError("--from is for text; a speech encoder is told no language")
    if track is not None and has_text:
        raise click.UsageError("--track is for recordings")
    if output.suffix.lower() not in SUFFIXES:
        raise click.UsageError(f"--output must end in {' or '.join(SUFFIXES)}")
    check_library(table_format(output))
    if inputs.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    check_are_lines([*inputs, audio_list], plain_lines)
    for path in [*audio, *(Path(name) for name in inputs if name != "-")]:
        path.stat()  # A mistyped name should not wait for the files before it.
    listed = [Path(line) for line in read_lines(audio_list, encoding) if line.strip()]
    sources = [Input.named(name, "text", encoding) for name in inputs]
    sources += [Input(path, "recording", path) for path in [*audio, *listed]]
    is_job = not texts and not any(each.is_stdin or is_stream(each.path) for each in sources)
    if resume and not is_job:
        raise click.UsageError("--resume needs files as input, and no TEXT or pipe")

    other_inputs = [Path(file_behind(audio_list))] if audio_list else []
    input_files = InputFiles([*files_of_model(file), *other_inputs, *(s.path for s in sources)])
    model = LoadedModel(file, threads, device=device)
    if has_text:
        options["src_lang"] = src_lang
    dim = model.embedding_size("text" if has_text else "speech", **options)
    worker = Embedding(model, Settings(options=options if has_text else options | {"track": track}))
    part = Embeddings(texts, sources, [output], dim, options["pooling"] != "none")
    display = Display("Embedding")
    if is_job:
        described = {"command": "embed", **worker.settings.options, "encoding": encoding}
        plan = plan_of_part(part, file, described, sources, other_inputs)
        input_files.check_unchanged()  # From here on, the plan watches them.
        display.run_job(plan, worker, resume)
        return
    with atomic_output(output, input_files) as partial:
        part.write([partial], display.run(part.items(), worker, 0))
    display.check_none_failed()
