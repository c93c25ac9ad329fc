"""How far a file's outputs are from the base's, at each position."""

from __future__ import annotations

import numpy as np

from unity_ggml.formats.tensor import Floats


def divergence(expected: Floats, found: Floats) -> np.ndarray:
    """Returns the KL divergence of each row of logits from the expected one."""

    def log_softmax(logits: Floats) -> np.ndarray:
        shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))

    p, q = log_softmax(expected), log_softmax(found)
    return np.asarray(np.maximum(0, (np.exp(p) * (p - q)).sum(-1)))


def frame_errors(expected: Floats, found: Floats) -> np.ndarray:
    """Returns each row's distance from the expected one, over that one's length."""
    sizes = np.maximum(np.linalg.norm(expected, axis=-1), 1e-30)
    return np.asarray(np.linalg.norm(found - expected, axis=-1) / sizes)
