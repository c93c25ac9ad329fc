"""The native layers, and the PyTorch reference, against the outputs of fairseq2."""

from concurrent.futures import ThreadPoolExecutor

import kaldi_native_fbank
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.layer_goldens import CASES, check_case
from tests.support import TINY, assert_close, read_json, shared
from unity_ggml import NativeError, State
from unity_ggml.converter import Source, load_source
from unity_ggml.toolkit.verify.reference import Reference


@pytest.fixture(scope="module", params=["ggml", "gguf", "meta"])
def any_file(request, tiny_file):
    if request.param == "meta":
        return unity_ggml.load(shared("reference/unity_tiny/unity_tiny.f32.ggml"))
    return unity_ggml.load(tiny_file("f32", request.param))


def test_every_case_is_here():
    assert len(CASES) == 35


@pytest.mark.parametrize("name", CASES)
def test_native_layer(name, any_file, goldens):
    check_case(any_file.forward, CASES[name], goldens)


@pytest.mark.parametrize("parity", ["odd", "even"])
def test_speech_encoder_from_a_waveform(parity, any_file, goldens):
    fbank = any_file.forward("fbank", goldens[f"fbank_{parity}.waveform"][None])
    assert_close(
        any_file.forward("speech_encoder", fbank), goldens[f"speech_encoder_{parity}.y"], 1e-3
    )


NATIVE_ONLY = ("cached", "padded", "fbank", "causal_mask")


@pytest.mark.parametrize("name", [n for n in CASES if not any(word in n for word in NATIVE_ONLY)])
def test_reference_layer(name, goldens):
    reference = Reference(load_source(Source.of(TINY)))

    def forward(layer, *inputs):
        return reference(layer, *map(torch.tensor, inputs)).numpy()

    outputs = [key for key in CASES[name]["outputs"] if key != "attn_weights"]
    check_case(forward, CASES[name] | {"outputs": outputs}, goldens)


def test_filterbank_matches_kaldi(model):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 8123).astype(np.float32)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(16000, (samples * 32768).tolist())
    expected = np.stack([kaldi.get_frame(i) for i in range(kaldi.num_frames_ready)])
    assert_close(model.forward("fbank", samples, output="log_mel"), expected, 1e-4)


def test_silence_gives_finite_features(model):
    assert not model.forward("fbank", np.zeros(4000, np.float32)).any()


def test_padding_does_not_reach_the_speech_encoders_output(model, goldens):
    clips = [goldens["speech_encoder_odd.fbank"][0], goldens["speech_encoder_even.fbank"][0]]
    batch = np.full((2, 133, 80), 7.0, np.float32)
    batch[0], batch[1, :94] = clips
    found = model.forward("speech_encoder", batch, seq_lens=[133, 94])
    assert_close(found[:1], goldens["speech_encoder_odd.y"], 1e-4)
    assert_close(found[1:, :6], goldens["speech_encoder_even.y"], 1e-4)


def test_cached_decoder_follows_reordered_sequences(model, goldens):
    x, memory, lens, y = (
        goldens[f"decoder_padded_encoder.{key}"]
        for key in ("x", "encoder_output", "encoder_seq_lens", "y")
    )
    state, order = State(), [1, 0, 1]
    prefix = model.forward("text_decoder", x[:, :4], memory, encoder_seq_lens=lens, state=state)
    state.reorder(order)
    rest = [
        model.forward("text_decoder", x[order, a:b], memory, state=state)
        for a, b in ((4, 5), (5, 13))
    ]
    assert_close(np.concatenate([prefix[order], *rest], axis=1), y[order], 1e-4)


def test_leading_axes_may_be_left_out(model, goldens):
    assert_close(
        model.forward("text_encoder", goldens["encoder.x"][0]), goldens["encoder.y"][0], 1e-4
    )
    assert_close(
        model.forward("final_proj", goldens["final_proj.x"][0, 0]),
        goldens["final_proj.y"][0, 0],
        1e-4,
    )


