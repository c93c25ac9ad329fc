"""`compare` for a model that hears windows."""

import json
from pathlib import Path

import jiwer
import numpy as np
import pytest
import soundfile
import torch

import unity_ggml
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import cli
from unity_ggml.toolkit.comparison.figures import transcript_error_rate


@pytest.mark.parametrize(
    ("output", "reference"),
    [
        ("Well-known—isn’t it? «Yes.»", "well known isn't it yes"),
        ("1,000 STRASSEN", "1000 Straßen"),
        ("e\u0301te\u0301", "\u00e9t\u00e9"),
        ("我爱 猫。", "我爱猫"),
    ],
)
def test_what_cannot_be_heard_is_no_error(output, reference):
    assert transcript_error_rate([output], [reference])[0] == 0


def test_the_rate_is_jiwers_by_words_or_by_characters():
    def rate(outputs, references):
        return pytest.approx(transcript_error_rate(outputs, references)[0])

    spaced = (
        ["the cat sat on a mat today", "", "안녕 하세요"],
        ["the cat sat on the mat", "we sing", "안녕 친구"],
    )
    assert rate(*spaced) == jiwer.wer(spaced[1], spaced[0])
    unspaced = ["我爱猫", "ねこが好きだ", "สวัสดีค่ะ"], ["我爱小猫", "いぬが好き", "สวัสดีครับ"]
    assert rate(*unspaced) == jiwer.cer(unspaced[1], unspaced[0])
    assert rate(["我用 Linux", "a dog"], ["我爱Linux", "a cat"]) == 2 / 5


def test_a_bin_measures_as_the_same_weights_do_in_gguf(whisper_file):
    base = whisper_file(real_ids=True)
    files = [unity_ggml.quantize_model(base, "q4_0", name) for name in ("x.gguf", "x.bin")]
    clip = Path("clip.wav")
    soundfile.write(clip, samples_of(CLIPS[0], 1), 16000)
    gguf, bin = unity_ggml.compare_models(base, files, audio=clip, beam_size=1, threads=1).files
    # The positions are f16 in one and f32 in the other.
    assert bin.figures["kl"].value == pytest.approx(gguf.figures["kl"].value, rel=0.1)
    assert bin.figures["wer"].value > 0


def test_figures_are_those_of_transformers_and_jiwer(seeded_whisper, whisper_file):
    Path("clips").mkdir()
    samples = samples_of(CLIPS[0], 0.4)
    soundfile.write("clips/a.wav", samples, 16000, "FLOAT")
    soundfile.write("clips/b.wav", np.zeros(16000), 16000)
    references = ["three blue birds", "nobody heard this"]
    Path("references").write_text("\n".join(references))
    paths = whisper_file(), whisper_file(seed=1)
    options = "--audio=clips", "--references=references", "--from=en", "--beam-size=1", "--json"
    found = json.loads(cli("compare", *paths, *options).stdout)

    outputs = [
        unity_ggml.load(path).translate_audio(
            samples, src_lang="en", beam_size=1, model_defaults=False
        )
        for path in paths
    ]
    target = torch.tensor([outputs[0].tokens[:-1]])
    p, q = (
        each.model(each.features(samples), decoder_input_ids=target).logits[0, 3:].log_softmax(-1)
        for each in (seeded_whisper()[1], seeded_whisper(seed=1)[1])
    )
    kl = (p.exp() * (p - q)).sum(-1).mean().item()
    assert found["files"][0]["kl"] == pytest.approx(kl, rel=1e-3)
    # The base heard nothing in the second recording, whose words are then all errors.
    for result, output in zip([found["base"], *found["files"]], outputs, strict=True):
        assert result["wer"] == transcript_error_rate([output, ""], references)[0]
