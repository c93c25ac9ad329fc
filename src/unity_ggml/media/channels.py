"""Mixes channels down to one, without letting them cancel.

The console has the same rule, in `native_loader/cli/channel_mixer.h`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from unity_ggml.native_loader.options import Samples

# Differences between sums over half a millisecond keep about 300 to 1200 Hz, where speech is
# strong. An offset, hum and hiss then have little say in whether channels cancel.
_STEPS_PER_SECOND = 2000
_MIN_STEPS = 200  # In less time, unrelated noises can look opposed by chance.
# Signs change only if that makes the mix this many times as powerful. Unrelated channels give 1.
_MIN_GAIN = 6
# Nor do they change for sound much fainter than what came just before, such as noise in a pause.
_MIN_SHARE_OF_RECENT = 0.1
_DECAY_PER_BLOCK = 0.5
_FADE_SECONDS = 0.05


class ChannelMixer:
    """Averages channels, each with a sign that it keeps until the mix would cancel."""

    def __init__(self, num_channels: int, rate: int) -> None:
        self._rate = rate
        self._signs = np.ones(num_channels, np.float32)
        self._recent_power = 0.0
        self._has_started = False

    @property
    def inverts(self) -> bool:
        """Whether the mix now has any channel upside down."""
        return bool((self._signs < 0).any())

    def mix(self, block: Samples) -> Samples:
        """Returns the next second, whose shape is (time, channels), mixed to one channel."""
        if len(self._signs) == 1:
            return block[:, 0]
        earlier = self._signs
        self._choose_signs(self._speech_band(block))
        mono: Samples = (block * self._signs).mean(axis=1, dtype=np.float32)
        if self._has_started and not np.array_equal(earlier, self._signs):
            # A sudden change would be a click.
            length = min(round(_FADE_SECONDS * self._rate), len(block))
            progress = np.arange(length) / length
            before = (block[:length] * earlier).mean(axis=1)
            mono[:length] = (1 - progress) * before + progress * mono[:length]
        self._has_started = True
        return mono

    def _speech_band(self, block: Samples) -> NDArray[np.float64]:
        step = max(1, self._rate // _STEPS_PER_SECOND)
        num_steps = len(block) // step
        steps = block[: num_steps * step].reshape(num_steps, step, block.shape[1])
        sums: NDArray[np.float64] = steps.sum(axis=1, dtype=np.float64)
        return sums[1:] - sums[:-1]

    def _choose_signs(self, band: NDArray[np.float64]) -> None:
        if len(band) < _MIN_STEPS:
            return
        loudest = band[:, np.square(band).sum(axis=0).argmax()]
        is_opposed = (band * loudest[:, None]).sum(axis=0) < 0
        aligned = np.where(is_opposed == is_opposed[0], 1, -1).astype(np.float32)

        power = _power_of_sum(band, aligned)
        self._recent_power = max(power, _DECAY_PER_BLOCK * self._recent_power)
        cancels = power > _MIN_GAIN * _power_of_sum(band, self._signs)
        if cancels and power >= _MIN_SHARE_OF_RECENT * self._recent_power:
            self._signs = aligned


def _power_of_sum(band: NDArray[np.float64], signs: Samples) -> float:
    return float(np.square((band * signs).sum(axis=1)).mean())
