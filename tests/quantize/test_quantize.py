import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.support import QUANTIZED, cli, refusal
from unity_ggml.formats import read_file


@pytest.mark.parametrize("type", QUANTIZED)
def test_blocks_equal_gguf_pys(type, tiny_file, state_dict):
    summary = unity_ggml.quantize_model(tiny_file(), type, "x.gguf")
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader("x.gguf").tensors}
    ggml_type = gguf.GGMLQuantizationType[type.upper()]
    for name in "final_proj.weight", "speech_encoder.inner.layers.1.conv.pointwise_conv1.weight":
        weights = state_dict[name].squeeze().numpy()
        np.testing.assert_array_equal(stored[name].data, gguf.quants.quantize(weights, ggml_type))
        error = np.linalg.norm(gguf.quants.dequantize(stored[name].data, ggml_type) - weights)
        assert summary.errors[name] == pytest.approx(error / np.linalg.norm(weights), rel=1e-4)


def test_ggml_quantizes_only_what_metas_runtime_can_read(tiny_file):
    for name, tensor in read_file(tiny_file("q4_0")).model.tensors.items():
        is_product = (
            name.endswith(("_proj.weight", "proj1.weight", "proj2.weight")) or "pointwise" in name
        )
        is_table = "pos_enc" in name or name.endswith(("embed.weight", "_conv.weight"))
        expected = (
            "q4_0" if is_product else "f16" if is_table else "i32" if "tracked" in name else "f32"
        )
        assert str(tensor.type) == ("f16" if "model_dim_proj.w" in name else expected), name


def test_summary(tiny_file):
    shutil.copy(tiny_file(), "m.ggml")
    output = cli("quantize", "Q8_0").stdout
    sizes = [
        f"{path.stat().st_size / 1e6:.2f} MB"
        for path in (tiny_file(), tiny_file("q8_0"), tiny_file("q8_0", "gguf"))
    ]
    assert f"Wrote m.q8_0.ggml: {sizes[0]} -> {sizes[1]}" in output
    assert f"With -o m.q8_0.gguf it would take {sizes[2]}" in output
    assert "bits per weight" in output
    assert "KL" not in output  # Measuring would take longer than writing.
    assert Path("m.q8_0.ggml").read_bytes() == tiny_file("q8_0").read_bytes()


def test_dry_run(tiny_file):
    summary = unity_ggml.quantize_model(tiny_file(), "q5_0", "x.gguf", dry_run=True)
    assert summary.size_bytes == tiny_file("q5_0", "gguf").stat().st_size
    assert not list(Path().iterdir())


def test_a_row_that_does_not_fit_falls_back(state_dict, save_checkpoint):
    for key, tensor in state_dict.items():
        if key.startswith("t2u") and ".ffn." in key:
            state_dict[key] = tensor[tuple(slice(20 if n == 32 else None) for n in tensor.shape)]
    options = "--hparams", "t2u_config__ffn_inner_dim=20", "--type", "q8_0", "--verify"
    output = cli("convert", save_checkpoint(state_dict), *options, "-o", "x.gguf").stdout
    name = "t2u_model.encoder.layers.0.ffn.output_proj.weight"
    assert f"a row of 20 does not fit blocks of 32: {name}" in output
    assert str(read_file(Path("x.gguf")).model.tensors[name].type) == "f16"


@pytest.mark.parametrize(
    ("name", "value", "type", "message"),
    [
        ("text_encoder.layers.1.ffn.inner_proj.weight", torch.nan, "q8_0", "contains NaN"),
        ("text_encoder.layers.1.ffn.inner_proj.weight", -torch.inf, "q4_0", "contains infinity"),
        ("text_encoder.layer_norm.bias", torch.nan, "f32", "contains NaN"),
        ("speech_encoder.proj1.weight", 70000, "f16", "overflows f16"),
        ("speech_encoder.proj1.weight", 1e7, "q8_0", "overflows f16"),
        ("text_decoder_frontend.embed.weight", 6000, "q8_0", "after scaling by 11.3137"),
    ],
)
def test_values_that_cannot_be_stored(name, value, type, message, state_dict, save_checkpoint):
    state_dict[name].view(-1)[-3] = value
    found = refusal("convert", save_checkpoint(state_dict), "--type", type)
    assert name in found
    assert message in found
    assert [path.name for path in Path().iterdir()] == ["source"]


def test_a_quantized_file_needs_force(tiny_file):
    assert "--force" in refusal("quantize", "q4_0", tiny_file("q8_0"), "-o", "x.ggml")
    assert "--force" in refusal("convert", tiny_file("q8_0"), "--type", "q4_0")
    cli("quantize", "q4_0", tiny_file("q8_0"), "-o", "x.ggml", "--force")
    assert "q8_0" not in unity_ggml.inspect_model("x.ggml")["types"]


def test_the_input_is_never_overwritten(tiny_file):
    shutil.copy(tiny_file(), "m.ggml")
    assert "is the input" in refusal("quantize", "q8_0", "m.ggml", "-o", "./m.ggml")


def test_finding_the_file(tiny_file):
    assert "no unquantized model" in refusal("quantize", "q8_0")
    shutil.copy(tiny_file(), "m.ggml")
    for type in "f16", "q8_0", "q4_0":
        cli("quantize", type)
    assert Path("m.q4_0.ggml").read_bytes() == tiny_file("q4_0").read_bytes()
    shutil.copy(tiny_file("f16", "gguf"), "other.gguf")
    assert "(m.ggml, other.gguf)" in refusal("quantize", "q8_0")
    cli("quantize", "q9", status=2)
