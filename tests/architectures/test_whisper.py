"""Seeded Whisper models, against transformers."""

import pytest
import torch
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

import unity_ggml
from tests.helpers.whisper_models import CLIPS, encoded, logits_of, raw_tokens, samples_of
from tests.support import ODD_TEXTS, assert_close
from unity_ggml.native_loader.languages import find_language

SHAPES = {
    "usual": {},
    "large-v3": {"mel_bins": 128},
    "english": {"is_multilingual": False},
    "distilled": {"encoder_layers": 4, "decoder_attention_heads": 4, "decoder_ffn_dim": 96},
}


@pytest.fixture(params=SHAPES)
def pair(request, seeded_whisper, whisper_file):
    options = SHAPES[request.param]
    return seeded_whisper(**options)[1], unity_ggml.load(whisper_file(**options), threads=1)


@pytest.fixture
def usual(seeded_whisper, whisper_file):
    return seeded_whisper()[1], unity_ggml.load(whisper_file(), threads=1)


@pytest.mark.parametrize("seconds", [2, 1.234, 0.01])
def test_features(pair, seconds):
    expected, native = pair
    samples = samples_of(CLIPS[0], seconds + 0.3)[4800:]
    # transformers' own two implementations differ by 1e-5.
    assert_close(native.forward("fbank", samples[None]), expected.features(samples).mT, 1e-4)


@torch.no_grad()
def test_encoder_and_logits(pair):
    expected, native = pair
    features = expected.features(samples_of(CLIPS[1]))
    target = torch.tensor([expected.tokenizer.encode("Three blue birds sing.")])
    outputs = expected.model(features, decoder_input_ids=target)
    assert_close(encoded(native, features), outputs.encoder_last_hidden_state, 1e-4)
    assert_close(logits_of(native, features, target), outputs.logits, 1e-4)


@pytest.mark.parametrize("beams", [1, 4])
def test_transcribes_in_the_language_that_it_finds(pair, beams):
    expected, native = pair
    found = [raw_tokens(native, samples_of(clip), beam_size=beams) for clip in CLIPS]
    assert found == [expected.sequence(samples_of(clip), num_beams=beams) for clip in CLIPS]
    assert len(set(map(tuple, found))) > 1


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    "ours, theirs",
    [
        ({"src_lang": "fra"}, {"language": "fr"}),
        ({"tgt_lang": "eng"}, {"task": "translate"}),
        ({"src_lang": "deu", "tgt_lang": "eng"}, {"language": "de", "task": "translate"}),
    ],
)
def test_language_and_task(usual, ours, theirs, beams):
    expected, native = usual
    samples = samples_of(CLIPS[1])
    found = raw_tokens(native, samples, beam_size=beams, **ours)
    assert found == expected.sequence(samples, num_beams=beams, **theirs)


@pytest.mark.parametrize("beams", [1, 4])
def test_prompt(pair, beams):
    expected, native = pair
    samples, prompt = samples_of(CLIPS[2]), "Kühe, café"
    ids = expected.tokenizer.get_prompt_ids(prompt, return_tensors="pt")
    found = raw_tokens(native, samples, beam_size=beams, prompt=prompt)
    assert found == expected.sequence(samples, num_beams=beams, prompt_ids=ids)
    assert found != raw_tokens(native, samples, beam_size=beams)


@pytest.mark.parametrize("beams", [1, 4])
def test_a_model_that_ends_its_texts(seeded_whisper, whisper_file, beams):
    """Its favourite token is the end, so beams end at different lengths."""
    expected = seeded_whisper(ends_early=True)[1]
    native = unity_ggml.load(whisper_file(ends_early=True), threads=1)
    found = [raw_tokens(native, samples_of(clip), 30, beam_size=beams) for clip in CLIPS]
    assert found == [expected.sequence(samples_of(clip), 30, num_beams=beams) for clip in CLIPS]
    assert all(tokens[-1] == expected.tokenizer.eos_token_id for tokens in found)


def test_tokenizes_as_transformers_but_a_text_cannot_spell_a_control(usual):
    expected, native = usual
    for text in ODD_TEXTS:
        assert native.tokenize(text) == expected.tokenizer.encode(text, add_special_tokens=False)
    assert max(native.tokenize("<|translate|><|0.02|>")) < expected.tokenizer.eos_token_id


def test_each_language_is_found_by_its_code_and_its_names():
    three_letters = {"jav": "jw", "nor": "no", "nob": "no", "nno": "nn", "tgl": "tl", "fil": "tl"}
    three_letters |= {"zho": "zh", "cmn": "zh", "lat": "la", "bre": "br", "san": "sa", "msa": "ms"}
    names = {code: code for code in LANGUAGES} | TO_LANGUAGE_CODE | three_letters | {"jv": "jw"}
    assert {name: find_language(name, list(LANGUAGES)).code for name in names} == names
    for code in LANGUAGES:
        assert (
            find_language(find_language(code, list(LANGUAGES)).full_code, list(LANGUAGES)).code
            == code
        )
