"""Takes all the examples through one block before the next, so only one block is in memory."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unity_ggml.base.progress import Progress
from unity_ggml.formats.tensor import Floats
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

# Neighbouring frames of a window are much alike, and those of its padding even more so. One in this
# many counts.
_SOUND_STRIDE, _PADDING_STRIDE = 2, 8
# A window's targets say much the same, and minutes of speech have few different words. With this,
# the decoder's matrices have up to a quarter less error on other speech.
_CAUTION_OF_WINDOWS = 0.1
_MEMORY_MATRICES = ("encoder_decoder_attn.k_proj.weight", "encoder_decoder_attn.v_proj.weight")


class Recorder:
    """Writes the moments of each block's matrices, as the examples go through it."""

    def __init__(
        self,
        runner: Runner,
        weights: Path,
        examples: Sequence[Example],
        writer: CalibrationWriter,
        progress: Progress | None,
    ) -> None:
        self._path, self._threads = weights, runner.threads
        self._device = runner.native.device
        self._writer = writer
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

    def load(self) -> NativeModel:
        """Returns the model loaded afresh, which holds only the weights that it goes on to read."""
        return NativeModel(self._path, self._threads, device=self._device)

    def run_encoders(self, examples: Sequence[Example]) -> list[Floats]:
        """Returns the encoder's output for each example, or none for a language model."""
        memories: list[Floats] = []
        for part in self._encoders:
            own = [each for each in examples if each.encoder == part]
            memories += self._run(part, own, [each.whole_source for each in own], [])
        return memories

    def record_memories(self, windows: Sequence[Example], memories: Sequence[Floats]) -> None:
        """Writes the moments of the matrices that read the encoder's output, once for them all."""
        names = [name for name in self.unreached if name.endswith(_MEMORY_MATRICES)]
        sums = MomentSums()
        for window, memory in zip(windows, memories, strict=True):
            sums.add(dict.fromkeys(names, _counted_rows(window, memory)))
        self._write(sums)

    def run_decoder(self, examples: Sequence[Example], memories: Sequence[Floats]) -> None:
        if DECODER in self._blocks:
            targets = [np.array(each.target) for each in examples]
            sums = MomentSums()
            for hidden in self._run(DECODER, examples, targets, memories):
                sums.add({OUTPUT: hidden})
            self._write(sums)

    def _write(self, sums: MomentSums, caution: float = 0) -> None:
        for names, moments, count in sums.results():
            self._writer.add(names, moments, count, caution)
            for name in names:
                self.unreached.remove(name)

    def _run(
        self,
        part: str,
        examples: Sequence[Example],
        states: list[np.ndarray],
        memories: Sequence[Floats],
    ) -> list[Floats]:
        """Replaces each example's input in `states` with its output, and returns them.

        `memories` is empty unless the part is a decoder that attends to them.
        """
        is_narrow = part == DECODER and examples[0].window_frames
        for block in self._blocks[part]:
            native, sums, wanted = self.load(), MomentSums(), set(self.unreached)
            for index, example in enumerate(examples):
                memory = memories[index] if memories else None
                inputs: dict[str, Floats] = {}
                states[index] = run_block(native, block, states[index], memory, inputs)
                inputs = {name: rows for name, rows in inputs.items() if name in wanted}
                if part == SPEECH and example.window_frames:
                    inputs = {name: _counted_rows(example, rows) for name, rows in inputs.items()}
                sums.add(inputs)
            self._write(sums, _CAUTION_OF_WINDOWS if is_narrow else 0)
            self.positions.setdefault(part, sum(map(len, states)))
            self._num_blocks_done += 1
            if self._progress:
                self._progress(self._num_blocks_done, sum(map(len, self._blocks.values())))
        return states


def _counted_rows(window: Example, rows: Floats) -> Floats:
    """Returns a sample of rows that are spread evenly over a window, with few from its padding."""
    heard = len(rows) * len(window.source) // window.window_frames
    return np.concatenate([rows[:heard:_SOUND_STRIDE], rows[heard::_PADDING_STRIDE]])
