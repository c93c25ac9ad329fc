"""Our files in whisper.cpp, and its quantizer's files in our runtime."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import ALL_QUANTIZED, ODD_TEXTS, TEXT_SAMPLES, assert_close, run, shared
from unity_ggml.formats import read_file
from unity_ggml.formats.protocol import Protocol

pytestmark = pytest.mark.whisper_cpp

WIDE = {"real_ids": True, "width": 256}


@pytest.fixture(scope="module")
def whisper_cpp():
    from tests.helpers import whisper_cpp

    return whisper_cpp


def logits_in(reference, samples, tokens):
    with torch.no_grad():
        found = reference.model(
            reference.features(samples), decoder_input_ids=torch.tensor([tokens])
        )
    return found.logits[0].numpy()


@pytest.mark.parametrize("options", [{}, {"is_multilingual": False}, {"mel_bins": 128}])
def test_it_computes_what_transformers_does(options, seeded_whisper, whisper_cpp):
    folder, reference = seeded_whisper(real_ids=True, **options)
    # It pads sound with zeros and transformers mirrors it, so the window must end in silence.
    samples, tokens = samples_of(CLIPS[0], 1.5), [50258, 50259, 50359, 50363, 300, 7]
    with whisper_cpp.WhisperCpp(unity_ggml.convert_model(folder, "x.bin").path) as stock:
        # It rounds each product's inputs to f16, and its GELU is a table of the tanh form.
        assert_close(stock.logits(samples, tokens), logits_in(reference, samples, tokens), 0.02)


@pytest.mark.parametrize("type", ["bf16", *ALL_QUANTIZED])
def test_it_loads_every_type(type, whisper_file, whisper_cpp):
    path = unity_ggml.quantize_model(whisper_file(**WIDE), type, "x.bin").path
    decoded = unity_ggml.quantize_model(path, "f16", "decoded.bin", force=True).path
    samples, tokens = samples_of(CLIPS[0]), [50258, 50259, 50359, 50363, 300, 7]
    with whisper_cpp.WhisperCpp(path) as found, whisper_cpp.WhisperCpp(decoded) as expected:
        # The weights are the same, but a quantized product also rounds its inputs to 8 bits.
        assert_close(found.logits(samples, tokens), expected.logits(samples, tokens), 0.1)


def test_it_loads_f32(whisper_file, whisper_cpp):
    """Version 1.8 can go no further: its convolution asserts that the weights are f16."""
    path = unity_ggml.convert_model(whisper_file(real_ids=True), "x.bin", type="f32").path
    with whisper_cpp.WhisperCpp(path) as stock:
        assert stock.num_tokens == 51865


@pytest.mark.parametrize("type", [each for each in ALL_QUANTIZED if "iq" not in each])
def test_we_read_what_its_quantizer_wrote(type, whisper_file, whisper_cpp):
    half = unity_ggml.convert_model(whisper_file(**WIDE), "f16.bin").path
    theirs = whisper_cpp.quantize(half, "theirs.bin", type)
    ours = unity_ggml.quantize_model(half, type, "ours.bin").path
    assert theirs.stat().st_size == ours.stat().st_size
    assert unity_ggml.verify_model(theirs, half).ok


@pytest.mark.parametrize(("name", "type"), [("tiny", "f16"), ("tiny", "q5_1"), ("base", "q5_k")])
def test_both_programs_transcribe_real_speech(name, type, whisper_cpp):
    path = unity_ggml.convert_model(f"openai/whisper-{name}", "x.bin", type=type).path
    samples = samples_of(shared("real/speech/LJ002-0039.ogg"), 30)
    with whisper_cpp.WhisperCpp(path) as stock:
        theirs = stock.transcribe(samples)
    ours = unity_ggml.load(path, threads=1).translate_audio(samples, src_lang="en").text
    for text in theirs, ours:
        assert re.search("each contain (four|4) small rooms", text)


def test_the_cards_command_transcribes(whisper_cpp, monkeypatch):
    unity_ggml.release_model("openai/whisper-tiny", "out", types="q8_0", formats="bin")
    monkeypatch.chdir("out")
    shutil.copy(CLIPS[0], "speech.wav")
    (line,) = re.findall("^    (whisper-cli .*)", Path("README.md").read_text(), re.MULTILINE)
    program, *arguments = shlex.split(line)
    ours = unity_ggml.load(arguments[1], threads=1).translate_audio("speech.wav").text
    assert ours in run(whisper_cpp.PROGRAMS / program, *arguments, "--threads", 1).stdout


def test_the_real_tokenizer_comes_back_from_its_ranks():
    gguf = unity_ggml.convert_model("openai/whisper-tiny", "x.gguf", type="f16").path
    source, found = (
        read_file(each).model for each in (gguf, unity_ggml.convert_model(gguf, "x.bin").path)
    )
    assert found.vocabulary.pieces == source.vocabulary.pieces
    assert found.vocabulary.blobs == source.vocabulary.blobs
    loaded = unity_ggml.load("x.bin", threads=1)
    assert Protocol.from_keys(loaded.protocol, 51865, 51865) == found.protocol == source.protocol
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai/whisper-tiny")
    for text in *ODD_TEXTS, *(sample["text"] for sample in TEXT_SAMPLES):
        assert loaded.tokenize(text) == tokenizer.encode(text, add_special_tokens=False)
