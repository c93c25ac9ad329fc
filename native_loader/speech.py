"""Sound, as it comes out of the C API."""

from __future__ import annotations

from typing import Any

from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.options import Samples

SAMPLE_RATE = 16000


def copy_samples(samples: Any, count: int) -> Samples:
    return np.ctypeslib.as_array(samples, (count,)).copy() if count else np.empty(0, np.float32)