def test_every_listed_layer_runs_at_one_position(model):
    widths = {"speech_encoder_frontend": 160, "speech_encoder_frontend.feature_extractor": 80}
    for name, kind in model.layer_kinds.items():
        keys = ("input_dim", "in_channels", "normalized_shape")
        width = next(
            (w for k in keys if (w := model.layer_config.get(f"{name}.{k}"))), widths.get(name, 128)
        )
        x = np.ones((1, 2 if "extractor" in name else 1, width), np.float32)
        if "Embedding" in kind or name == "fbank":
            x = np.ones((1, 400), np.float32) if name == "fbank" else np.ones((1, 1), np.int64)
        assert np.isfinite(model.forward(name, *[x] * (2 if "Decoder" in kind else 1))).all(), name


def test_threads_share_a_model(model, goldens):
    x = goldens["conformer_layer.x"]
    expected = model.forward("speech_encoder", x)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: model.forward("speech_encoder", x), range(12)):
            np.testing.assert_array_equal(found, expected)


def test_config_comes_from_the_file(any_file):
    index = read_json(shared("reference/unity_tiny/ggml_index.json"))
    assert any_file.hparams == index["hparams"]
    assert any_file.layer_config == index["layer_config"]


X = np.ones((2, 3, 128), np.float32)


@pytest.mark.parametrize(
    ("name", "inputs", "options", "message"),
    [
        ("text_encoder.layers.7", [X], {}, "text_encoder.layers has: 0, 1"),
        ("speech_encoder.inner.layers.0.self_attn.sdpa", [X], {}, "part of its attention"),
        ("text_encoder", [X[..., :100]], {}, "last axis of 128, but it is 100"),
        ("text_encoder", [X[:, :0]], {}, "empty"),
        ("text_encoder", [X * np.nan], {}, "NaN"),
        ("text_encoder", [X[None]], {}, "axes"),
        ("text_encoder", [["a"]], {}, "numbers"),
        ("text_encoder", [X.astype(int)], {}, "floating-point"),
        ("text_encoder", [X, X], {}, "one input"),
        ("text_encoder", [X], {"seq_lens": [3, 4]}, "from 1 to 3, not 4"),
        ("text_encoder", [X], {"seq_lens": [3, 0]}, "from 1 to 3, not 0"),
        ("text_encoder", [X], {"seq_lens": [3]}, "2 lengths"),
        ("text_encoder", [X], {"output": "keys"}, "no output named"),
        ("text_encoder", [np.ones((1, 20000, 128))], {}, "shorter sequences"),
        ("text_decoder", [X], {}, "the encoder's output"),
        ("text_decoder", [X, X[:1]], {}, "same batch size"),
        ("text_decoder_frontend", [[[428]]], {}, "from 0 to 427, not 428"),
        ("text_decoder_frontend", [[[-1]]], {}, "not -1"),
        ("text_decoder_frontend", [[[2**32]]], {}, "32-bit"),
        ("text_decoder_frontend", [np.ones((1, 1025), int)], {}, "at most 1024"),
        ("speech_encoder", [np.ones((1, 4097, 128))], {}, "at most 4096"),
        ("speech_encoder", [np.ones((1, 1, 80))], {}, "at least 2 frames"),
        ("speech_encoder", [X], {"state": State()}, "takes? no state"),
        ("fbank", [np.ones(399)], {}, "at least 400 samples"),
    ],
)
def test_bad_input_is_refused(name, inputs, options, message, model):
    with pytest.raises(NativeError, match=message):
        model.forward(name, *inputs, **options)
    assert model.forward("text_encoder", X).shape == X.shape


def test_a_state_serves_one_layer_and_one_batch(model):
    state = State()
    model.forward("text_decoder", X, X, state=state)
    with pytest.raises(NativeError, match="another layer"):
        model.forward("text_decoder.layers.0", X, X, state=state)
    with pytest.raises(NativeError, match="has 2 sequences"):
        model.forward("text_decoder", X[:1], X[:1], state=state)
    with pytest.raises(NativeError, match="no sequence 2"):
        state.reorder([2])
