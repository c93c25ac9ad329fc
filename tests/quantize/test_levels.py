"""Reading and replacing the levels of encoded rows, judged by gguf-py's decoder."""

import gguf
import numpy as np
import pytest

from tests.support import LEVEL_TYPES
from unity_ggml.formats import TensorType
from unity_ggml.native_loader import (
    NativeError,
    block_format,
    encode_rows,
    read_levels,
    write_levels,
)

ROWS = np.random.default_rng(0).standard_normal((3, 512), np.float32)


def decoded(data, type):
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType(type.value))


@pytest.mark.parametrize("name", LEVEL_TYPES)
def test_levels_mean_what_the_block_format_says(name):
    type = TensorType[name.upper()]
    form = block_format(type.value)
    data = encode_rows(ROWS, type.value).data
    steps = np.array(form.table or range(2**form.bits)) - form.zero

    def with_level(level):
        return decoded(write_levels(data, type.value, np.full(ROWS.shape, level)), type)

    scales = (with_level(len(steps) - 1) - with_level(0)) / (steps[-1] - steps[0])
    minimums = with_level(0) - scales * steps[0]
    assert not np.ptp(scales.reshape(-1, form.group_size), axis=1).any()
    assert (np.abs(minimums).max() > 0.1) == (form.minimum_offset is not None)
    levels = read_levels(data, type.value, 512)
    np.testing.assert_allclose(steps[levels] * scales + minimums, decoded(data, type), atol=1e-5)
    np.testing.assert_array_equal(write_levels(data, type.value, levels), data)

    doubled = data.reshape(-1, type.block_bytes).copy()
    for offset in {form.scale_offset, form.minimum_offset} - {None}:
        doubled[:, offset : offset + 2].view(np.float16)[:] *= 2
    np.testing.assert_array_equal(decoded(doubled.reshape(3, -1), type), 2 * decoded(data, type))


def test_levels_that_a_type_lacks_are_refused():
    data = encode_rows(ROWS, TensorType.Q3_K.value).data
    with pytest.raises(NativeError, match="a level"):
        write_levels(data, TensorType.Q3_K.value, np.full(ROWS.shape, 8))
    assert block_format(TensorType.F16.value) is None
    with pytest.raises(NativeError, match="f16 has no levels"):
        read_levels(ROWS.astype(np.float16).view(np.uint8), TensorType.F16.value, 512)
