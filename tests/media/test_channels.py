"""Channels that cancel, in Python and in the console, and the console's other WAV troubles."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers.recordings import CLIPS, RATE, SPEECH, TRANSCRIPTS, decoded, saved, with_sizes
from tests.support import installed, run

CLIP = CLIPS[0]
WARNING = "the channels cancel each other at 0:00:00.0, so they were put in phase before mixing"


def noise(length, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, length)


def hum(length, level):
    return level * np.sin(np.arange(length) * 2 * np.pi * 50 / RATE)


CANCELLING = {
    "exactly": [CLIP, -CLIP],
    "with noise": [CLIP + noise(len(CLIP), 3e-4), -CLIP + noise(len(CLIP), 3e-4, 1)],
    "with the same noise": [CLIP + noise(len(CLIP), 0.02), -CLIP + noise(len(CLIP), 0.02)],
    "with an offset": [CLIP + 0.2, -CLIP + 0.2],
    "with one offset": [CLIP, -CLIP + 0.2],
    "with hum": [CLIP + hum(len(CLIP), 0.3), -CLIP + hum(len(CLIP), 0.3)],
    "unequally": [0.8 * CLIP, -CLIP],
    "among four": [CLIP, -CLIP, -CLIP, CLIP],
}


def console(model_path, *names):
    return run(installed("unity"), "-m", model_path, "-t", 1, "-v", input="\n".join(names))


@pytest.mark.parametrize("case", CANCELLING)
def test_channels_that_cancel_give_the_speech(case, model, tiny_file):
    channels = np.stack(CANCELLING[case], axis=1)
    Path("a.wav").write_bytes(saved(channels, subtype="FLOAT"))
    for audio in channels, "a.wav":
        found = model.translate_audio(audio)
        assert (found, found.warnings) == (TRANSCRIPTS[0], [WARNING])
    result = console(tiny_file(), "a.wav")
    assert result.stdout.startswith(f"Final transcription: {TRANSCRIPTS[0]}\n")
    assert f"Warning: a.wav: {WARNING}" in result.stderr


def test_the_sign_holds_through_noise_and_pauses():
    speech = np.concatenate([SPEECH, np.zeros(3 * RATE), SPEECH])
    common, left, right = (noise(len(speech), 0.01, seed) for seed in range(3))
    channels = np.stack([speech + common + left, -speech + common + right], axis=1)
    samples, _ = decoded(saved(channels, subtype="FLOAT"))
    np.testing.assert_allclose(samples, speech + (left - right) / 2, atol=1e-6)


def test_a_change_of_phase_on_the_way_is_faded(tiny_file):
    tone = 0.5 * np.cos(np.arange(6 * RATE) * 2 * np.pi * 200 / RATE)
    # The second channel turns over smoothly, so any click is the mixer's.
    gain = np.interp(np.arange(len(tone)) / RATE, [2, 2.1], [1, -1])
    samples, (warning,) = decoded(saved(np.stack([tone, gain * tone], axis=1), subtype="FLOAT"))
    assert "0:00:02.0" in warning
    assert np.abs(np.diff(samples)).max() < 1.05 * np.abs(np.diff(tone)).max()
    np.testing.assert_allclose(samples[3 * RATE :], tone[3 * RATE :], atol=1e-6)


def test_the_console_mixes_as_python_does(tiny_file):
    left = SPEECH[: 6 * RATE]
    right = np.where(np.arange(len(left)) < 2.2 * RATE, left, -left) + noise(len(left), 0.003)
    Path("stereo.wav").write_bytes(data := saved(np.stack([left, right], axis=1), subtype="FLOAT"))
    samples, (warning,) = decoded(data)
    Path("mono.wav").write_bytes(saved(samples, subtype="FLOAT"))
    stereo, mono = (console(tiny_file(), name) for name in ("stereo.wav", "mono.wav"))
    assert warning in stereo.stderr

    def scores(result):
        return [float(line.split()[-1]) for line in result.stdout.splitlines() if "Score:" in line]

    assert scores(mono)
    assert scores(stereo) == pytest.approx(scores(mono), abs=1e-4)


@pytest.mark.parametrize(
    "channels",
    [
        [SPEECH, SPEECH[::-1]],
        [SPEECH, np.zeros(len(SPEECH))],
        [SPEECH, np.roll(SPEECH, 4)],
        [SPEECH + 0.3, SPEECH - 0.3],
        [np.cumsum(noise(60 * RATE, 1e-4, seed)) for seed in range(2)],
    ],
    ids=["two speakers", "one side", "spaced microphones", "offsets", "rumble"],
)
def test_ordinary_stereo_is_averaged(channels):
    frames = np.stack(channels, axis=1).astype(np.float32)
    samples, warnings = decoded(saved(frames, subtype="FLOAT"))
    np.testing.assert_array_equal(samples, frames.mean(axis=1))
    assert warnings == []


@pytest.mark.parametrize("size", [None, 0, 0x7FFFF000, 0xFFFFFFFF])
def test_the_console_reads_open_sizes_to_the_end(size, tiny_file):
    Path("a.wav").write_bytes(saved(CLIP) if size is None else with_sizes(saved(CLIP), size))
    result = console(tiny_file(), "a.wav")
    assert result.stdout.startswith(f"Final transcription: {TRANSCRIPTS[0]}\n")
    assert "Warning" not in result.stderr
