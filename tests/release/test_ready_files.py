"""`release --file`, which publishes a file that was quantized or tuned beforehand."""

from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.faults import changed
from tests.helpers.small_models import write_unity
from tests.helpers.tuned_files import as_if_tuned
from tests.support import cli, read_json, refusal
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import read_file

MATRIX = "text_encoder.layers.0.ffn.inner_proj.weight"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_unity(tmp_path_factory.mktemp("source") / "small", inner=64)


def encoder(source):
    return load_source(Source.of(source, parts="text_encoder"))


def release(source):
    return "release", source, "--parts=text_encoder", "-o", "out"


def test_a_tuned_file_keeps_its_weights_and_is_marked(source):
    tuned = as_if_tuned(encoder(source), "a.gguf")
    assert "two of q8_0" in refusal(*release(source), "--file=a.gguf")
    cli(*release(source), "--types=q8_0", "--file=best=a.gguf", "--name=m", "--license=cc0-1.0")
    assert "layers run right" in cli("check", "out:best").stdout
    published = read_file(Path("out/m.best.gguf")).model
    assert (published.name, published.license) == ("m", "cc0-1.0")
    for name, tensor in tuned.tensors.items():
        np.testing.assert_array_equal(published.tensors[name].numpy(), tensor.numpy())
        assert published.tensors[name].tuned_distance == tensor.tuned_distance
    card = Path("out/README.md").read_text()
    assert "| m.best.gguf | best, tuned |" in card and "| m.q8_0.gguf | q8_0 |" in card


def test_a_plain_type_is_not_taken_for_the_tuned_one(source):
    as_if_tuned(encoder(source), "a.gguf")
    cli(*release(source), "--types=", "--file=a.gguf")
    assert "is replaced" in cli(*release(source), "--types=q8_0").stderr
    assert not unity_ggml.inspect_model("out/small.q8_0.gguf")["tuned"]


def test_a_wrong_file_is_not_published(source):
    arguments = *release(source), "--types=", "--file=a.gguf"
    as_if_tuned(encoder(source), "a.gguf", lambda model: changed(model, MATRIX, np.flipud))
    assert "a.gguf failed" in refusal(*arguments)

    path = unity_ggml.convert_model(source, "a.gguf", type="q8_0", parts="text").path
    assert "other parts" in refusal(*arguments)
    data = bytearray(path.read_bytes())
    data[read_file(path).parts[0].offsets[MATRIX] + 9] ^= 1  # Too little for `verify` to see.
    path.write_bytes(data)
    assert "damaged" in refusal(*arguments)
    assert not list(Path("out").rglob("*.gguf"))


def test_a_bin_is_copied(seeded_whisper):
    folder, _ = seeded_whisper(real_ids=True)
    path = unity_ggml.convert_model(folder, "a.bin", type="q5_0").path
    cli("release", folder, "--name=mini", "--types=", "--file=a.bin", "--tuned", "-o", "out")
    assert Path("out/ggml-mini-q5_0.bin").read_bytes() == path.read_bytes()
    (variant,) = read_json(Path("out/manifest.json"))["variants"]
    assert variant["tuned"] and list(variant["programs"]) == ["whisper.cpp"]
