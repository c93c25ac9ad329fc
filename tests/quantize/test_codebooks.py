"""Our search for the words of iq3_s, iq3_xxs and iq2_s, judged by gguf-py's decoder."""

import gguf
import numpy as np
import pytest

from tests.support import CODEBOOK_TYPES
from unity_ggml.formats import TensorType
from unity_ggml.native_loader import NativeError, encode_rows
from unity_ggml.quantize.rounding import Rounder

ROWS = np.random.default_rng(0).standard_normal((70, 512), np.float32)


def decoded(data, type):
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType(type.value))


@pytest.fixture(params=CODEBOOK_TYPES)
def type(request):
    return TensorType[request.param.upper()]


@pytest.fixture(scope="module")
def hessian():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3000, 200)) @ rng.normal(size=(200, 512))
    x = (x + 5 * rng.normal(size=x.shape)) * np.exp(rng.normal(size=512) / 4)
    return (x.T @ x / len(x)).astype(np.float32)


def test_no_word_of_the_codebook_is_nearer(type):
    rows = ROWS[:2]
    found = decoded(encode_rows(rows, type.value).data, type)
    book = getattr(gguf.quants, type.name).grid[0, 0]
    chosen = found.reshape(-1, 1, book.shape[1])
    targets = rows.reshape(chosen.shape) * np.sign(chosen)
    # A group's scale is the one under which all its words are in the codebook.
    group_size = 16 if type is TensorType.IQ2_S else 32
    smallest = np.abs(found).reshape(-1, group_size).min(axis=1)
    scales = (smallest / book.min()).repeat(group_size // book.shape[1])[:, None, None]
    assert np.isclose(np.abs(chosen) / scales, book).all(axis=2).any(axis=1).all()
    least = np.square(targets - book * scales).sum(axis=2).min(axis=1)
    errors = np.square(targets - np.abs(chosen)).sum(axis=2)[:, 0]
    # The search compares 14 bits of each cost.
    np.testing.assert_allclose(errors, least, rtol=1e-3)


def test_with_feedback_it_beats_the_k_types_at_its_size(type, hessian):
    def log_error(each):
        data, values = Rounder(hessian, by_group=True).encode(ROWS, each)
        np.testing.assert_array_equal(values, decoded(data, each))
        return np.log(((values - ROWS) @ hessian * (values - ROWS)).sum())

    small, large = TensorType.Q2_K, TensorType.Q3_K
    share = (type.bits - small.bits) / (large.bits - small.bits)
    assert log_error(type) < (1 - share) * log_error(small) + share * log_error(large) - 0.1


def test_a_large_weight_that_matters_little_does_not_cost_a_row_its_calibration(type):
    rows, importance = ROWS.copy(), np.ones(512, np.float32)
    rows[:, 5], importance[5] = 20, 0.02
    data, _ = Rounder(np.diag(importance), by_group=True).encode(rows, type)
    assert (data != encode_rows(rows, type.value).data).any(axis=1).all()


def test_a_row_does_not_depend_on_the_others(type, hessian):
    rounder = Rounder(hessian, by_group=True)
    np.testing.assert_array_equal(
        rounder.encode(ROWS[61:67], type)[0], rounder.encode(ROWS, type)[0][61:67]
    )


def test_zeros_and_values_that_cannot_be_stored(type):
    zeros = np.zeros((1, 256), np.float32)
    assert not decoded(encode_rows(zeros, type.value).data, type).any()
    assert np.isnan(encode_rows(zeros + np.nan, type.value).largest)
    for large in 1e9, 1e38:
        assert encode_rows(zeros + np.float32(large), type.value).overflowed


def test_an_order_that_parts_a_group_is_refused(type, hessian):
    with pytest.raises(NativeError, match="must keep together"):
        Rounder(hessian).encode(ROWS, type)
