"""w2v-BERT against transformers, on seeded random models and on the published weights."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import soundfile
import torch
import transformers

import unity_ggml
from tests.helpers.w2v_bert_models import save_random_model
from tests.support import assert_close, cli, installed, refusal, run, shared
from unity_ggml.converter import Source, load_source
from unity_ggml.toolkit.verify.reference import Reference


def encode_with_transformers(model, samples):
    extractor = transformers.SeamlessM4TFeatureExtractor()
    features = extractor(samples, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        return model(**features).last_hidden_state.numpy()


def encode(path, samples):
    model = unity_ggml.load(path)
    return model.forward("speech_encoder", model.forward("fbank", samples[None]))


@pytest.mark.parametrize("parity", ["odd", "even"])
@pytest.mark.parametrize("options", [{}, {"hidden_act": "gelu", "layer_norm_eps": 1e-2}])
def test_matches_transformers(options, parity, goldens):
    expected_model = save_random_model("w2v", **options)
    samples = goldens[f"fbank_{parity}.waveform"]
    cli("convert", "w2v", "--verify")
    assert_close(
        encode("w2v.gguf", samples), encode_with_transformers(expected_model, samples), 1e-3
    )


def test_layers_match_transformers_on_the_same_features():
    expected_model = save_random_model("w2v")
    features = torch.randn(2, 33, 160)
    mask = torch.arange(33) < torch.tensor([[33], [20]])
    with torch.no_grad():
        expected = expected_model(features, mask).last_hidden_state.numpy()
    native = unity_ggml.load(unity_ggml.convert_model("w2v"))
    assert_close(native.forward("speech_encoder", features, seq_lens=[33, 20]), expected, 1e-5)
    reference = Reference(load_source(Source.of("w2v")))
    found = reference(
        "speech_encoder", reference("speech_encoder_frontend", features[:1].view(1, 66, 80))
    )
    assert_close(found.numpy(), expected[:1], 1e-5)


@pytest.mark.parametrize(
    ("task", "options", "head"),
    [
        ("CTC", {"vocab_size": 30}, "lm_head"),
        (
            "CTC",
            {"vocab_size": 30, "add_adapter": True, "use_intermediate_ffn_before_adapter": True},
            "adapter, intermediate_ffn, lm_head",
        ),
        (
            "SequenceClassification",
            {"use_weighted_layer_sum": True},
            "classifier, layer_weights, projector",
        ),
        ("AudioFrameClassification", {}, "classifier"),
        ("XVector", {}, "classifier, feature_extractor, objective, projector, tdnn"),
    ],
)
def test_a_head_is_left_out(task, options, head):
    base = save_random_model("w2v", f"Wav2Vec2BertFor{task}", **options).wav2vec2_bert
    result = cli("convert", "w2v", "--verify")
    (warning,) = (line for line in result.stderr.splitlines() if line.startswith("Warning"))
    assert f"left out {head}, because" in warning
    assert_encodes_as(base, "w2v.gguf")


def assert_encodes_as(base, path):
    features = torch.randn(1, 33, 160)
    with torch.no_grad():
        expected = base.encoder(base.feature_projection(features)[0]).last_hidden_state
    assert_close(unity_ggml.load(path).forward("speech_encoder", features), expected, 1e-5)


def test_an_adapter_that_was_trained_with_a_head():
    save_random_model("w2v")
    with_head = transformers.Wav2Vec2BertForCTC.from_pretrained("w2v", vocab_size=30)
    config = peft.LoraConfig(
        target_modules=["linear_q"], modules_to_save=["lm_head"], init_lora_weights=False
    )
    peft.get_peft_model(with_head, config).save_pretrained("adapter", save_embedding_layers=False)
    assert "left out lm_head" in cli("convert", "adapter").stderr
    assert_encodes_as(with_head.wav2vec2_bert.eval(), "adapter.gguf")


def test_what_cannot_be_converted_is_named():
    save_random_model("w2v")
    assert "write this model as .gguf" in refusal("convert", "w2v", "-o", "x.ggml")
    save_random_model("rotary", position_embeddings_type="rotary")
    assert "position_embeddings_type = 'rotary'" in refusal("convert", "rotary")
    Path("w2v/config.json").write_text(json.dumps({"model_type": "hubert"}))
    assert "'hubert' is not supported" in refusal("convert", "w2v")


def test_a_hub_id(hub):
    save_random_model("published")
    Path("published/README.md").write_text("---\nlicense: mit\n---\nlicense: other\n")
    for path in Path("published").resolve().iterdir():
        hub.publish("someone/w2v-2.0", path.name, path)
    run(installed("convert-unity"), "someone/w2v-2.0", env=hub.environment)
    assert unity_ggml.inspect_model("w2v-2.0.gguf")["license"] == "mit"
    assert unity_ggml.verify_model("w2v-2.0.gguf", "published").ok


@pytest.mark.real_weights
def test_published_weights():
    name, audio = "facebook/w2v-bert-2.0", shared("real/audio/jfk.wav")
    samples = soundfile.read(audio, dtype="float32")[0]
    expected = encode_with_transformers(
        transformers.Wav2Vec2BertModel.from_pretrained(name), samples
    )
    try:
        cli("convert", name)
        cli("quantize", "q8_0")
        for path, limit in ("w2v-bert-2.0.gguf", 1e-3), ("w2v-bert-2.0.q8_0.gguf", 0.02):
            cli("verify", path, "--source", name, "--audio", audio)
            errors = np.linalg.norm(encode(path, samples) - expected, axis=-1)
            median = np.median(errors / np.linalg.norm(expected, axis=-1))
            print(f"{path}: median frame error {median:.3g}")
            assert median < limit
    finally:
        for path in Path().glob("*.gguf"):
            path.unlink()
