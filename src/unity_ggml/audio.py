"""Reads audio files as the 16 kHz mono samples that the runtime takes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from unity_ggml.formats import UnityError
from unity_ggml.formats.tensor import Floats

SAMPLE_RATE = 16000


def read_audio(path: Path, max_seconds: float) -> Floats:
    import soundfile
    import soxr

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            channels = file.read(int(max_seconds * file.samplerate), "float32", always_2d=True)
            rate = file.samplerate
    except soundfile.SoundFileError:
        raise UnityError(
            f"{path}: not an audio format that can be read (WAV, FLAC, Ogg and MP3 can);"
            " convert it with `ffmpeg -i INPUT output.wav`"
        ) from None
    if not np.isfinite(channels).all():
        raise UnityError(f"{path}: the audio contains NaN or infinity")
    samples: Floats = channels.mean(axis=1)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
