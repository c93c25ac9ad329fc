"""Hidden states against transformers', and the files that `embed` writes."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
import transformers

import unity_ggml
from tests.helpers import transformers_models, w2v_bert_models
from tests.helpers.t5_models import TEXTS, save_m2m, save_t5
from tests.helpers.transformers_models import CLIPS
from tests.support import assert_close, cli, refusal, shared


@torch.no_grad()
def hidden_states(encoder, **inputs):
    return [each[0].numpy() for each in encoder(**inputs, output_hidden_states=True).hidden_states]


def speech_states(encoder, samples):
    """Without the frame that transformers pads an odd number of them with."""
    extractor = transformers.SeamlessM4TFeatureExtractor()
    inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
    mask = inputs["attention_mask"][0]
    states = hidden_states(encoder, **inputs)
    return [each[: mask.sum()] if len(each) == len(mask) else each for each in states]


@pytest.mark.parametrize(("save", "src_lang"), [(save_t5, None), (save_m2m, "de")])
def test_text_at_every_layer(save, src_lang):
    expected_model, tokenizer = save("source")
    if src_lang:
        tokenizer.src_lang = src_lang
    native = unity_ggml.load(unity_ggml.convert_model("source"))
    texts = [*TEXTS, ""]
    ids = [torch.tensor([tokenizer.encode(text)]) for text in texts]
    expected = [hidden_states(expected_model.get_encoder(), input_ids=each) for each in ids]
    for layer in range(-len(expected[0]), len(expected[0])):
        frames, means, peaks = (
            native.embed(texts, src_lang=src_lang, layer=layer, pooling=pooling)
            for pooling in ("none", "mean", "max")
        )
        for index, states in enumerate(expected):
            assert_close(frames[index], states[layer], 1e-5)
            assert_close(means[index], states[layer].mean(0), 1e-5)
            assert_close(peaks[index], states[layer].max(0), 1e-5)


@pytest.mark.parametrize("kind", ["w2v", "SeamlessM4TModel", "SeamlessM4Tv2Model"])
def test_speech_at_every_layer(kind, goldens):
    if kind == "w2v":
        encoder = w2v_bert_models.save_random_model("source")
    else:
        whole = transformers_models.random_model(kind)
        encoder = transformers_models.save(whole, "source").speech_encoder
    native = unity_ggml.load(unity_ggml.convert_model("source", type="f32"))
    for parity in "odd", "even":
        samples = goldens[f"fbank_{parity}.waveform"]
        states = speech_states(encoder, samples)
        assert len(states) == 3
        # The two filterbanks differ by about this much.
        for layer, expected in enumerate(states):
            assert_close(native.embed_audio(samples, layer=layer, pooling="none"), expected, 1e-3)
        assert_close(native.embed_audio(samples), states[-1].mean(0), 1e-3)
    if kind == "w2v":
        with pytest.raises(unity_ggml.NativeError, match="cannot embed text"):
            native.embed("Red.")


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (np.zeros(8000), {"layer": 99}, "layer must be from"),
        (np.zeros(8000), {"pooling": "first"}, "pooling must be one of"),
        (np.zeros(0), {}, "too short"),
        (np.zeros(500), {}, "too short"),
        (np.zeros(121 * 16000), {}, "at most 120 s"),
    ],
)
def test_bad_arguments(audio, options, message, model):
    with pytest.raises(unity_ggml.NativeError, match=message):
        model.embed_audio(audio, **options)


def test_shapes(model):
    (dim,) = model.embed("Red.").shape
    assert model.embed([]).shape == (0, dim)
    assert model.embed([], pooling="none") == []
    assert model.embed("Red.", pooling="none").shape == (len(model.tokenize("Red.")), dim)


def test_text_files(model, tiny_file):
    texts = ["Three blue birds sing.", "", "Red."] * 100
    Path("in.txt").write_text("\n".join(texts))
    command = "embed", tiny_file("f32", "gguf")
    cli(*command, "--input", "in.txt", "-o", "out.npy", "--layer", 1)
    assert_close(np.load("out.npy"), model.embed(texts, layer=1), 1e-5)
    cli(*command, "--input", "in.txt", "-o", "out.parquet", "--from", "fra")
    table = pq.read_table("out.parquet").to_pydict()
    assert table["input"] == texts
    assert_close(np.array(table["embedding"]), model.embed(texts, src_lang="fra"), 1e-5)

    message = refusal(*command, "--input", "in.txt", "-o", "frames.npy", "--pooling", "none")
    assert "write several to a .parquet" in message
    assert not Path("frames.npy").exists()
    assert "TEXT 1: a text has" in refusal(*command, "red " * 5000, "-o", "out.npy")
    assert len(np.load("out.npy")) == len(texts)
    Path("empty.txt").touch()
    cli(*command, "--input", "empty.txt", "-o", "out.npy")
    assert np.load("out.npy").shape == model.embed([]).shape


def test_recordings(model, tiny_file):
    command = "embed", tiny_file("f32", "gguf"), "--pooling", "none"
    expected = [model.embed_audio(clip, pooling="none") for clip in CLIPS]
    cli(*command, "--audio", CLIPS[0], "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), expected[0])
    cli(*command, "--audio-list", "-", "-o", "out.parquet", stdin="\n\n".join(map(str, CLIPS)))
    table = pq.read_table("out.parquet").to_pydict()
    assert table["input"] == list(map(str, CLIPS))
    for found, frames in zip(table["embedding"], expected, strict=True):
        np.testing.assert_array_equal(found, frames)


def test_a_bad_text_fails_alone(model, tiny_file):
    Path("in.txt").write_bytes(b"Red.\ncaf\xe9\n" + b"red " * 5000 + b"\nBlue.\n")
    command = "embed", tiny_file("f32", "gguf"), "--input", "in.txt", "--encoding=utf-8"
    assert "in.txt, line 3: a text has" in refusal(*command, "-o", "out.npy")
    expected = model.embed(["Red.", "Blue."])
    assert_close(np.load("out.npy")[[0, 3]], expected, 1e-5)
    assert np.isnan(np.load("out.npy")[1:3]).all()
    assert "2 of 4 items failed" in refusal(*command, "-o", "out.parquet")
    first, second, third, last = pq.read_table("out.parquet").to_pylist()
    assert_close(np.array([first["embedding"], last["embedding"]]), expected, 1e-5)
    assert second["embedding"] is third["embedding"] is first["error"] is None
    assert "not UTF-8" in second["error"]


def test_a_bad_recording_fails_alone(model, tiny_file):
    soundfile.write("short.wav", np.zeros(100), 16000)
    Path("junk.wav").write_text("This is no recording.")
    names = f"short.wav\njunk.wav\n{CLIPS[0]}\nmissing.wav\n"
    command = "embed", tiny_file("f32", "gguf"), "--pooling", "none", "-o", "out.parquet"
    message = cli(*command, "--audio-list", "-", stdin=names, status=1).stderr
    for part in "short.wav: the audio is too", "Failed: junk.wav", "missing.wav: No such", "3 of 4":
        assert part in message
    found = pq.read_table("out.parquet").to_pydict()["embedding"]
    np.testing.assert_array_equal(found.pop(2), model.embed_audio(CLIPS[0], pooling="none"))
    assert found == [None] * 3


def test_an_input_is_not_replaced(tiny_file):
    Path("in.txt").write_text("Red.\n")
    Path("out.npy").symlink_to("in.txt")
    assert "would be lost" in refusal("embed", tiny_file(), "--input", "in.txt", "-o", "out.npy")


def largest_error(found, expected):
    """The largest relative error of a row."""
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


@pytest.mark.real_weights
def test_published_t5():
    name, text = "google-t5/t5-small", TEXTS[0]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    states = hidden_states(transformers.T5EncoderModel.from_pretrained(name), **inputs)
    path = unity_ggml.convert_model(name, "t5.gguf", type="f32").path
    native = unity_ggml.load(path)
    errors = [
        largest_error(native.embed(text, layer=layer, pooling="none"), expected)
        for layer, expected in enumerate(states)
    ]
    path.unlink()
    print(f"largest error of a token: {max(errors):.2g}")
    assert max(errors) < 1e-4


@pytest.mark.real_weights
def test_published_w2v_bert():
    name = "facebook/w2v-bert-2.0"
    samples = soundfile.read(shared("real/audio/jfk.wav"), dtype="float32")[0][: 3 * 16000]
    states = speech_states(transformers.Wav2Vec2BertModel.from_pretrained(name), samples)
    path = unity_ggml.convert_model(name, "w2v.gguf", type="f32").path
    native = unity_ggml.load(path)
    errors = [
        largest_error(native.embed_audio(samples, layer=layer, pooling="none"), states[layer])
        for layer in (0, 6, 17, 24)
    ]
    path.unlink()
    print(f"largest error of a frame: {max(errors):.2g}")
    assert max(errors) < 1e-4
