"""whisper-small in q8_0 at beam 5, against faster-whisper and whisper.cpp, and an hour's memory."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import ctranslate2
import jiwer
import numpy as np
import soundfile
import transformers

import unity_ggml
from benchmarks import measure, whisper_workers, workers
from benchmarks.measure import SHARED, THREADS, print_header, print_row, spread
from tests.helpers.sounds import joined, transcribed_clips
from unity_ggml.audio import SAMPLE_RATE

NAME = "openai/whisper-small"
NUM_CLIPS = 26
SPEECH = SHARED / "real/speech"


def timed(
    engine: str, model: Path, sounds: list[Path], environment: dict[str, str] | None = None
) -> dict[str, Any]:
    """Runs a new process, so that its peak memory is that of one setting."""
    command = [sys.executable, "-m", whisper_workers.__name__, engine, model, str(THREADS), *sounds]
    return dict(json.loads(subprocess.check_output(command, env=os.environ | (environment or {}))))


def speed(folder: Path, rounds: int) -> None:
    clips = list(islice(transcribed_clips(SPEECH, "LJ"), NUM_CLIPS))
    samples, text = joined(clips)
    short, long = folder / "short.npy", folder / "long.npy"
    np.save(short, samples[: 10 * SAMPLE_RATE])
    np.save(long, samples)
    ours, cpp = (
        unity_ggml.convert_model(NAME, folder / name, type="q8_0").path
        for name in ("small.gguf", "small.bin")
    )
    ct2 = folder / "ct2"
    converter = ctranslate2.converters.TransformersConverter(NAME, copy_files=["tokenizer.json"])
    converter.convert(str(ct2), quantization="int8")
    settings = {name: each for name, each in workers.ct2_settings().items() if "worker" not in name}
    # One trial of each is too noisy to tell them apart.
    trials: dict[str, list[float]] = {name: [] for name in settings}
    for name in [*settings] * 2:
        trials[name] += timed("batched", ct2, [short, short], settings[name])["seconds"]
    best = min(trials, key=lambda name: statistics.median(trials[name]))
    print(f"{len(samples) / SAMPLE_RATE:.0f} s of speech; faster-whisper's setting is {best}")

    # The last two are far slower, and run once.
    programs = {
        "Ours, q8_0": ("ours", ours, rounds),
        "faster-whisper, batches of 8": ("batched", ct2, rounds),
        "faster-whisper, a batch for each thread": ("workers", ct2, rounds),
        "faster-whisper, in turn": ("in-turn", ct2, 1),
        "whisper.cpp, q8_0": ("whisper.cpp", cpp, 1),
    }
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in programs}
    for number in range(rounds):
        for name, (engine, model, count) in programs.items():
            if number < count:
                runs[name].append(timed(engine, model, [short, long], settings[best]))

    normalize = transformers.WhisperTokenizer.from_pretrained(NAME).normalize
    print_header("Program", "Ten seconds", "All of it", "Word errors", "Peak memory")
    for name, own in runs.items():
        print_row(
            name,
            *map(spread, zip(*(run["seconds"] for run in own), strict=True)),
            f"{jiwer.wer(normalize(text), normalize(own[0]['text'])):.1%}",
            f"{statistics.median(run['peak_bytes'] for run in own) / 1e6:.0f} MB",
        )


def memory(folder: Path) -> None:
    """The smallest model shows any growth most."""
    model = unity_ggml.convert_model("openai/whisper-tiny", folder / "tiny.gguf", type="q8_0").path
    samples, _ = joined(transcribed_clips(SPEECH, "LJ"))
    sound, subtitles = folder / "talk.wav", folder / "talk.srt"
    command = [sys.executable, "-m", "unity_ggml", "translate", model, f"--threads={THREADS}"]
    print_header("whisper-tiny to SubRip", "Seconds", "Cues", "Peak memory", "Against 5 minutes")
    peaks = {}
    for minutes in 5, 60:
        soundfile.write(sound, np.resize(samples, 60 * minutes * SAMPLE_RATE), SAMPLE_RATE)
        seconds, peaks[minutes] = measure.run([*command, "--audio", sound, "-o", subtitles])
        print_row(
            f"{minutes} minutes",
            f"{seconds:.1f}",
            subtitles.read_text(encoding="utf-8").count("-->"),
            f"{peaks[minutes] / 1e6:.0f} MB",
            f"{peaks[minutes] / peaks[5]:.2f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{measure.cpu_name()}, {THREADS} threads, medians of {arguments.rounds}")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "memory":
            speed(Path(folder), arguments.rounds)
        if arguments.only != "speed":
            memory(Path(folder))


if __name__ == "__main__":
    main()
