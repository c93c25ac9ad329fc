"""`verify` passes sound files and names the layer of each fault."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import unity_ggml
from tests.helpers.faults import FFN, changed, configured, zero_a_block
from tests.support import QUANTIZED, TINY, TYPES, cli, refusal, shared
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import container_for
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import encode, plan_types, recipe_named
from unity_ggml.toolkit.conversion import writing
from unity_ggml.toolkit.verify import reference


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
@pytest.mark.parametrize("type", TYPES)
def test_a_sound_file_passes(type, suffix, tiny_file):
    report = json.loads(cli("verify", tiny_file(type, suffix), "--source", TINY, "--json").stdout)
    assert report["ok"]
    assert all(layer["ok"] and layer["error"] <= layer["limit"] for layer in report["layers"])
    checks = {layer["name"]: {c["check"] for c in layer["checks"]} for layer in report["layers"]}
    runnable = set(unity_ggml.load(tiny_file(type, suffix)).layers) - {"fbank", "causal_mask"}
    assert {name for name, done in checks.items() if "forward" in done} == runnable
    assert checks["t2u_model.final_proj"] == {"config", "weights", "forward"}
    assert report["notes"] == []
    assert (report["quality"]["speech_encoder_median_frame_error"] < 1e-5) == (type == "f32")


@pytest.mark.parametrize("name", ["unity_tiny.f32", "unity_tiny.f16", "nllb_tiny.f32"])
def test_metas_own_file_passes(name):
    folder = shared("reference") / name.partition(".")[0]
    assert "Passed" in cli("verify", folder / f"{name}.ggml", "--source", folder).stdout


@pytest.mark.parametrize(
    ("start", "arguments"),
    [
        (("q4_0", "gguf"), ["-o", "x.ggml"]),
        (("f16", "ggml"), ["-o", "x.gguf", "--type", "f32"]),
        (("f16", "ggml"), ["-o", "x.ggml", "--type", "q8_0"]),
        (("q4_0", "ggml"), ["-o", "x.ggml", "--type", "q8_0", "--force"]),
    ],
)
def test_a_file_rounded_twice_passes(start, arguments, tiny_file):
    cli("convert", tiny_file(*start), *arguments, "--verify")
    assert unity_ggml.verify_model(arguments[1], TINY).ok


@pytest.mark.parametrize("type", ["f16", *QUANTIZED])
def test_awkward_weights_pass(type, state_dict, save_checkpoint):
    torch.manual_seed(0)
    weight = state_dict["text_encoder.layers.0.ffn.inner_proj.weight"]
    weight[0] = 0
    weight[1:9] = torch.randn(8, 128) * 10.0 ** -torch.arange(2, 10)[:, None]
    weight[9:60] = torch.linspace(0.002, 0.1, 51)[:, None]  # Some sit half a step off the grid.
    weight[9:60, ::32] = 1
    weight[9:60:2, 1::32] = -1
    cli("convert", save_checkpoint(state_dict), "--parts=text_encoder", "--type", type, "--verify")


def without(model, name):
    return replace(model, tensors={key: t for key, t in model.tensors.items() if key != name})


def swapped_layers(model):
    def partner(name):
        swap = {
            "text_decoder.layers.0": "text_decoder.layers.1",
            "text_decoder.layers.1": "text_decoder.layers.0",
        }
        return swap.get(name[:21], name[:21]) + name[21:]

    return replace(model, tensors={name: model.tensors[partner(name)] for name in model.tensors})


def unscaled_embedding(model):
    if model.tensor("text_decoder_frontend.embed.weight").scale == 1:
        return configured(model, **{"text_decoder_frontend.scale": 1.0})
    return changed(model, "text_decoder_frontend.embed.weight", lambda w: w / np.float32(128**0.5))


Q = "speech_encoder.inner.layers.1.self_attn.q_proj"
NORM = "speech_encoder.inner.layers.0.conv_layer_norm"
ATTN = "text_decoder.layers.1.encoder_decoder_attn"
UNITS = "t2u_model.decoder.layers.0.self_attn.v_proj"

# The layer that must be named, and the fault.
FAULTS = {
    "transposed matrix": (Q, lambda m: changed(m, f"{Q}.weight", np.transpose)),
    "transposed oblong": (FFN, lambda m: changed(m, f"{FFN}.weight", np.transpose)),
    "swapped layers": ("text_decoder.layers.0.self_attn_layer_norm", swapped_layers),
    "zeroed block": (FFN, lambda m: changed(m, f"{FFN}.weight", zero_a_block)),
    "zeroed block in t2u": (UNITS, lambda m: changed(m, f"{UNITS}.weight", zero_a_block)),
    "zeroed bias": (FFN, lambda m: changed(m, f"{FFN}.bias", np.zeros_like)),
    "dropped bias": (FFN, lambda m: without(m, f"{FFN}.bias")),
    "undeclared bias": (
        FFN,
        lambda m: configured(without(m, f"{FFN}.bias"), **{f"{FFN}.bias": False}),
    ),
    "wrong epsilon": (NORM, lambda m: configured(m, **{f"{NORM}.eps": 1e-6})),
    "wrong head count": (ATTN, lambda m: configured(m, **{f"{ATTN}.num_heads": 8})),
    "unscaled embedding": ("text_decoder_frontend", unscaled_embedding),
    "shifted positions": (
        "text_encoder_frontend.pos_encoder",
        lambda m: changed(m, "text_encoder_frontend.pos_encoder", lambda w: np.roll(w, 1, 0)),
    ),
    "shifted relative positions": (
        "speech_encoder.inner.layers.0.self_attn.sdpa.pos_encoding",
        lambda m: changed(m, "speech_encoder.pos_enc", lambda w: np.roll(w, 1, 0)),
    ),
    "swapped tokens": (
        "vocabulary",
        lambda m: replace(m, vocabulary=replace(m.vocabulary, pieces=m.vocabulary.pieces[::-1])),
    ),
}


@pytest.mark.parametrize("out", ["f32.ggml", "f16.gguf", "q8_0.ggml", "q4_0.gguf"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, out):
    """The fault goes in after reading and before rounding, so every checksum is valid."""
    layer, inject = FAULTS[fault]
    source, container = load_source(Source.of(TINY)), container_for(Path(out))
    plan = plan_types(source, recipe_named(Path(out).stem), container)
    container.write(encode(inject(container.arrange(source)), plan), Path(out))

    result = cli("verify", out, "--source", TINY, status=1)
    assert f"the first wrong layer is {layer}" in result.stderr
    assert "WRONG" in result.stdout
    assert "checksum" not in result.stdout


@pytest.mark.parametrize("type", ["f32", "q4_0"])
@pytest.mark.parametrize(
    "layer", [Q, NORM, ATTN, "speech_encoder.inner.layers.1", "text_decoder", "final_proj"]
)
def test_a_runtime_that_miscomputes_a_layer_is_caught(layer, type, tiny_file, monkeypatch):
    def forward(self, name, *inputs):
        return original(self, name, *inputs) * (1.1 if name == layer else 1)

    original = NativeModel.forward
    monkeypatch.setattr(NativeModel, "forward", forward)
    report = unity_ggml.verify_model(tiny_file(type), TINY)
    wrong = [(each.name, each.worst.what) for each in report.layers if not each.ok]
    expected = [(layer, "forward")]
    if type == "q4_0" and layer.endswith("layers.1"):
        # A quantized stack is compared with its own blocks.
        expected.append(("speech_encoder.inner", "forward"))
    assert wrong == expected


def test_the_reference_must_round_activations(tiny_file, monkeypatch):
    monkeypatch.setattr(reference.scope, "round_activations", lambda x, *_: (x, None))
    assert not unity_ggml.verify_model(tiny_file("q8_0"), TINY).ok


def test_an_edit_in_metas_section_is_named(tiny_file):
    key = f"{NORM}.eps".encode()
    data = (
        tiny_file()
        .read_bytes()
        .replace(key + struct.pack("<d", 1e-5), key + struct.pack("<d", 1e-3))
    )
    Path("x.ggml").write_bytes(data)
    report = json.loads(cli("verify", "x.ggml", "--source", TINY, "--json", status=1).stdout)
    assert (report["ok"], report["first_failure"]) == (False, NORM)
    assert report["layers"][-1]["check"] == "checksum"


def test_convert_keeps_the_older_file_when_verification_fails(monkeypatch):
    def faulty(model, *arguments):
        return encode(FAULTS["zeroed block"][1](model), *arguments)

    Path("x.ggml").write_text("older")
    monkeypatch.setattr(writing, "encode", faulty)
    assert FFN in refusal("convert", TINY, "-o", "x.ggml", "--verify")
    assert [path.read_text() for path in Path().iterdir()] == ["older"]


def test_a_tokenizer_of_metas_is_compared_too(tiny_file, monkeypatch):
    tokenize = NativeModel.tokenize

    def in_lower_case(model, text, *arguments, **options):
        return tokenize(model, text.lower(), *arguments, **options)

    monkeypatch.setattr(NativeModel, "tokenize", in_lower_case)
    failure = unity_ggml.verify_model(tiny_file(), TINY).first_failure
    assert (failure.name, failure.worst.what) == ("vocabulary", "tokens")


def test_a_lack_of_memory_is_not_blamed_on_the_file(tiny_file, monkeypatch):
    def fail(*_, **_options):
        raise unity_ggml.NativeError("out of memory")

    path = tiny_file()
    monkeypatch.setattr("unity_ggml.toolkit.verify.NativeModel", fail)
    assert refusal("verify", path, "--source", TINY).strip() == "Error: out of memory"


def test_the_wrong_source_fails(tiny_file):
    assert "first wrong layer" in refusal(
        "verify", tiny_file(), "--source", shared("reference/nllb_tiny")
    )


def test_audio(tiny_file, goldens):
    samples = goldens["fbank_odd.waveform"]
    soundfile.write("stereo.flac", np.stack([samples, samples], axis=1), 22050)
    cli("verify", tiny_file("q8_0"), "--source", TINY, "--audio", "stereo.flac")
    soundfile.write("silence.wav", np.zeros(8000), 16000)
    cli("verify", tiny_file("q8_0"), "--source", TINY, "--audio", "silence.wav")
    soundfile.write("blip.wav", samples[:100], 16000)
    assert "at least" in refusal("verify", tiny_file(), "--source", TINY, "--audio", "blip.wav")
    assert "ffmpeg" in refusal(
        "verify", tiny_file(), "--source", TINY, "--audio", TINY / "card.json"
    )
