"""whisper-base in each type, from our quantizer and from whisper.cpp's, both run by whisper.cpp.

It needs what `make test-whisper-cpp` installs. It measures no time, so the machine may be busy.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import jiwer
import numpy as np
import transformers

import unity_ggml
from benchmarks.measure import SHARED, print_header, print_row
from tests.helpers import whisper_cpp
from tests.helpers.sounds import joined, transcribed_clips
from tests.helpers.whisper_cpp import WhisperCpp
from unity_ggml.formats.tensor import Floats
from unity_ggml.toolkit.comparison.figures import divergence

MODEL = "openai/whisper-base"
TYPES = ["q5_0", "q5_k", "q4_1", "q4_0", "q4_k", "q3_k", "q2_k"]
SPEECH = SHARED / "real" / "speech"
NUM_TEST_CLIPS = 26
PAUSE_SECONDS = 0.4
# The test clips of each window that KL is measured on: two nearly full, and one mostly padding.
WINDOWS = [slice(0, 3), slice(15, 20), slice(21, 22)]


class Window(NamedTuple):
    samples: Floats
    tokens: list[int]
    """What the decoder reads: a start, and the transcript that the unquantized model writes."""


class Judge:
    """Scores files in whisper.cpp, on the test clips."""

    def __init__(self, base: Path, f16: Path, threads: int) -> None:
        self._threads = threads
        clips = list(islice(transcribed_clips(SPEECH, "LJ"), NUM_TEST_CLIPS))
        self._samples, self._reference = joined(clips, PAUSE_SECONDS)
        self._normalize = transformers.WhisperTokenizer.from_pretrained(MODEL).normalize
        with unity_ggml.load(base, threads) as model:
            self._windows = [
                Window(sound, model.translate_audio(sound, src_lang="en", raw=True).tokens[:-1])
                for sound, _ in (joined(clips[each], PAUSE_SECONDS) for each in WINDOWS)
            ]
        self._expected = self._logits(f16)
        self.num_tokens = len(self._expected)

    def _logits(self, path: Path) -> Floats:
        with WhisperCpp(path, self._threads) as model:
            # The first three rows would predict tokens of the start, which are given.
            return np.concatenate([model.logits(*window)[3:] for window in self._windows])

    def kl(self, path: Path) -> str:
        return f"{divergence(self._expected, self._logits(path)).mean():.4f}"

    def word_error_rate(self, path: Path) -> str:
        with WhisperCpp(path, self._threads) as model:
            text = model.transcribe(self._samples)
        return f"{100 * jiwer.wer(self._normalize(self._reference), self._normalize(text)):.1f}"


def measure(folder: Path, types: Sequence[str], transcribed: Sequence[str], threads: int) -> None:
    base = unity_ggml.convert_model(MODEL, folder / "base.gguf").path
    f16 = unity_ggml.quantize_model(base, "f16", folder / "f16.bin").path
    judge = Judge(base, f16, threads)
    others = sorted(SPEECH.glob("LJ*.ogg"))[NUM_TEST_CLIPS:]
    calibration = unity_ggml.calibrate_model(
        base, folder / "base.calibration", audio=others, threads=threads
    )

    print_header("Type", "MB", "KL, ours", "KL, whisper.cpp's", "WER, ours", "WER, whisper.cpp's")
    print_row("f16", f"{f16.stat().st_size / 1e6:.0f}", "", "", judge.word_error_rate(f16), "")
    for each in types:
        ours = unity_ggml.quantize_model(
            base, each, folder / "ours.bin", calibration=calibration, threads=threads
        ).path
        files = ours, whisper_cpp.quantize(f16, folder / "theirs.bin", each)
        rates = [judge.word_error_rate(path) if each in transcribed else "" for path in files]
        print_row(each, f"{ours.stat().st_size / 1e6:.0f}", *map(judge.kl, files), *rates)
    print(f"\nKL is from f16, as a mean over {judge.num_tokens} tokens.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", nargs="+", default=TYPES)
    parser.add_argument("--wer", nargs="*", default=["q3_k"], help="The types that transcribe.")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options.types, options.wer, options.threads)


if __name__ == "__main__":
    main()
