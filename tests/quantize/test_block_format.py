"""Where a block has its scale and minimum, judged by gguf-py's decoder."""

import gguf
import numpy as np
import pytest

from tests.support import LEVEL_TYPES
from unity_ggml.formats import TensorType
from unity_ggml.native_loader import block_format, encode_rows

ROWS = np.random.default_rng(0).standard_normal((3, 512), np.float32)


def decoded(data, type):
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType(type.value))


@pytest.mark.parametrize("name", LEVEL_TYPES)
def test_doubling_the_scale_and_the_minimum_doubles_the_weights(name):
    type = TensorType[name.upper()]
    data = encode_rows(ROWS, type.value).data
    doubled = data.reshape(-1, type.block_bytes).copy()
    for offset in set(block_format(type.value)) - {None}:
        doubled[:, offset : offset + 2].view(np.float16)[:] *= 2
    np.testing.assert_array_equal(decoded(doubled.reshape(3, -1), type), 2 * decoded(data, type))


def test_floats_have_no_block_format():
    assert block_format(TensorType.F16.value) is None
