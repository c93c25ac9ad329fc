"""Writing, reading and repacking, and files that are damaged."""

import json
import random
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest

import unity_ggml
from tests.helpers.model_files import SUFFIXES, assert_both_readers_refuse
from tests.support import TINY, assert_close, cli, parse_ggml, refusal
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import GGML, GGUF, Tensor, metadata, read_file


@pytest.mark.parametrize(("first", "second"), [SUFFIXES, SUFFIXES[::-1]])
def test_repacking_gives_the_bytes_of_a_direct_conversion(first, second, tiny_file):
    repacked = unity_ggml.convert_model(tiny_file("f32", first))
    assert repacked.path == Path(f"tiny.f32.{second}")
    assert repacked.path.read_bytes() == tiny_file("f32", second).read_bytes()


def test_quantized_ggml_repacks_to_the_direct_gguf(tiny_file):
    repacked = unity_ggml.convert_model(tiny_file("q8_0", "ggml"), "x.gguf")
    assert repacked.path.read_bytes() == tiny_file("q8_0", "gguf").read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_bytes_do_not_depend_on_threads_and_the_size_is_predicted(suffix, tiny_file):
    summary = unity_ggml.convert_model(TINY, f"x.{suffix}", type="q4_0", threads=5)
    assert summary.path.read_bytes() == tiny_file("q4_0", suffix).read_bytes()
    assert summary.size_bytes == summary.path.stat().st_size


def test_gguf_py_reads_our_gguf(tiny_file, state_dict):
    reader = gguf.GGUFReader(tiny_file("f32", "gguf"))
    values = {key: field.contents() for key, field in reader.fields.items()}
    assert (values["general.architecture"], values["general.name"]) == ("unity", "unity_tiny")
    assert values["unity.layer_config.text_decoder_frontend.scale"] == 128**0.5
    assert max(len(tensor.name) for tensor in reader.tensors) == 63

    tensors = {values.get(f"unity.tensor_names.{t.name}", t.name): t.data for t in reader.tensors}
    assert "text_encoder_frontend.embed.weight" not in tensors
    for name, expected in state_dict.items():
        found = tensors[values.get(f"unity.ties.{name}", name)]
        np.testing.assert_array_equal(found.squeeze(), expected.squeeze())
    assert (
        tensors["unity.vocabulary.sentencepiece"].tobytes()
        == (TINY / "tokenizer.model").read_bytes()
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_extra_hparams_keep_their_types(suffix):
    extra = {"note": "longer than seven", "short": "é", "rate": 0.5, "on": True, "count": -3}
    path = unity_ggml.convert_model(TINY, f"x.{suffix}", hparams=extra)
    for hparams in unity_ggml.load(path).hparams, unity_ggml.inspect_model(path)["hparams"]:
        assert [repr(hparams[key]) for key in extra] == [repr(value) for value in extra.values()]


def test_inspect(tiny_file):
    path = tiny_file("q8_0", "gguf")
    info = json.loads(cli("inspect", path, "--json").stdout)
    assert info["languages"] == ["eng", "fra", "deu", "spa"]
    assert list(info["parts"]) == ["speech", "text", "t2u"]
    stored = [t for t in gguf.GGUFReader(path).tensors if t.tensor_type.name == "Q8_0"]
    assert info["types"]["q8_0"]["bytes"] == sum(tensor.n_bytes for tensor in stored)
    text = cli("inspect", path, "--tensors").stdout
    assert "4 languages: eng fra deu spa" in text
    assert "final_proj.weight" in text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_is_too_long_is_refused(suffix, tiny_file):
    data = tiny_file("q4_0", suffix).read_bytes()
    Path("long").write_bytes(data + b"x")
    assert_both_readers_refuse("long", "damaged")


def test_ggml_without_its_trailer_loads_as_metas(tiny_file, goldens):
    Path("bare.ggml").write_bytes(tiny_file().read_bytes()[: parse_ggml(tiny_file())["end"]])
    assert unity_ggml.inspect_model("bare.ggml")["format_version"] is None
    found = unity_ggml.load("bare.ggml").forward("text_encoder", goldens["encoder.x"])
    assert_close(found, goldens["encoder.y"], 1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_flipped_bit_is_noticed_and_never_crashes(suffix):
    path = unity_ggml.convert_model(TINY, f"x.{suffix}", layers=r"text_encoder\.layers\.0").path
    data, rng = path.read_bytes(), random.Random(0)
    places = [*rng.sample(range(9000), 150), *rng.sample(range(len(data) - 3000, len(data)), 100)]
    for place in places:
        flipped = bytearray(data)
        flipped[place] ^= 1 << rng.randrange(8)
        damaged = Path(f"{place}.{suffix}")
        damaged.write_bytes(flipped)
        with pytest.raises(UnityError):
            read_file(damaged).check_checksums()
        try:
            unity_ggml.load(damaged).forward("text_encoder.layers.0", np.ones((1, 2, 128)))
        except NativeError as error:
            assert str(error)
        damaged.unlink()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_is_not_passed_on_under_new_checksums(suffix, tiny_file):
    data = bytearray(tiny_file("f32", suffix).read_bytes())
    data[read_file(tiny_file("f32", suffix)).parts[0].offsets["final_proj.weight"] + 100] ^= 1
    Path(f"bad.{suffix}").write_bytes(data)
    assert "final_proj.weight" in refusal("quantize", "q8_0", f"bad.{suffix}")
    assert "final_proj.weight" in refusal("convert", f"bad.{suffix}")


@pytest.mark.parametrize("container", [GGML, GGUF], ids=SUFFIXES)
def test_wrong_tensors_in_a_file_are_listed_together(container, tiny_file):
    model = container.arrange(read_file(tiny_file()).model)
    tensors = dict(model.tensors)
    tensors["stray.weight"] = tensors.pop("text_encoder.layer_norm.bias")
    tensors["text_decoder.layer_norm.weight"] = Tensor.from_array(np.ones(5, np.float32))
    container.write(replace(model, tensors=tensors), Path("bad"))
    assert_both_readers_refuse(
        "bad",
        r"(?s)missing.*text_encoder.layer_norm.bias.*unexpected.*stray.weight"
        r".*misshapen.*text_decoder.layer_norm.weight: expected \(128,?\), found \(5,?\)",
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_newer_format_says_to_upgrade(suffix, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(metadata, "FORMAT_VERSION", 99)
        path = unity_ggml.convert_model(TINY, f"x.{suffix}")
    assert_both_readers_refuse(path, "version 99 .* upgrade")


def test_files_that_are_not_ours_are_named():
    writer = gguf.GGUFWriter("llama.gguf", "llama")
    writer.add_token_list(["a", "b"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert_both_readers_refuse("llama.gguf", "architecture is 'llama'")
    for contents, message in (
        (b"", "empty"),
        (b"hello", "not a .ggml"),
        (b"version https://git-lfs.", "LFS"),
    ):
        Path("x.ggml").write_bytes(contents)
        assert_both_readers_refuse("x.ggml", message)
    with pytest.raises(NativeError, match=r"nothing\.ggml: No such file"):
        unity_ggml.load("nothing.ggml")
