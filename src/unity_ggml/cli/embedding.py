"""The command `embed`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from unity_ggml.cli.shared import (
    PATH,
    TEXT_FILE,
    Command,
    device_option,
    progress_bar,
    recordings_option,
    texts_option,
    threads_option,
)
from unity_ggml.corpus.embedding_files import SUFFIXES, embedding_output
from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.corpus import POOLINGS
from unity_ggml.native_loader.speech import SAMPLE_RATE
from unity_ggml.runtime import Model
from unity_ggml.text_files import display_name, file_behind, read_batches, read_lines

_ONE_INPUT = "a .npy file holds the frames of one input; write several to a .parquet file"


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@texts_option
@recordings_option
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
    audio: Sequence[Path],
    audio_list: str | None,
    output: Path,
    src_lang: str | None,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Write an encoder's vectors for texts or recordings.

    There is one row for each input, in their order.
    """
    has_text = bool(texts or inputs)
    if has_text == bool(audio or audio_list):
        raise click.UsageError("give either text (TEXT, --input) or --audio or --audio-list")
    if src_lang is not None and not has_text:
        raise click.UsageError("--from is for text; a speech encoder is told no language")
    if output.suffix.lower() not in SUFFIXES:
        raise click.UsageError(f"--output must end in {' or '.join(SUFFIXES)}")
    recordings = [*audio, *(Path(line) for line in read_lines(audio_list) if line.strip())]
    for path in [*recordings, *(Path(name) for name in inputs if name != "-")]:
        path.stat()  # A mistyped name should not wait for the files before it.
    is_pooled = options["pooling"] != "none"
    takes_one = not is_pooled and output.suffix.lower() == ".npy"
    if takes_one and len(texts) + len(recordings) > 1:
        raise UnityError(_ONE_INPUT)

    lists = filter(None, [*inputs, audio_list])
    input_files = InputFiles([file, *recordings, *map(file_behind, lists)])
    model = Model(file, threads, device=device)
    # A small input checks the options, and tells the width.
    if has_text:
        options["src_lang"] = src_lang
        dim = model.embed("", **options).shape[-1]
        embeddings = _of_texts(model, texts, inputs, options)
    else:
        dim = model.embed_audio(np.zeros(SAMPLE_RATE // 4), **options).shape[-1]
        embeddings = _of_recordings(model, recordings, options)
    with embedding_output(output, input_files, dim, is_pooled) as add:
        for index, (name, values) in enumerate(embeddings):
            if takes_one and index > 0:
                raise UnityError(_ONE_INPUT)
            add(name, values)


def _of_texts(
    model: Model, texts: Sequence[str], inputs: Sequence[str], options: dict[str, Any]
) -> Iterator[tuple[str, Floats]]:
    yield from _of_batches(model, [list(texts)], "TEXT", options)
    for name in inputs:
        with progress_bar("Embedding", "B") as progress:
            batches = read_batches(name, progress)
            yield from _of_batches(model, batches, f"{display_name(name)}, line", options)


def _of_batches(
    model: Model, batches: Iterable[list[str]], label: str, options: dict[str, Any]
) -> Iterator[tuple[str, Floats]]:
    number = 0
    for batch in filter(None, batches):
        try:
            for text, values in zip(batch, _of_batch(model, batch, options), strict=True):
                number += 1
                yield text, values
        except NativeError as error:
            raise UnityError(f"{label} {number + 1}: {error}") from None


def _of_batch(model: Model, texts: list[str], options: dict[str, Any]) -> Iterable[Floats]:
    with suppress(NativeError):
        return list(model.embed(texts, **options))
    # One at a time, to get as far as the bad text and name it.
    return (model.embed(text, **options) for text in texts)


def _of_recordings(
    model: Model, paths: Sequence[Path], options: dict[str, Any]
) -> Iterator[tuple[str, Floats]]:
    with progress_bar("Embedding", "recording") as progress:
        for done, path in enumerate(paths, 1):
            name = click.format_filename(path)
            try:
                yield name, model.embed_audio(path, **options)
            except NativeError as error:
                raise UnityError(f"{name}: {error}") from None
            if progress:
                progress(done, len(paths))
