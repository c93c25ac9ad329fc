"""A source is read once, and its checksums still decide whether anything is written."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import cli, refusal
from unity_ggml.formats import binary, tensor
from unity_ggml.formats.binary import MappedFile

NAME = "text_encoder.layers.0.ffn.inner_proj.weight"
JOBS = [
    ("pt", ["convert"]),
    ("gguf", ["convert"]),
    ("ggml", ["quantize", "q8_0"]),
    ("gguf", ["quantize", "q8_0"]),
]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", 20_000)
    monkeypatch.setattr(binary, "_SHORT_BYTES", 1000)


@pytest.fixture
def source_of(tiny_file, state_dict, save_checkpoint):
    def make(suffix):
        if suffix == "pt":
            return save_checkpoint(state_dict)
        path = Path(f"in.{suffix}")
        path.write_bytes(tiny_file("f32", suffix).read_bytes())
        return path

    return make


def damage(path, weights, value):
    data = bytearray(path.read_bytes())
    end = data.index(weights.numpy().tobytes()) + weights.nbytes
    data[end - 4 : end] = np.float32(value).tobytes()
    path.write_bytes(data)


@pytest.mark.parametrize(("suffix", "command"), JOBS)
def test_each_weight_is_read_once(suffix, command, source_of, monkeypatch):
    source, sizes, window = source_of(suffix), [], MappedFile.window
    monkeypatch.setattr(MappedFile, "window", lambda *at: sizes.append(at[2]) or window(*at))
    cli(*command, source, "-o", "out.gguf")
    assert 0.8 < sum(sizes) / source.stat().st_size < 1.2


@pytest.mark.parametrize("value", [0.5, np.nan])
@pytest.mark.parametrize(("suffix", "command"), JOBS)
def test_damage_is_named_and_replaces_nothing(suffix, command, value, source_of, state_dict):
    source, out = source_of(suffix), Path("out.gguf")
    damage(source, state_dict[NAME], value)
    out.write_bytes(b"earlier")
    assert "wrong checksum" in refusal(*command, source, "-o", out)
    assert out.read_bytes() == b"earlier"
    assert not list(Path().glob(".unity-*"))


@pytest.mark.parametrize("suffix", ["pt", "gguf"])
def test_damage_counts_in_a_part_that_is_left_out(suffix, source_of, state_dict):
    source = source_of(suffix)
    damage(source, state_dict[NAME], 0.5)
    assert "wrong checksum" in refusal("convert", source, "--parts", "speech", "-o", "out.gguf")
    assert not Path("out.gguf").exists()


def test_a_damaged_file_saves_no_recipe(source_of, state_dict):
    source = source_of("gguf")
    damage(source, state_dict[NAME], 0.5)
    assert "wrong checksum" in refusal("quantize", "q8_0", source, "--save-recipe", "r.json")
    assert not Path("r.json").exists()
