"""whisper-base in each type, from our quantizer and from whisper.cpp's, both run by whisper.cpp.

It needs what `make test-whisper-cpp` installs. It measures no time, so the machine may be busy,
though tuning then gains less.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jiwer
import numpy as np
import transformers

import unity_ggml
from benchmarks.measure import SHARED, print_header, print_row
from tests.helpers import whisper_cpp
from tests.helpers.sounds import joined, transcribed_clips
from tests.helpers.whisper_cpp import WhisperCpp
from unity_ggml.formats.tensor import Floats
from unity_ggml.toolkit.comparison.distances import divergence

MODEL = "openai/whisper-base"
TYPES = ["q5_0", "q5_k", "q4_1", "q4_0", "q4_k", "q3_k", "q2_k"]
SPEECH = SHARED / "real" / "speech"
# Each part of the clips is heard by files that were calibrated on the other two. KL uses the first.
PARTS = [slice(0, 26), slice(26, 58), slice(58, 90)]
PAUSE_SECONDS = 0.4
# The clips of each window that KL is measured on: two nearly full, and one mostly padding.
WINDOWS = [slice(0, 3), slice(15, 20), slice(21, 22)]


class Window(NamedTuple):
    samples: Floats
    tokens: list[int]
    """What the decoder reads: a start, and the transcript that the unquantized model writes."""


class Judge:
    """Scores files in whisper.cpp."""

    def __init__(self, base: Path, f16: Path, threads: int) -> None:
        self._threads = threads
        clips = list(transcribed_clips(SPEECH, "LJ"))
        self._parts = [joined(clips[part], PAUSE_SECONDS) for part in PARTS]
        self._normalize = transformers.WhisperTokenizer.from_pretrained(MODEL).normalize
        with unity_ggml.load(base, threads) as model:
            self._windows = [
                Window(sound, model.translate_audio(sound, src_lang="en", raw=True).tokens[:-1])
                for sound, _ in (joined(clips[each], PAUSE_SECONDS) for each in WINDOWS)
            ]
        self._expected = self._logits(f16)
        self.num_tokens = len(self._expected)
        self.num_words = sum(len(self._normalize(text).split()) for _, text in self._parts)

    def _logits(self, path: Path) -> Floats:
        with WhisperCpp(path, self._threads) as model:
            # The first three rows would predict tokens of the start, which are given.
            return np.concatenate([model.logits(*window)[3:] for window in self._windows])

    def kl(self, path: Path) -> str:
        return f"{divergence(self._expected, self._logits(path)).mean():.4f}"

    def word_error_rate(self, paths: Sequence[Path]) -> str:
        """Takes a file for each of the first parts. Returns the rate over those, and each one's."""
        references, texts = [], []
        for path, (samples, reference) in zip(paths, self._parts, strict=False):
            with WhisperCpp(path, self._threads) as model:
                texts.append(self._normalize(model.transcribe(samples)))
            references.append(self._normalize(reference))
        parts = (f"{100 * jiwer.wer(*pair):.1f}" for pair in zip(references, texts, strict=True))
        return f"{100 * jiwer.wer(references, texts):.1f} ({', '.join(parts)})"


def measure(
    folder: Path, types: Sequence[str], transcribed: Sequence[str], minutes: float, threads: int
) -> None:
    """With `minutes`, each type also gets a row for files that are tuned for that long."""
    base = unity_ggml.convert_model(MODEL, folder / "base.gguf").path
    f16 = unity_ggml.quantize_model(base, "f16", folder / "f16.bin").path
    judge = Judge(base, f16, threads)
    clips = sorted(SPEECH.glob("LJ*.ogg"))

    def heard(part: int) -> list[Path]:
        return [clip for clip in clips if clip not in clips[PARTS[part]]]

    @cache
    def calibration(part: int) -> Path:
        out = folder / f"{part}.calibration"
        return unity_ggml.calibrate_model(base, out, audio=heard(part), threads=threads).path

    def ours(type: str, part: int, is_tuned: bool) -> Path:
        tuning: dict[str, Any] = {"tune": minutes, "audio": heard(part)} if is_tuned else {}
        out = folder / f"ours-{part}.bin"
        return unity_ggml.quantize_model(
            base, type, out, calibration=calibration(part), threads=threads, **tuning
        ).path

    def our_figures(type: str, is_tuned: bool) -> tuple[str, str]:
        parts = range(len(PARTS) if type in transcribed else 1)
        files = [ours(type, part, is_tuned) for part in parts]
        return judge.kl(files[0]), judge.word_error_rate(files) if type in transcribed else ""

    print_header("Type", "MB", "KL, ours", "KL, whisper.cpp's", "WER, ours", "WER, whisper.cpp's")
    f16_rate = judge.word_error_rate([f16] * len(PARTS))
    print_row("f16", f"{f16.stat().st_size / 1e6:.0f}", "", "", f16_rate, "")
    for each in types:
        theirs = whisper_cpp.quantize(f16, folder / "theirs.bin", each)
        their_rate = judge.word_error_rate([theirs] * len(PARTS)) if each in transcribed else ""
        size = f"{theirs.stat().st_size / 1e6:.0f}"
        kl, rate = our_figures(each, is_tuned=False)
        print_row(each, size, kl, judge.kl(theirs), rate, their_rate)
        if minutes:
            kl, rate = our_figures(each, is_tuned=True)
            print_row(f"{each}, tuned", size, kl, "", rate, "")
    print(f"\nKL is from f16, over {judge.num_tokens} tokens. WER is over {judge.num_words} words.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", nargs="+", default=TYPES)
    parser.add_argument("--wer", nargs="*", default=["q3_k"], help="The types that transcribe.")
    parser.add_argument("--tune", type=float, default=0, metavar="MINUTES")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options.types, options.wer, options.tune, options.threads)


if __name__ == "__main__":
    main()
