"""What each type does to the sound of a trained HiFi-GAN, against onnxruntime in f32."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

import unity_ggml
from benchmarks import piper
from benchmarks.measure import THREADS, print_header, print_row
from benchmarks.random_models import TINY_TOKENIZER
from unity_ggml.toolkit.comparison.speech import spectral_distance

TYPES = ("f32", "f16", "q8_0", "q5_1", "q4_0")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        card, utterances = piper.write_vocoder(Path(name))
        exact = unity_ggml.convert_model(
            TINY_TOKENIZER.parent, Path(name, "exact.gguf"), parts="vocoder", vocoder=card
        )
        expected = np.concatenate([each.samples for each in utterances])
        print(f"{piper.VOICE}, {len(utterances)} sentences, {len(expected):,} samples")
        print_header("Type", "MB", "Signal to noise", "Spectral distance", "Largest error")
        for type in TYPES:
            # The table of units holds the voice's frames, which are inputs and not weights.
            overrides = [f"hifi_gan={type}", "unit_embedding=f32"]
            file = unity_ggml.quantize_model(
                exact, "f32", Path(name, "rounded.gguf"), tensor_types=overrides
            )
            model = unity_ggml.load(file, THREADS)
            found = np.concatenate([model.vocode(each.units, "eng") for each in utterances])
            print_row(
                type,
                f"{file.size_bytes / 1e6:.1f}",
                f"{20 * np.log10(np.std(expected) / np.std(found - expected)):.0f} dB",
                f"{spectral_distance(expected, found):.2g} dB",
                f"{np.abs(found - expected).max():.1g}",
            )


if __name__ == "__main__":
    main()
