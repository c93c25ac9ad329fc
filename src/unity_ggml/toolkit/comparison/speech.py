"""Compares what files say aloud: their units, and their vocoders' sound for the same units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unity_ggml.audio import read_audio
from unity_ggml.base.errors import errors_about
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import NativeError, TranslateOptions, Translation
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.comparison import figures
from unity_ggml.toolkit.comparison.results import Estimate

# Speaking takes several times as long as translating, so only a sample is spoken.
MAX_INPUTS = 16
MAX_CHARACTERS = 500
MAX_SECONDS = 30
_MAX_VOCODED_UNITS = 500
_MAX_WINDOWS = 2000

_WINDOW_SAMPLES, _HOP_SAMPLES = 512, 160
_FLOOR_DECIBELS = -60


@dataclass(frozen=True)
class _Spoken:
    source: str | Path
    language: str
    units: list[int]


class SpeechBaseline:
    """What the base says for the first inputs that it can speak."""

    def __init__(
        self,
        base: Runner,
        translated: Sequence[tuple[str | Path, Translation]],
        options: TranslateOptions,
    ) -> None:
        self._base, self._options = base, options
        spoken = [
            (source, str(output.language))
            for source, output in translated
            if output.text and output.language in base.native.spoken_languages
        ]
        said = (_Spoken(*each, self._units(base, *each)) for each in spoken[:MAX_INPUTS])
        self._said = [each for each in said if each.units]

    def figures(self, other: Runner) -> dict[str, Estimate]:
        """Returns the figures for speech, of which there are none unless both files speak."""
        said = [each for each in self._said if each.language in other.native.spoken_languages]
        if not said:
            return {}
        agreed, distances = [], []
        for each in said:
            found = self._units(other, each.source, each.language)
            agreed.append(max(0, len(each.units) - figures.count_edits(each.units, found)))
            units = each.units[:_MAX_VOCODED_UNITS]
            sounds = (file.native.vocode(units, each.language) for file in (self._base, other))
            distances.append(np.array([spectral_distance(*sounds)]))
        return {
            "unit_agreement": figures.ratio(agreed, [len(each.units) for each in said]),
            "spectral_distance": figures.mean(distances),
        }

    def _units(self, runner: Runner, source: str | Path, language: str) -> list[int]:
        options = self._options | {"tgt_lang": language, "model_defaults": False}
        options |= {"speak": True, "on_audio": lambda index, samples: None}
        with errors_about(runner.path, NativeError):
            if isinstance(source, str):
                return runner.native.translate(source[:MAX_CHARACTERS], **options).units or []
            samples = read_audio(source, MAX_SECONDS)
            return runner.native.translate_audio(samples, **options).units or []


def spectral_distance(expected: Floats, found: Floats) -> float:
    """Returns the root mean square difference of two spectra in dB, as a mean over the windows.

    Two vocoders may give a unit different durations. So each window is paired with the one of
    `found` on the cheapest path that advances by 0, 1 or 2 windows at a time.
    """
    ours, theirs = _powers(expected)[:_MAX_WINDOWS], _powers(found)[: 2 * _MAX_WINDOWS]
    floor = max(ours.max(), 1e-20) * 10 ** (_FLOOR_DECIBELS / 10)
    ours, theirs = (10 * np.log10(np.maximum(each, floor)) for each in (ours, theirs))
    squares = np.square(ours).sum(1)[:, None] + np.square(theirs).sum(1) - 2 * ours @ theirs.T
    costs = np.sqrt(np.maximum(squares, 0) / ours.shape[1])

    totals = np.full(len(theirs), np.inf)  # Of the best path so far that ends at each window.
    totals[0] = costs[0, 0]
    for row in costs[1:]:
        before = np.concatenate([[np.inf, np.inf], totals])
        totals = row + sliding_window_view(before, 3).min(1)
    return float(totals.min() / len(ours))


def _powers(samples: Floats) -> np.ndarray:
    padded = np.pad(samples.astype(np.float64), _WINDOW_SAMPLES // 2)
    windows = sliding_window_view(padded, _WINDOW_SAMPLES)[::_HOP_SAMPLES]
    return np.square(np.abs(np.fft.rfft(windows * np.hanning(_WINDOW_SAMPLES))))
