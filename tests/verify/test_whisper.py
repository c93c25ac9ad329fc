"""`verify` passes a sound Whisper, and names a fault in each kind of layer that only it has."""

from pathlib import Path

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.faults import changed, configured
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import assert_close
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import GGUF, read_file
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import encode, plan_types, recipe_named
from unity_ggml.toolkit.verify.forward import measure_quality
from unity_ggml.toolkit.verify.inputs import Inputs
from unity_ggml.toolkit.verify.reference import Reference, log_mel

FRONTEND = "speech_encoder_frontend"
SELF = "speech_encoder.layers.1.self_attn"
CROSS = "text_decoder.layers.2.encoder_decoder_attn"


@pytest.mark.parametrize(("mel_bins", "seconds"), [(80, 2), (128, 0.7)])
def test_the_reference_equals_transformers(mel_bins, seconds, seeded_whisper):
    folder, whisper = seeded_whisper(**({"mel_bins": 128} if mel_bins == 128 else {}))
    model, samples = load_source(Source.of(folder)), samples_of(CLIPS[0], seconds)
    features = whisper.features(samples)
    frames = log_mel(model.layers[FRONTEND], torch.tensor(samples))[None]
    assert_close(frames.numpy(), features.mT, 1e-4)  # transformers' transform is in f32.
    reference = Reference(model)
    found = reference("speech_encoder", reference(FRONTEND, features.mT))
    with torch.no_grad():
        assert_close(found.numpy(), whisper.model.model.encoder(features)[0], 1e-5)


@pytest.mark.parametrize(
    ("out", "options"),
    [
        ("f32.gguf", {}),
        ("f16.gguf", {"is_multilingual": False}),
        ("q8_0.gguf", {"mel_bins": 128}),
        ("q4_k_m.gguf", {"width": 256}),
    ],
)
def test_a_sound_file_passes(out, options, seeded_whisper):
    folder, _ = seeded_whisper(**options)
    unity_ggml.convert_model(folder, out, type=Path(out).stem)
    report = unity_ggml.verify_model(out, folder, audio=CLIPS[1])  # It is longer than a window.
    assert report.ok, report.verdict()
    assert report.notes == []
    checks = {layer.name: layer.checks for layer in report.layers}
    ran = {name for name in checks if any(each.what == "forward" for each in checks[name])}
    assert ran == set(unity_ggml.load(out).layers) - {"causal_mask"}
    assert "tokens" in [each.what for each in checks["vocabulary"]]
    assert (report.quality["mean_kl"] < 1e-9) == (out == "f32.gguf")


def test_quality_is_measured_on_the_transcript_or_not_at_all(seeded_whisper):
    folder, whisper = seeded_whisper()
    unity_ggml.convert_model(folder, "x.gguf", type="q4_0")
    unheard = unity_ggml.verify_model("x.gguf", folder)
    assert unheard.ok and not unheard.quality
    assert any("--audio" in note for note in unheard.notes)

    samples, model = samples_of(CLIPS[0], 1.5), unity_ggml.load("x.gguf")
    features = whisper.features(samples)
    tokens = torch.tensor([model.translate_stream([samples], raw=True).tokens[:-1]])
    with torch.no_grad():
        p = whisper.model(features, decoder_input_ids=tokens).logits.double().log_softmax(-1)
    memory = model.forward("speech_encoder", model.forward(FRONTEND, features.mT.numpy()))
    x = model.forward("text_decoder_frontend", tokens.int().numpy())
    logits = model.forward("final_proj", model.forward("text_decoder", x, memory))
    q = torch.tensor(logits).double().log_softmax(-1)
    expected = float((p.exp() * (p - q)).sum(-1).mean())
    found = measure_quality(model, load_source(Source.of(folder)), Inputs(samples))
    # The two sets of features differ by rounding, which can move an 8-bit activation.
    assert found["mean_kl"] == pytest.approx(expected, rel=0.02)


def mirrored_taps(weights):
    return weights.reshape(len(weights), -1, 3)[..., ::-1].reshape(weights.shape)


# The layer that must be named, and the fault.
FAULTS = {
    "mirrored taps": (
        f"{FRONTEND}.conv1",
        lambda m: changed(m, f"{FRONTEND}.conv1.weight", mirrored_taps),
    ),
    "no stride": (f"{FRONTEND}.conv2", lambda m: configured(m, **{f"{FRONTEND}.conv2.stride": 1})),
    "shifted positions": (
        f"{FRONTEND}.pos_encoder",
        lambda m: changed(m, f"{FRONTEND}.pos_encoder.weight", lambda w: np.roll(w, 1, 0)),
    ),
    "wrong head count": (SELF, lambda m: configured(m, **{f"{SELF}.num_heads": 1})),
    "short memory": (CROSS, lambda m: configured(m, **{f"{CROSS}.long_memory": False})),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_file_is_named(fault, seeded_whisper):
    layer, inject = FAULTS[fault]
    folder, _ = seeded_whisper()
    source = load_source(Source.of(folder))
    plan = plan_types(source, recipe_named("q8_0"), GGUF)
    GGUF.write(encode(inject(GGUF.arrange(source)), plan), Path("x.gguf"))
    assert unity_ggml.verify_model("x.gguf", folder).first_failure.name == layer


@pytest.mark.parametrize(
    ("layer", "is_cached", "factor"),
    [
        ("fbank", False, 1.001),
        (FRONTEND, False, 1.01),
        (f"{FRONTEND}.conv2", False, 1.001),
        (f"{FRONTEND}.pos_encoder", False, 1.001),
        (SELF, False, 1.05),
        (CROSS, True, 1.05),
    ],
)
def test_a_fault_in_the_runtime_is_named(
    layer, is_cached, factor, seeded_whisper, whisper_file, monkeypatch
):
    def forward(self, name, *inputs, state=None):
        is_wrong = name == layer and is_cached == (state is not None)
        return original(self, name, *inputs, state=state) * (factor if is_wrong else 1)

    original = NativeModel.forward
    monkeypatch.setattr(NativeModel, "forward", forward)
    report = unity_ggml.verify_model(whisper_file("q8_0"), seeded_whisper()[0])
    assert [each.name for each in report.layers if not each.ok] == [layer]
    assert ("with a cache" in report.verdict()) == is_cached


@pytest.mark.real_weights
@pytest.mark.parametrize("type", ["f32", "q8_0", "q4_0"])
def test_the_published_tiny_passes(type):
    summary = unity_ggml.convert_model("openai/whisper-tiny", "x.gguf", type=type, verify=True)
    assert summary.verification.ok


def test_whisper_cpps_file_is_held_to_all_that_it_can_store(seeded_whisper):
    folder, _ = seeded_whisper(real_ids=True)
    unity_ggml.convert_model(folder, "x.bin", type="q5_0")
    report = unity_ggml.verify_model("x.bin", folder)
    assert report.ok, report.verdict()
    assert any("alignment heads give way" in note for note in report.notes)

    # This changes a letter of the last text token, which has four.
    data = bytearray(Path("x.bin").read_bytes())
    last = read_file(Path("x.bin")).model.vocabulary.pieces[50256].encode()
    data[data.index(b"\4\0\0\0" + last) + 4] = ord("a")
    Path("x.bin").write_bytes(data)
    assert "token 50256 is" in unity_ggml.verify_model("x.bin", folder).verdict()
