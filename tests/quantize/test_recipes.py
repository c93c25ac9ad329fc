"""Mixed recipes, overrides, and the types whose blocks have 256 weights."""

import json
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.support import ALL_QUANTIZED, TINY, cli, read_json, refusal
from unity_ggml.formats import GGUF, Tensor, TensorType, read_file
from unity_ggml.formats.architectures import whisper
from unity_ggml.native_loader import decode_rows, encode_rows
from unity_ggml.quantize import RECIPES, plan_types
from unity_ggml.quantize.bounds import bounds_of, row_errors


def types_in(path):
    return {name: str(tensor.type) for name, tensor in read_file(Path(path)).model.tensors.items()}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    save_random_model(folder, d_model=256, encoder_ffn_dim=512, decoder_ffn_dim=256, noise=0.03)
    return folder


@pytest.mark.parametrize("type", [name for name in RECIPES if "_k" in name or "iq" in name])
def test_a_sound_file_passes(type, wide):
    assert (
        "Fell back" not in cli("convert", wide, "--type", type, "-o", "x.gguf", "--verify").stdout
    )
    assert unity_ggml.inspect_model("x.gguf")["recipe"]["name"] == type
    for tensor in gguf.GGUFReader("x.gguf").tensors:
        if tensor.name.endswith("_proj.weight"):
            ours = decode_rows(tensor.data, tensor.tensor_type, int(tensor.shape[0]))
            expected = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
            np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("type", ALL_QUANTIZED)
def test_bounds_hold_for_awkward_rows_and_see_a_zeroed_block(type):
    rng, target = np.random.default_rng(0), TensorType[type.upper()]
    normal, spiked = (
        rng.normal(size=(400, 256)),
        np.linspace(0.002, 0.6, 400)[:, None] * np.ones(256),
    )
    spiked[:, 0], spiked[::2, 1], spiked[::3, ::16] = 1, -1, 1
    rows = np.concatenate([
        normal * 10 ** rng.uniform(-9, 1, (400, 1)),
        normal * 10 ** rng.uniform(-3, 0, (400, 16)).repeat(16, 1),
        normal + rng.normal(size=(400, 1)) * 5,
        rng.standard_t(2, (400, 256)),
        spiked,
        spiked * np.sign(normal),
    ]).astype(np.float32)  # fmt: skip
    bounds, found = (
        bounds_of(target),
        decode_rows(encode_rows(rows, target.value).data, target.value, 256),
    )
    row, element = row_errors(found, rows, target.block_size, bounds.underflow)
    assert row.max() <= bounds.row and element.max() <= bounds.element, (row.max(), element.max())
    found[-1, : target.block_size] = 0
    loosest = bounds_of(target, calibrated=True)
    row, element = row_errors(found, rows, target.block_size, bounds.underflow)
    assert element[-1] > loosest.element


def test_a_quantized_convolution_is_stored_as_a_matrix():
    torch.manual_seed(0)
    module, x = torch.nn.Conv1d(64, 10, 4, stride=2), torch.randn(1, 20, 64)
    path = unity_ggml.convert_model(module, "x.gguf", type="q5_k_m", verify=True)
    assert gguf.GGUFReader(path.path).tensors[0].shape.tolist() == [256, 10]
    expected = module(x.mT).mT.detach()
    np.testing.assert_allclose(unity_ggml.load(path).forward("", x), expected, atol=0.06)


@pytest.mark.parametrize(("suffix", "type"), [("gguf", "iq4_nl"), ("ggml", "q4_1")])
def test_types_fall_back_to_those_that_fit(suffix, type):
    output = cli("convert", TINY, "--type", "q3_k_m", "-o", f"x.{suffix}", "--verify").stdout
    assert f"Fell back to {type}, as a row of 128 does not fit blocks of 256" in output
    assert types_in(f"x.{suffix}")["text_encoder.layers.0.ffn.inner_proj.weight"] == type


def test_overrides_are_saved_recorded_and_loaded(tiny_file):
    rules = "--tensor-type", "text_decoder\\.=q8_0", "--tensor-type", "ffn.inner|\\.embed=F16"
    arguments = "quantize", "q4_0", tiny_file("f32", "gguf"), "-o", "a.gguf", *rules
    preview = cli(*arguments, "--dry-run", "--save-recipe", "mine.json").stdout
    assert not Path("a.gguf").exists()
    assert cli(*arguments).stdout.splitlines()[0][5:] == preview.splitlines()[0][11:]
    assert f"{Path('a.gguf').stat().st_size:,} bytes" in preview
    Path("card.json").write_text(card := '{"langs": []}')
    assert "is not a recipe" in refusal(*arguments, "--save-recipe=card.json")
    assert Path("card.json").read_text() == card
    types = types_in("a.gguf")
    assert types["text_decoder.layers.0.ffn.output_proj.weight"] == "q8_0"
    assert types["text_decoder.layers.0.ffn.output_proj.bias"] == "f32"
    assert (
        types["text_decoder.layers.0.ffn.inner_proj.weight"] == types["final_proj.weight"] == "f16"
    )
    assert types["text_encoder.layers.0.ffn.output_proj.weight"] == "q4_0"
    assert unity_ggml.inspect_model("a.gguf")["recipe"] == read_json(Path("mine.json"))

    Path("mine.json").write_text(Path("mine.json").read_text(), "utf-16", newline="\r\n")
    cli("quantize", "mine.json", tiny_file("f32", "gguf"), "-o", "b.gguf")
    assert Path("a.gguf").read_bytes() == Path("b.gguf").read_bytes()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("decodr=q8_0", "matches no"),
        ("(=q8_0", "regular"),
        ("a=q7", "unknown"),
        ("a", "REGEX=TYPE"),
    ],
)
def test_a_wrong_override(rule, message, tiny_file):
    assert message in refusal("quantize", "q4_0", tiny_file(), "--tensor-type", rule)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ([], "must be an object"),
        ({"roles": {}, "version": 2}, "upgrade"),
        ({"roles": {}, "name": "../x"}, "must be letters"),
        ({"roles": {}, "override": []}, "no field 'override'"),
        ({"roles": {"matrices": "q4_0"}}, "unknown role"),
        ({"roles": {"vector": "q4_0"}}, "f32, f16 or bf16"),
    ],
)
def test_a_wrong_recipe(recipe, message, tiny_file):
    Path("r.json").write_text(json.dumps(recipe))
    assert message in refusal("quantize", "r.json", tiny_file())


@pytest.mark.parametrize(
    ("recipe", "convolution", "table", "values", "wide_rows"),
    [("q4_0", "f16", "q4_0", "q4_0", "q4_0"), ("q3_k_m", "q5_0", "q5_0", "q5_0", "q3_K")],
)
def test_whisper_at_a_width_that_is_no_multiple_of_256(
    recipe, convolution, table, values, wide_rows
):
    model = whisper.declare(whisper.WhisperConfig())
    unread = {n: Tensor(each.shape, TensorType.F32, None) for n, each in model.specs.items()}
    types = plan_types(replace(model, tensors=unread), RECIPES[recipe], GGUF).types
    expected = {
        "speech_encoder_frontend.conv1": "f16",
        "speech_encoder_frontend.conv2": convolution,
        "speech_encoder_frontend.pos_encoder": "f16",
        "text_decoder_frontend.pos_encoder": "f16",
        "final_proj": table,
        "speech_encoder.layers.0.self_attn.v_proj": values,
        "text_decoder.layers.0.ffn.output_proj": wide_rows,
    }
    assert {name: str(types[f"{name}.weight"]) for name in expected} == expected
