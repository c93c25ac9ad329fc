"""Runs users' text and audio through a model, and saves the moments of each matrix's inputs."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import atomic_output, check_distinct, check_not_a_model
from unity_ggml.base.progress import Progress
from unity_ggml.model import LoadedModel
from unity_ggml.quantize.statistics import CalibrationWriter
from unity_ggml.toolkit.calibration.examples import Example, Runner
from unity_ggml.toolkit.calibration.recorder import Recorder
from unity_ggml.toolkit.calibration.recordings import find_recordings
from unity_ggml.toolkit.calibration.sampling import few_examples, make_examples, make_windows
from unity_ggml.toolkit.calibration.shipped import check_reads_text, reads_text, shipped_texts
from unity_ggml.toolkit.calibration.transcripts import TargetDrawer
from unity_ggml.toolkit.calibration.working_copy import working_copy

MAX_TOKENS = 8192


@dataclass(frozen=True)
class CalibrationSummary:
    """What was written. It can be used as the file's path."""

    path: Path
    positions: Mapping[str, int]
    """How many tokens or frames went through each part of the model."""
    unreached: Sequence[str]
    """The matrices that the data did not reach."""

    def __fspath__(self) -> str:
        return str(self.path)


def calibrate_model(
    path: PathLike,
    out: PathLike,
    *,
    texts: Iterable[str] | None = None,
    audio: PathLike | Sequence[PathLike] = (),
    src_lang: str | None = None,
    tgt_langs: str | Sequence[str] = (),
    max_tokens: int = MAX_TOKENS,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> CalibrationSummary:
    """Runs text and audio through the model file `path`, and writes a calibration file to `out`.

    It uses a seeded sample of about `max_tokens` tokens of text, and as many frames of speech.
    The decoder runs on the model's own output, in each of `tgt_langs` or else all its languages.
    A model that hears windows gets enough of them to write about `max_tokens` tokens.
    `audio` may name folders. Without `texts`, a model that reads text gets the shipped text.
    """
    audio = find_recordings(audio)
    tgt_langs = [tgt_langs] if isinstance(tgt_langs, str) else tgt_langs
    input_files = InputFiles([path, *audio])
    check_distinct(Path(out), input_files)
    check_not_a_model(Path(out))
    with input_files.recording():
        runner = Runner(Path(path), threads, device)
    runner.check_options(src_lang, *tgt_langs)
    if texts is None and audio and not reads_text(runner):
        texts = ()
    if texts is None:
        check_reads_text(runner)  # Before the slow copy.

    with (
        atomic_output(Path(out), input_files) as temporary,
        working_copy(runner, temporary.parent) as weights,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        runner.native = LoadedModel(weights, threads, device=device)
        if texts is None:
            texts, src_lang = shipped_texts(runner, src_lang, max_tokens)
        writer = CalibrationWriter(archive, runner.stored)
        if runner.window_samples:
            examples = make_windows(runner, texts, audio, max_tokens)
            drawer = TargetDrawer(runner, src_lang, tgt_langs)
        else:
            examples = make_examples(runner, texts, audio, src_lang, tgt_langs, max_tokens)
            drawer = None
        _check_any(examples)
        recorder = Recorder(runner, weights, examples, writer, progress)
        del runner.native  # This frees the weights that it has read.
        memories = recorder.run_encoders(examples)
        if drawer:
            recorder.record_memories(examples, memories)
            examples, memories = drawer.with_targets(recorder.load(), examples, memories)
            _check_any(examples)
        recorder.run_decoder(examples, memories)
        writer.finish([each.to_json() for each in few_examples(examples)])
    return CalibrationSummary(Path(out), recorder.positions, recorder.unreached)


def _check_any(examples: Sequence[Example]) -> None:
    if not examples:
        raise UnityError("there is nothing to calibrate on: no text with letters, and no speech")
