"""The command `embed`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from unity_ggml.cli.reading_options import check_are_lines, encoding_option, plain_lines_option
from unity_ggml.cli.shared import (
    MODEL,
    PATH,
    TEXT_FILE,
    Command,
    device_option,
    progress_bar,
    recordings_option,
    texts_option,
    threads_option,
    track_option,
)
from unity_ggml.cli.tally import Tally
from unity_ggml.corpus.batches import Failure, run_in_batches
from unity_ggml.corpus.embedding_files import SUFFIXES, embedding_output
from unity_ggml.corpus.lines import corpus_lines, count_lines
from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.tensor import Floats
from unity_ggml.media.sound import Loss
from unity_ggml.media.tables import check_library, table_format
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.corpus import POOLINGS
from unity_ggml.native_loader.speech import SAMPLE_RATE
from unity_ggml.text_files import display_name, file_behind, read_lines

_ONE_INPUT = "a .npy file holds the frames of one input; write several to a .parquet file"


class _Embedded(NamedTuple):
    place: str
    """How a message names the input."""
    input: str
    """The text, or the recording's path."""
    result: Floats | Failure
    loss: str = ""
    """Why the result is that of only part of a recording, if it is."""


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@texts_option
@encoding_option
@plain_lines_option
@recordings_option
@track_option
@click.option(
    "--audio-list", type=TEXT_FILE, metavar="FILE|-", help="Paths of recordings, one to a line."
)
@click.option("-o", "--output", type=PATH, required=True, help="A .npy or .parquet file.")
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
@threads_option
@device_option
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
    listed = [Path(line) for line in read_lines(audio_list, encoding) if line.strip()]
    recordings = [*audio, *listed]
    for path in [*audio, *(Path(name) for name in inputs if name != "-")]:
        path.stat()  # A mistyped name should not wait for the files before it.
    is_pooled = options["pooling"] != "none"
    takes_one = not is_pooled and output.suffix.lower() == ".npy"
    if takes_one and len(texts) + len(recordings) > 1:
        raise UnityError(_ONE_INPUT)

    lists = filter(None, [*inputs, audio_list])
    input_files = InputFiles([file, *recordings, *map(file_behind, lists)])
    model = LoadedModel(file, threads, device=device)
    # A small input checks the options, and tells the width.
    if has_text:
        options["src_lang"] = src_lang
        dim = model.embed("", **options).shape[-1]
        total = _count_texts(texts, inputs, encoding)
        embeddings = _of_texts(model, texts, inputs, encoding, options)
    else:
        dim = model.embed_audio(np.zeros(SAMPLE_RATE // 4), **options).shape[-1]
        total = len(recordings)
        embeddings = (_of_recording(model, path, track, options) for path in recordings)
    with (
        embedding_output(output, input_files, dim, is_pooled) as add,
        progress_bar("Embedding", "item") as progress,
    ):
        tally = Tally(total, progress)
        for index, embedded in enumerate(embeddings):
            if takes_one and index > 0:
                raise UnityError(_ONE_INPUT)
            if isinstance(embedded.result, Failure):
                tally.add_failure(embedded.place, embedded.result.cause)
            elif embedded.loss:
                tally.add_partial(embedded.place, embedded.loss)
            else:
                tally.add_success()
            add(embedded.input, embedded.result)
        tally.check_any_succeeded()
    tally.check_all_succeeded()


def _count_texts(texts: Sequence[str], inputs: Sequence[str], encoding: str | None) -> int | None:
    """Returns the number of texts, or None if some come through a pipe."""
    counts = [count_lines(name, encoding) for name in inputs]
    return None if None in counts else len(texts) + sum(filter(None, counts))


def _of_texts(
    model: LoadedModel,
    texts: Sequence[str],
    inputs: Sequence[str],
    encoding: str | None,
    options: dict[str, Any],
) -> Iterator[_Embedded]:
    groups: list[tuple[str, Iterable[str]]] = [("TEXT", texts)]
    groups += [(f"{display_name(name)}, line", corpus_lines(name, encoding)) for name in inputs]
    for label, lines in groups:
        results = run_in_batches(partial(model.embed, **options), ((line,) for line in lines))
        for number, ((text,), result) in enumerate(results, 1):
            yield _Embedded(f"{label} {number}", text, result)


def _of_recording(
    model: LoadedModel, path: Path, track: int | None, options: dict[str, Any]
) -> _Embedded:
    name = click.format_filename(path)
    losses: list[str] = []

    def warn(warning: str) -> None:
        if isinstance(warning, Loss):
            losses.append(warning)
        else:
            click.echo(f"Warning: {name}: {warning}", err=True)

    try:
        vectors = model.embed_audio(path, track=track, warn=warn, **options)
        return _Embedded(name, name, vectors, "; ".join(losses))
    except UnityError as error:
        cause = str(error).removeprefix(str(path)).lstrip(": ")
    except OSError as error:
        cause = error.strerror or str(error)
    return _Embedded(name, name, Failure(cause))
