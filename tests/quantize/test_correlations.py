"""Packed correlations are small, close, and still safe to factor."""

import zlib

import numpy as np
import pytest

from unity_ggml.quantize.correlations import doubt, pack, unpack

INPUTS = {
    "independent": lambda x: x,
    "shared mean": lambda x: x + 5,
    "few directions": lambda x: x[:, :9] @ np.resize(x, (len(x.T), x[:, :9].shape[1])).T + 0.3 * x,
    "rarely active": lambda x: np.maximum(x - 2.5, 0),
    "in equal pairs": lambda x: x[:, np.arange(len(x.T)) // 2],
    "all equal": lambda x: x[:, :1] + 0 * x,
    "silent": lambda x: 0 * x,
}


def correlations_of(kind, count, size):
    x = INPUTS[kind](np.random.default_rng(0).normal(size=(count, size)))
    x /= np.maximum(np.linalg.norm(x, axis=0), 1e-15)
    return (x.T @ x).astype(np.float32)


@pytest.mark.parametrize("size", [1, 33, 400])
@pytest.mark.parametrize(("count", "stated_count"), [(3, 3), (2000, 2000), (20, 1 << 20)])
@pytest.mark.parametrize("kind", INPUTS)
def test_they_stay_close_and_positive_definite(kind, count, stated_count, size):
    exact = correlations_of(kind, count, size)
    packed = pack(exact, stated_count)
    found = unpack(packed, size)
    np.fill_diagonal(exact, 1)
    assert np.array_equal(found, found.T)
    assert np.abs(found - exact).max() <= packed.step + 1e-6
    share = doubt(size, stated_count)
    assert np.linalg.eigvalsh((1 - share) * found + share * np.eye(size)).min() > 0


@pytest.mark.parametrize("kind", INPUTS)
def test_they_take_less_than_a_byte_for_each_pair(kind):
    _, *parts = pack(correlations_of(kind, 4000, 512), 4000)
    assert sum(map(len, parts)) < 512 * 511 / 2


def test_damage_is_refused():
    packed = pack(correlations_of("in equal pairs", 100, 64), 100)
    for change in (
        {"step": float("nan")},
        {"factor": packed.factor[1:]},
        {"residuals": packed.residuals[:100]},
        {"residuals": zlib.compress(bytes(10**6)), "outliers": b""},
        {"outliers": packed.outliers[2:]},
    ):
        with pytest.raises((ValueError, zlib.error)):
            unpack(packed._replace(**change), 64)
