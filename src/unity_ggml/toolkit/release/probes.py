"""Probes are fingerprints of each layer's output, with which `check` tests a file without PyTorch.

A probe's input is noise that is seeded by the layer's name, so only the fingerprint is stored.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.native_loader import NativeModel

PROBES_VERSION = 1
_DIGEST_SIZE = 16
_MAX_INPUTS, _MAX_LENGTH, _MAX_VALUES = 2, 1 << 10, 1 << 24


def _noise(seed: str, count: int) -> np.ndarray:
    """Returns random 32-bit integers that are the same on every machine and version of NumPy."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(4 * count), "<u4")


def make_inputs(name: str, shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """Returns an array of noise for each `(length, width)`, with values in [-1/2, 1/2).

    A negative width asks for token ids instead, which are below its magnitude.
    """
    inputs = []
    for index, (length, width) in enumerate(shapes):
        if index >= _MAX_INPUTS or not 0 < length <= _MAX_LENGTH or length * width > _MAX_VALUES:
            raise ValueError(shapes)
        noise = _noise(f"{name} {index}", length * max(1, width))
        if width < 0:
            inputs.append((noise % -width).astype(np.int32)[None])
        else:
            inputs.append(
                ((noise >> 16) / 2**16 - 0.5).astype(np.float32).reshape(1, length, width)
            )
    return inputs


def digest(output: np.ndarray) -> np.ndarray:
    """Returns a fingerprint of `output`: a few sums of its values, with random signs.

    Two outputs' fingerprints differ by about the same share as the outputs, wherever those differ.
    """
    noise = _noise("digest", output.size)
    signed = output.ravel().astype(np.float64) * np.where(noise >> 31, -1, 1)
    return np.asarray(np.bincount(noise % _DIGEST_SIZE, signed, _DIGEST_SIZE) / output.size**0.5)


def pack_digest(values: np.ndarray) -> str:
    """Returns the values in base64. They are rounded to 12 bits, to hide a CPU's order of sums."""
    step = 2.0 ** (np.frexp(np.abs(values).max())[1] - 12)
    return base64.b64encode((np.rint(values / step) * step + 0.0).astype("<f4").tobytes()).decode()


def replay(native: NativeModel, probes: bytes) -> dict[str, tuple[float, float]]:
    """Runs the probes, and returns each layer's relative error and the limit on it."""
    results = {}
    try:
        stored = json.loads(probes)
        if stored["version"] != PROBES_VERSION:
            raise UnityError("its probes are of a newer version; upgrade unity-ggml")
        for name, (shapes, limit, packed) in stored["layers"].items():
            expected = np.frombuffer(base64.b64decode(packed), "<f4").astype(np.float64)
            found = digest(native.forward(name, *make_inputs(name, shapes)))
            error = np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-30)
            results[name] = float(error), float(limit)
    except UnityError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnityError("its probes are damaged") from None
    return results
