"""The medium speech encoder in q8_0 against transformers in f32, with random weights."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.models.seamless_m4t.modeling_seamless_m4t import SeamlessM4TSpeechEncoder

import unity_ggml
from benchmarks import measure
from benchmarks.measure import THREADS, print_header, print_row, spread
from benchmarks.random_models import write_card_model


def main() -> None:
    rounds = measure.rounds_option(__doc__, 5)
    torch.set_num_threads(THREADS)
    theirs = SeamlessM4TSpeechEncoder(
        transformers.SeamlessM4TConfig(speech_encoder_layers=12)
    ).eval()
    extractor = transformers.SeamlessM4TFeatureExtractor()
    samples = np.random.default_rng(0).normal(0, 0.1, 10 * 16000).astype(np.float32)

    @torch.inference_mode()
    def run_theirs() -> object:
        return theirs(**extractor(samples, sampling_rate=16000, return_tensors="pt"))

    with tempfile.TemporaryDirectory() as name:
        checkpoint = write_card_model("seamlessM4T_medium", Path(name))
        path = unity_ggml.convert_model(
            checkpoint, Path(name, "s.gguf"), type="q8_0", parts="speech"
        )
        checkpoint.unlink()
        ours = unity_ggml.load(path, THREADS)
        jobs = {
            "Ours": lambda: ours.forward("speech_encoder", ours.forward("fbank", samples)),
            "transformers": run_theirs,
        }
        seconds = measure.interleaved(jobs, rounds)

    print(f"{measure.cpu_name()}, {THREADS} threads, {ours.kernels}, medians of {rounds}")
    print_header("Speech", *seconds, "Speed ratio")
    ratio = statistics.median(seconds["transformers"]) / statistics.median(seconds["Ours"])
    print_row("10 s, from samples", *map(spread, seconds.values()), f"{ratio:.2f}")


if __name__ == "__main__":
    main()
