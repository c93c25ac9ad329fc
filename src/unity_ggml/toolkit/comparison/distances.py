"""How far a file's outputs are from the base's, at each position."""

from __future__ import annotations

import numpy as np

from unity_ggml.formats.tensor import Floats


def divergence(expected: Floats, found: Floats) -> np.ndarray:
    """Returns the KL divergence of each row of logits from the expected one."""
    # One row's doubles stay in the cache, so this is faster than taking all the rows at once.
    by_row = [_row_divergence(*rows) for rows in zip(expected, found, strict=True)]
    return np.asarray(np.maximum(0, by_row))


def _row_divergence(expected: Floats, found: Floats) -> float:
    p, q = (logits.astype(np.float64) - logits.max() for logits in (expected, found))
    weights = np.exp(p)
    total = weights.sum()
    return float((weights * (p - q)).sum() / total + np.log(np.exp(q).sum() / total))


def frame_errors(expected: Floats, found: Floats) -> np.ndarray:
    """Returns each row's distance from the expected one, over that one's length."""
    sizes = np.maximum(np.linalg.norm(expected, axis=-1), 1e-30)
    return np.asarray(np.linalg.norm(found - expected, axis=-1) / sizes)
