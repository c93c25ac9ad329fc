"""Sound that is no speech, and recordings that are joined from the shared clips."""

import json

import numpy as np

from unity_ggml.audio import SAMPLE_RATE, read_audio


def _harmonics(phase, count):
    return sum(np.sin(k * phase) / k for k in range(1, count + 1))


def _note(kind, hz, seconds, random):
    t = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phase, decay, swell = 2 * np.pi * hz * t, np.exp(-4 * t), np.sin(np.pi * t / seconds)
    hiss = random.normal(size=t.size)
    return {
        "flute": lambda: np.sin(phase + 2 * np.sin(35 * t)) * swell,
        "piano": lambda: _harmonics(phase, 7) * decay,
        "chords": lambda: sum(_harmonics(phase * ratio, 3) for ratio in (1, 1.26, 1.5)) * decay,
        "chiptune": lambda: np.sign(np.sin(phase)) * (t < 0.7 * seconds),
        "band": lambda: _harmonics(phase, 5) * decay + np.sin(phase / 4) + hiss * decay**10,
        "gusts": lambda: np.convolve(hiss, np.ones(int(hz) // 50), "same") * swell,
    }[kind]()


NOT_SPEECH = ["flute", "piano", "chords", "chiptune", "band", "gusts"]


def synthetic(kind, seconds, seed=0):
    """Notes of a pentatonic scale, at a steady beat. `gusts` is noise that comes and goes."""
    random = np.random.default_rng(seed)
    beat = random.uniform(0.25, 0.5)
    pitches = 220 * 2 ** (random.choice([0, 2, 4, 7, 9, 12, 14], int(seconds / beat) + 1) / 12)
    sound = np.concatenate([_note(kind, hz, beat, random) for hz in pitches])
    return (0.3 * sound / np.abs(sound).max()).astype(np.float32)[: seconds * SAMPLE_RATE]


def pink_noise(size):
    """Each octave from 50 Hz up has the same power."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=size))
    hz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    return np.fft.irfft(spectrum / np.sqrt(np.maximum(hz, 50)), size)


def at_level(sound, db):
    """The sound with this mean power, relative to full scale."""
    return (sound * 10 ** (db / 20) / np.sqrt(np.mean(sound**2))).astype(np.float32)


def transcribed_clips(folder, start=""):
    """The samples and the text of each clip whose name has this start, in the order of names."""
    lines = (folder / "transcripts.jsonl").read_text(encoding="utf-8").splitlines()
    for clip in sorted(map(json.loads, lines), key=lambda clip: clip["file"]):
        if clip["file"].startswith(start):
            yield read_audio(folder / clip["file"], 60), clip["text"]


def joined(clips, pause_seconds=0.3):
    """One recording of all the clips, and its text."""
    sounds, texts = zip(*clips, strict=True)
    pause = np.zeros(int(pause_seconds * SAMPLE_RATE), np.float32)
    return np.concatenate([part for each in sounds for part in (each, pause)]), " ".join(texts)
