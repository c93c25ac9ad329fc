"""Whisper's log-mel features, which the runtime gives as the layer `fbank`."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from unity_ggml.audio import SAMPLE_RATE
from unity_ggml.formats import Layer
from unity_ggml.toolkit.verify.reference.values import Array

_FRAME_SAMPLES = 400
_HOP_SAMPLES = 160
# Slaney's scale is linear up to 1 kHz, which is 15, and logarithmic above.
_KNEE_HZ, _KNEE_MEL = 1000, 15
_MELS_PER_LOG = 27 / math.log(6.4)


def window_samples(frontend: Layer) -> int:
    """Returns how many samples a `LogMelFrontend` hears at once."""
    num_positions = frontend.children["pos_encoder"].settings["max_seq_len"]
    return int(num_positions * frontend.children["conv2"].settings["stride"] * _HOP_SAMPLES)


def log_mel(frontend: Layer, samples: Array) -> Array:
    """Returns `(frames, bins)` for the whole window of a `LogMelFrontend` that `samples` start."""
    padded = functional.pad(samples.double(), (0, window_samples(frontend) - len(samples)))
    hann = torch.hann_window(_FRAME_SAMPLES, dtype=torch.float64)
    spectrum = torch.stft(padded, _FRAME_SAMPLES, _HOP_SAMPLES, window=hann, return_complex=True)
    energies = spectrum.T[:-1].abs().square() @ _triangles(frontend.settings["num_mel_bins"])
    logs = energies.clamp(min=1e-10).log10()
    return ((logs.maximum(logs.max() - 8) + 4) / 4).float()


def _triangles(num_bins: int) -> Array:
    """Returns `(frequencies, bins)`. All the triangles have the same area."""
    top = _KNEE_MEL + _MELS_PER_LOG * math.log(SAMPLE_RATE / 2 / _KNEE_HZ)
    mels = torch.linspace(0, top, num_bins + 2, dtype=torch.float64)
    above_knee = ((mels - _KNEE_MEL) / _MELS_PER_LOG).exp()
    corners = _KNEE_HZ * torch.where(mels < _KNEE_MEL, mels / _KNEE_MEL, above_knee)
    low, centre, high = corners[:-2], corners[1:-1], corners[2:]
    hz = torch.fft.rfftfreq(_FRAME_SAMPLES, 1 / SAMPLE_RATE, dtype=torch.float64)[:, None]
    heights = torch.minimum((hz - low) / (centre - low), (high - hz) / (high - centre))
    triangles: Array = heights.clamp(min=0) * 2 / (high - low)
    return triangles
