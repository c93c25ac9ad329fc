"""Verifying, quantizing, comparing and releasing the parts that speak."""

import json
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.faults import changed
from tests.helpers.transformers_models import CLIPS
from tests.support import TINY, cli
from unity_ggml.formats import GGUF, read_file
from unity_ggml.native_loader import NativeModel
from unity_ggml.toolkit.comparison.speech import spectral_distance

PREDICTOR = "t2u_model.decoder_frontend.variance_adaptor.duration_predictor"
# A layer of each kind that only speaking has, and a tensor of its own if it has any.
LAYERS = {
    "vocoder.hifi_gan": None,
    "vocoder.hifi_gan.resblocks.4": None,
    "vocoder.hifi_gan.resblocks.2.convs1.1": "weight",
    "vocoder.hifi_gan.upsampler.1": "weight",
    "vocoder.dur_predictor": None,
    "vocoder.speaker_embedding": "weight",
    "t2u_model.decoder": None,
    "t2u_model.decoder.layers.1": None,
    "t2u_model.decoder.layers.1.conv1d.conv2": "bias",
    "t2u_model.decoder_frontend": "pos_emb_alpha_char",
    PREDICTOR: None,
}


@pytest.fixture(scope="module")
def speaking_parts(speaking, tmp_path_factory):
    """v2 without the parts that other tests verify, which makes each run shorter."""
    path = tmp_path_factory.mktemp("parts") / "parts.gguf"
    source = speaking("SeamlessM4Tv2Model").folder
    return unity_ggml.convert_model(source, path, parts="t2u,vocoder").path


@pytest.mark.parametrize("type", ["f32", "f16", "q8_0", "q4_k_m"])
def test_every_layer_is_run(either, type):
    summary = unity_ggml.convert_model(either.folder, "x.gguf", type=type, verify=True)
    run = {
        each.name
        for each in summary.verification.layers
        for c in each.checks
        if c.what == "forward"
    }
    declared = read_file(summary.path).model.layers
    # Relative positions are run as a part of their attention.
    assert run == {
        n
        for n, x in declared.items()
        if x.kind != "Module" and not n.endswith(("sdpa", "rel_k_embed"))
    }
    assert summary.verification.notes == []


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_computes_wrongly_is_named(speaking_parts, name, monkeypatch):
    forward = NativeModel.forward

    def faulty(model, layer, *inputs):
        return forward(model, layer, *inputs) * (1.001 if layer == name else 1)

    monkeypatch.setattr(NativeModel, "forward", faulty)
    assert unity_ggml.verify_model(speaking_parts, speaking_parts).first_failure.name == name


@pytest.mark.parametrize("name", [name for name, tensor in LAYERS.items() if tensor])
def test_a_wrong_weight_is_named(speaking_parts, name):
    model = changed(read_file(speaking_parts).model, f"{name}.{LAYERS[name]}", lambda w: w * 1.01)
    GGUF.write(GGUF.arrange(model), Path("x.gguf"))
    assert unity_ggml.verify_model("x.gguf", speaking_parts).first_failure.name == name


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [(b"eng=1\nfra=3", b"eng=3\nfra=1", "vocoder"), (b"eng=41", b"eng=42", "t2u_model")],
)
def test_a_wrong_table_is_named(speaking_parts, old, new, name):
    Path("x.gguf").write_bytes(speaking_parts.read_bytes().replace(old, new))
    report = unity_ggml.verify_model("x.gguf", speaking_parts)
    assert (report.first_failure.name, report.first_failure.worst.what) == (name, "config")


def test_the_vocoder_stays_in_f16_unless_it_is_named(v1):
    def types(*arguments, **options):
        found = unity_ggml.quantize_model(v1.path, *arguments, "x.gguf", **options).types
        names = "vocoder.unit_embedding", "vocoder.hifi_gan.conv_pre", "t2u_model.final_proj"
        return [found[f"{name}.weight"] for name in names]

    assert types("f32") == ["f32", "f32", "f32"]
    assert types("q4_0") == ["f16", "f16", "q4_0"]
    assert types("auto", max_size="3MB")[:2] == ["f16", "f16"]
    assert types("q4_0", tensor_types="hifi_gan=q8_0") == ["f16", "q8_0", "q4_0"]
    Path("mine.json").write_text(json.dumps({"roles": {"matrix": "q8_0", "vocoder": "q5_1"}}))
    assert types("mine.json") == ["q5_1", "q5_1", "f32"]
    assert unity_ggml.verify_model("x.gguf", v1.folder).ok


def test_compare_reports_units_and_sound(v1):
    cli("convert", TINY, "--vocoder", v1.path, "-o", "base.gguf")
    cli("quantize", "f32", "base.gguf", "--tensor-type", "vocoder=q4_0", "-o", "vocoder.gguf")
    base = read_file(Path("base.gguf")).model
    GGUF.write(
        changed(base, "t2u_model.decoder.layer_norm.weight", np.negative), Path("units.gguf")
    )
    cli("convert", TINY, "-o", "mute.gguf")
    Path("text.txt").write_text("Three blue birds sing.\n\nTwo cats sleep.\n")
    files = "base.gguf", "base.gguf", "vocoder.gguf", "units.gguf", "mute.gguf"
    inputs = "--input", "text.txt", "--audio", CLIPS[0]
    same, vocoder, units, mute = json.loads(cli("compare", *files, *inputs, "--json").stdout)[
        "files"
    ]
    assert same["unit_agreement"] == vocoder["unit_agreement"] == 1
    assert units["unit_agreement"] < 0.5
    assert max(same["spectral_distance"], units["spectral_distance"]) < 1e-4
    assert vocoder["spectral_distance"] > 0.1
    assert mute["unit_agreement"] is mute["spectral_distance"] is None
    assert "Spectral dB" in cli("compare", *files[1:3], *inputs).stdout


def test_spectral_distance_is_in_decibels_and_forgives_a_longer_sound():
    noise = np.random.default_rng(0).normal(0, 0.1, 32000).astype(np.float32)
    assert spectral_distance(noise, 2 * noise) == pytest.approx(20 * np.log10(2), abs=0.01)
    longer = np.insert(noise, 8000, noise[8000:8320])
    assert spectral_distance(noise, longer) < 0.3
    assert spectral_distance(noise, noise[::-1]) > 6


def test_a_release_has_the_vocoder_in_its_gguf(v1):
    options = "--types", "q8_0", "--formats", "gguf,ggml", "--name", "x", "-o", "out"
    assert "leaves out the vocoder" in cli("release", v1.folder, *options).stderr
    cli("check", "out")
    assert unity_ggml.load("out/x.q8_0.gguf").spoken_languages == ["eng", "fra"]
    assert unity_ggml.load("out/x.q8_0.ggml").spoken_languages == []


def test_v2_has_probes(speaking_parts):
    cli("release", speaking_parts, "--types", "f16", "--name", "x", "-o", "out")
    probed = json.loads(read_file(Path("out/x.f16.gguf")).model.probes)["layers"]
    assert set(LAYERS) - set(probed) == {"vocoder.hifi_gan", "t2u_model.decoder"}
