"""Files whose checksums are right, but whose keys say something that cannot be."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from tests.support import cli, refusal
from unity_ggml import NativeError
from unity_ggml.formats import GGUF, gguf_layout, read_file

FFN = "text_encoder.layers.0.ffn.inner_proj"


@pytest.fixture
def small():
    return read_file(unity_ggml.convert_model(write_unity("small"), "small.gguf").path).model


@pytest.fixture
def write(monkeypatch):
    """Writes a model with some of its keys replaced."""

    def write(model, keys=()):
        values = gguf_layout._values
        with monkeypatch.context() as patch:
            patch.setattr(gguf_layout, "_values", lambda each: values(each) | dict(keys))
            GGUF.write(model, Path("false.gguf"))
        return "false.gguf"

    return write


@pytest.mark.parametrize("owner", [f"{FFN}.weight", "text_encoder.layer_norm.weight", "nothing"])
def test_a_tie_to_a_tensor_that_cannot_stand_in(owner, small, write):
    tensors = {name: t for name, t in small.tensors.items() if name != f"{FFN}.weight"}
    path = write(replace(small, tensors=tensors), {f"unity.ties.{FFN}.weight": owner})
    assert_both_readers_refuse(path, f"{FFN}.weight")


@pytest.mark.parametrize("size", [32.0, 0, "32", ["32"]])
def test_a_size_that_is_no_count(size, small, write):
    path = write(small, {f"unity.layer_config.{FFN}.output_dim": size})
    assert_both_readers_refuse(path, FFN)


def test_too_many_layers(small, write):
    keys = {f"unity.layer_config.{i}{'.a' * 200}": 1 for i in range(400)}
    assert "over 65,536 layers" in refusal("inspect", write(small, keys))


def test_a_long_name_behind_a_short_one(small, write):
    path = write(small, {f"unity.tensor_names.{FFN}.weight": "x" * 1025})
    assert_both_readers_refuse(path, f"the name of {FFN}.weight")


def test_a_vocabulary_that_is_not_the_models(small, write):
    pieces, scores = small.vocabulary.pieces, small.vocabulary.scores
    longer = replace(small.vocabulary, pieces=(*pieces, "z"), scores=np.append(scores, scores[-1]))
    assert "18 tokens, but the model has 17" in refusal(
        "check", write(replace(small, vocabulary=longer))
    )


@pytest.mark.parametrize("shapes", [[[1 << 19, 32]], [[1000, 16000]] * 40])
def test_a_probe_that_asks_for_gigabytes(shapes, small, write):
    probes = json.dumps({"version": 1, "layers": {FFN: [shapes, 1, "AAAAAA=="]}}).encode()
    assert "probes" in refusal("check", write(replace(small, probes=probes)))


def test_an_end_token_outside_the_vocabulary(write):
    save_mpt("mpt", d_model=32, n_heads=2)
    model = read_file(unity_ggml.convert_model("mpt").path).model
    for kind in "eos", "eot":
        path = write(model, {f"tokenizer.ggml.{kind}_token_id": np.uint32(336)})
        assert_both_readers_refuse(path, "damaged")


def test_a_legacy_file_with_more_layers_than_tensors():
    save_mpt("mpt", d_model=32, n_heads=2)
    data = bytearray(unity_ggml.convert_model("mpt", "x.bin").path.read_bytes())
    struct.pack_into("<i", data, 16, 4000)
    Path("false.bin").write_bytes(data)
    with pytest.raises(NativeError, match="claims 4000 layers, and has 14 tensors"):
        unity_ggml.load("false.bin")


def test_a_part_from_a_model_with_other_weights(small):
    weights = small.tensors[name := f"{FFN}.weight"]
    other = replace(small, tensors=small.tensors | {name: weights.from_array(-weights.numpy())})
    for folder, model in ("a", small), ("b", other):
        GGUF.write(model, Path("whole.gguf"))
        cli("release", "whole.gguf", "--types=f32", "--split-size=120kB", "-o", folder)
    first, second, *_ = sorted(Path("a").glob("*.gguf"))
    second.write_bytes(Path("b", second.name).read_bytes())
    assert_both_readers_refuse(first, "not part 2 of the same model")
