"""Runs users' text and audio through a model, and saves the moments of each matrix's inputs."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles, PathLike
from unity_ggml.base.output import atomic_output, check_distinct, check_not_a_model
from unity_ggml.base.progress import Progress
from unity_ggml.formats.tensor import Floats
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize.plan import OUTPUT, calibratable
from unity_ggml.quantize.statistics import CalibrationWriter
from unity_ggml.toolkit.calibration.examples import (
    DECODER,
    SPEECH,
    TEXT,
    Example,
    Runner,
    run_block,
)
from unity_ggml.toolkit.calibration.moments import MomentSums
from unity_ggml.toolkit.calibration.sampling import few_examples, make_examples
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
    texts: Iterable[str] = (),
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
    """
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    tgt_langs = [tgt_langs] if isinstance(tgt_langs, str) else tgt_langs
    input_files = InputFiles([path, *audio])
    check_distinct(Path(out), input_files)
    check_not_a_model(Path(out))
    with input_files.recording():
        runner = Runner(Path(path), threads, device)
    runner.check_options(src_lang, *tgt_langs)

    with (
        atomic_output(Path(out), input_files) as temporary,
        working_copy(runner, temporary.parent) as weights,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        runner.native = LoadedModel(weights, threads, device=device)
        examples = make_examples(runner, texts, audio, src_lang, tgt_langs, max_tokens)
        if not examples:
            raise UnityError(
                "there is nothing to calibrate on: no text with letters, and no speech"
            )
        recorder = _Recorder(runner, weights, examples, progress)
        del runner.native  # This frees the weights that it has read.
        writer = CalibrationWriter(archive, runner.stored)
        recorder.record(writer)
        writer.finish([each.to_json() for each in few_examples(examples)])
    return CalibrationSummary(Path(out), recorder.positions, recorder.unreached)


class _Recorder:
    """Takes all the examples through one block before the next, so only one block is in memory."""

    def __init__(
        self, runner: Runner, weights: Path, examples: Sequence[Example], progress: Progress | None
    ) -> None:
        self._path, self._threads = weights, runner.threads
        self._device = runner.native.device
        self._examples = examples
        self._encoders = [
            part for part in (TEXT, SPEECH) if any(each.encoder == part for each in examples)
        ]
        self._blocks = {part: runner.blocks(part) for part in self._encoders}
        if runner.has(DECODER):
            self._blocks[DECODER] = runner.blocks(DECODER)
        self._progress = progress
        self._num_blocks_done = 0
        self.positions: dict[str, int] = {}
        self.unreached = calibratable(runner.stored)

    def record(self, writer: CalibrationWriter) -> None:
        encoder_outputs: list[Floats] = []
        for part in self._encoders:
            sources = [each.source for each in self._examples if each.encoder == part]
            encoder_outputs += self._run(part, sources, [], writer)
        if DECODER in self._blocks:
            targets = [np.array(each.target) for each in self._examples]
            sums = MomentSums()
            for hidden in self._run(DECODER, targets, encoder_outputs, writer):
                sums.add({OUTPUT: hidden})
            self._write(sums, writer)

    def _write(self, sums: MomentSums, writer: CalibrationWriter) -> None:
        for names, moments, count in sums.results():
            writer.add(names, moments, count)
            for name in names:
                self.unreached.remove(name)

    def _run(
        self,
        part: str,
        states: list[np.ndarray],
        encoder_outputs: Sequence[Floats],
        writer: CalibrationWriter,
    ) -> list[Floats]:
        """Replaces each example's input in `states` with its output, and returns them.

        `encoder_outputs` is empty unless the part is a decoder that attends to them.
        """
        for block in self._blocks[part]:
            # A model that is loaded afresh holds only the weights that this block reads.
            native = NativeModel(self._path, self._threads, device=self._device)
            sums, wanted = MomentSums(), set(self.unreached)
            for index, state in enumerate(states):
                memory = encoder_outputs[index] if encoder_outputs else None
                inputs: dict[str, Floats] = {}
                states[index] = run_block(native, block, state, memory, inputs)
                sums.add({name: rows for name, rows in inputs.items() if name in wanted})
            self._write(sums, writer)
            self.positions.setdefault(part, sum(map(len, states)))
            self._num_blocks_done += 1
            if self._progress:
                self._progress(self._num_blocks_done, sum(map(len, self._blocks.values())))
        return states
