"""Our search for the K types gives the bytes of ggml's."""

import platform
import zlib

import numpy as np
import pytest

from tests.helpers.other_types import encode_with_ggml
from unity_ggml.formats import TensorType
from unity_ggml.native_loader import encode_rows

# The CRC-32 of what ggml makes of `awkward_rows`, as the last test shows.
GGML_CRCS = {
    "q2_k": 0x8694F45C,
    "q3_k": 0x56ABF672,
    "q4_k": 0x9CEEF891,
    "q5_k": 0x5E3E1A48,
    "q6_k": 0xE5F6E302,
}


def awkward_rows():
    """The values are exact, and so the same everywhere. Their 2,001 blocks fill no whole panel."""
    draw = np.random.RandomState(0).randint
    groups = draw(-4096, 4096, (4, 2001, 8, 32)).sum(axis=0)

    def some(one_in):
        return draw(one_in, size=(2001, 8)) == 0

    groups[some(8)] //= 4096  # Few values, with ties.
    groups[some(8)] *= draw(8, size=32) == 0  # Mostly zeros.
    groups[some(8)] = 0
    groups[some(8)] += 20000  # All of one sign, and some of them constant.
    groups[some(8)] -= 20000
    exponents = draw(-30, -5, (2001, 1, 1))
    exponents[::4] = draw(-165, 100, (501, 1, 1))  # From below f32's range to above f16's.
    exponents = exponents - some(4)[..., None] * draw(12, size=(2001, 8, 1))
    return np.ldexp(groups, exponents).astype(np.float32).reshape(-1, 768)


@pytest.mark.parametrize("type", GGML_CRCS)
def test_the_bytes_are_ggmls(type):
    found = encode_rows(awkward_rows(), TensorType[type.upper()].value)
    assert zlib.crc32(found.data) == GGML_CRCS[type]


@pytest.mark.llama_cpp
@pytest.mark.skipif(platform.machine() != "x86_64", reason="ggml may fuse multiplies and adds")
@pytest.mark.parametrize("type", GGML_CRCS)
def test_ggml_gives_those_bytes(type):
    data = encode_with_ggml(awkward_rows(), TensorType[type.upper()], weighted=False)
    assert zlib.crc32(data) == GGML_CRCS[type]
