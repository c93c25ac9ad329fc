"""What the commands for other kinds of model do with Whisper."""

from pathlib import Path

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import assert_close, cli, refusal


@pytest.mark.parametrize("layer", [0, 1, -1])
def test_each_window_has_transformers_frames_without_its_padding(
    layer, seeded_whisper, whisper_file
):
    _, whisper = seeded_whisper()
    samples = np.resize(samples_of(CLIPS[0]), 40_100)  # A window, and just over 25 frames.
    features = whisper.features([samples[:32_000], samples[32_000:]])
    with torch.no_grad():
        states = whisper.model.model.encoder(features, output_hidden_states=True).hidden_states
    expected = states[layer].flatten(0, 1)[:126].numpy()
    model = unity_ggml.load(whisper_file())
    # transformers' features come from a transform in f32, and differ by 1e-5.
    assert_close(model.embed_audio(samples, layer=layer, pooling="none"), expected, 1e-4)
    assert_close(model.embed_audio(samples, layer=layer), expected.mean(0), 1e-4)


def test_the_command_embeds_recordings(whisper_file):
    cli("embed", whisper_file("q8_0"), "--audio", CLIPS[0], "--audio", CLIPS[1], "-o", "x.npy")
    assert np.load("x.npy").shape == (2, 64)
    with pytest.raises(unity_ggml.NativeError, match="empty"):
        unity_ggml.load(whisper_file()).embed_audio(np.zeros(0))


def test_text_and_speaking_are_refused(whisper_file):
    path = whisper_file()
    Path("a.txt").write_text("Birds sing.\n")
    assert "cannot read text" in refusal("embed", path, "Birds sing.", "-o", "x.npy")
    assert "cannot read text" in refusal("score", path, "a.txt", "a.txt")
    assert "cannot read text" in refusal("generate", path, "Birds")
    assert "cannot speak" in refusal("translate", path, "--audio", CLIPS[0], "--speak", "x.wav")
