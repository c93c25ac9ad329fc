"""`verify` passes a tuned file, even rounded again or trimmed, and fails a wrong one."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.faults import FFN, changed, zero_a_block
from tests.helpers.tuned_files import as_if_tuned, moved
from tests.support import TINY, cli, refusal
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import GGUF, Tensor, TensorType, read_file
from unity_ggml.formats.trimming import Kept, keep_tokens
from unity_ggml.quantize.tuned_bounds import departure, marked_as_tuned
from unity_ggml.toolkit.verify import _with_advice_if_tuned
from unity_ggml.toolkit.verify.tuned import taken_as_tuned
from unity_ggml.toolkit.verify.weights import check_weights

MATRIX, NORM = f"{FFN}.weight", "text_encoder.layers.1.ffn_layer_norm.weight"
SQUARE = "text_encoder.layers.1.self_attn.q_proj.weight"
BIAS = f"{FFN}.bias"


def failures(model, source):
    return [check.detail for check in check_weights(model, source, 1, None) if not check.ok]


@pytest.fixture(scope="module")
def source():
    return load_source(Source.of(TINY))


@pytest.fixture(scope="module")
def tuned_path(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("tuned") / "tuned.gguf"
    as_if_tuned(source, path)
    return path


@pytest.fixture
def tuned(tuned_path):
    return read_file(tuned_path).model


def test_a_tuned_file_passes_and_says_that_it_is_tuned(tuned_path, tuned, source, tiny_file):
    found, expected = tuned.tensor(MATRIX), source.tensor(MATRIX).numpy()
    distance = np.linalg.norm(found.numpy() - expected) / np.linalg.norm(expected)
    assert found.tuned_distance == pytest.approx(distance, rel=1e-5)
    assert "The file is tuned" in cli("verify", tuned_path, "--source", TINY).stdout
    assert "q8_0, tuned" in cli("inspect", tuned_path).stdout
    assert not unity_ggml.inspect_model(tiny_file())["tuned"]

    unmarked = {name: replace(t, tuned_distance=None) for name, t in tuned.tensors.items()}
    assert f"worst row of {MATRIX}" in failures(replace(tuned, tensors=unmarked), source)


def test_a_ggml_file_keeps_the_distances(source):
    model = as_if_tuned(source, "tuned.ggml")
    assert 0.07 < model.tensor(MATRIX).tuned_distance < 0.09
    assert failures(model, source) == []
    unity_ggml.convert_model("tuned.ggml", "repacked.gguf", verify=True)
    assert failures(read_file(Path("repacked.gguf")).model, source) == []


def test_tuning_may_have_aimed_at_a_copy_in_f16(source, tiny_file):
    model = as_if_tuned(read_file(tiny_file("f16")).model, "tuned.gguf")
    assert math.isfinite(model.tensor(MATRIX).tuned_distance)
    assert failures(model, source) == []


def test_no_distance_is_recorded_from_a_quantized_copy(source, tuned, tiny_file):
    copy = read_file(tiny_file("q8_0")).model.tensor(MATRIX)
    assert marked_as_tuned(tuned.tensor(MATRIX), copy).tuned_distance == math.inf


def from_layer_0(model, name):
    return model.tensor(name.replace("layers.1", "layers.0")).numpy()


FAULTS = {
    "another layer's matrix": (MATRIX, lambda model, _: from_layer_0(model, MATRIX), "worst row"),
    "another layer's norm": (NORM, lambda model, _: from_layer_0(model, NORM), "looks like"),
    "transposed": (SQUARE, lambda _, x: x.T, "worst row"),
    "swapped rows": (MATRIX, lambda _, x: x[[1, 0, *range(2, len(x))]], "worst row"),
    "a zeroed block": (MATRIX, lambda _, x: zero_a_block(x), "row 77 of"),
    "a zeroed bias": (BIAS, lambda _, x: 0 * x, "block of zeros"),
    "a doubled norm": (NORM, lambda _, x: 2 * x, "worst row"),
    "NaN": (NORM, lambda _, x: x * np.nan, "worst row"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_tensor_fails_even_at_its_recorded_distance(fault, tuned, source):
    name, change, message = FAULTS[fault]
    wrong = changed(tuned, name, lambda values: change(tuned, values)).tensor(name)
    # The widest limits that any type has.
    wrong = marked_as_tuned(replace(wrong, rounded_to=TensorType.Q2_K), source.tensor(name))
    if fault == "a zeroed block":  # Only a block of the type's own size counts.
        wrong = replace(wrong, rounded_to=TensorType.Q4_0)
    found = failures(replace(tuned, tensors={**tuned.tensors, name: wrong}), source)
    assert any(message in each for each in found)
    assert all(name in each for each in found)
    if fault != "another layer's norm":
        assert departure(wrong, source.tensor(name)).outside.any()


@pytest.mark.parametrize("name", [MATRIX, NORM])
def test_a_tensor_within_the_limits_must_be_at_its_recorded_distance(name, tuned, source):
    other = moved(tuned.tensor(name), np.random.default_rng(1), 0.03)
    other = replace(other, tuned_distance=tuned.tensor(name).tuned_distance)
    assert not departure(other, source.tensor(name)).outside.any()
    (found,) = failures(replace(tuned, tensors={**tuned.tensors, name: other}), source)
    assert "and was tuned to" in found


def test_a_bias_of_zeros_may_move_a_little():
    def bias(value):
        return Tensor.from_array(np.full(64, value, np.float32))

    assert not departure(bias(0.009), bias(0)).outside.any()
    assert departure(bias(0.011), bias(0)).outside.all()


def test_rounding_again_drops_only_the_distances_that_it_changes(tuned_path, tuned, source):
    cli("quantize", "q4_0", tuned_path, "--force", "-o", "again.gguf")
    again = read_file(Path("again.gguf")).model
    assert again.tensor(MATRIX).tuned_distance == math.inf
    assert again.tensor(NORM).tuned_distance == tuned.tensor(NORM).tuned_distance
    assert failures(again, source) == []

    wrong = again.tensor(MATRIX.replace("layers.1", "layers.0"))
    found = failures(replace(again, tensors={**again.tensors, MATRIX: wrong}), source)
    assert f"worst row of {MATRIX}" in found


def test_trimming_drops_only_the_distance_of_the_table(tuned, source):
    ids = [index for index in range(len(source.vocabulary.pieces)) if not 300 <= index < 400]
    trimmed, expected = (keep_tokens(each, Kept(ids, ids), "{}", "") for each in (tuned, source))
    assert trimmed.tensor("final_proj.weight").tuned_distance == math.inf
    assert trimmed.tensor(MATRIX).tuned_distance == tuned.tensor(MATRIX).tuned_distance
    assert failures(trimmed, expected) == []


@pytest.mark.parametrize("distance", [-1.0, math.nan])
def test_an_impossible_distance_is_damage(distance, tuned):
    wrong = replace(tuned.tensor(NORM), tuned_distance=distance)
    GGUF.write(replace(tuned, tensors={**tuned.tensors, NORM: wrong}), Path("x.gguf"), 1)
    assert "the file is damaged" in refusal("inspect", "x.gguf")


def test_a_bin_needs_to_be_called_tuned(seeded_whisper):
    folder, _ = seeded_whisper(real_ids=True)
    source = load_source(Source.of(folder))
    model = as_if_tuned(source, "tuned.bin")
    assert not model.is_tuned
    assert "verify --tuned" in refusal("verify", "tuned.bin", "--source", folder)
    cli("verify", "tuned.bin", "--source", folder, "--tuned")

    norm = NORM.replace("text_", "speech_")
    wrong = as_if_tuned(
        source, "wrong.bin", fault=lambda m: changed(m, norm, lambda _: from_layer_0(m, norm))
    )
    assert any("looks like" in each for each in failures(taken_as_tuned(wrong), source))
    checks = list(check_weights(wrong, source, 1, None))
    assert _with_advice_if_tuned(checks, wrong, source, 1) == checks
