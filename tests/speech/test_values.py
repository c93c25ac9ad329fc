"""Units and sound against transformers', on small seeded models."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import transformers

import unity_ggml
from tests.helpers.speaking_models import (
    NUM_UNITS,
    TEXT_OPTIONS,
    V1,
    V2,
    VOCODER_LANGUAGES,
    check_speech,
    forcing,
    save_speaking_model,
    speak,
    speaking_model,
    text_inputs,
    vocode,
)
from tests.helpers.transformers_models import CLIPS, TEXT, save
from tests.support import TINY
from unity_ggml.formats import GGUF, read_file
from unity_ggml.formats.trimming import Kept, keep_tokens
from unity_ggml.toolkit.trimming.pieces import SentencePieces

# A pause after a comma, a digit, a character that only v2 lacks, and one that the text model lacks.
SPOKEN_TEXT = "Two red cats, 3 dogs. Seven 🐈 birds!"


def say(model, text, **options):
    """Makes `text` the translation, with the EOS that a random model would not choose."""
    forced = {"prefix": text, "max_length": 1, "force_eos": True}
    return model.translate(TEXT, speak=True, **TEXT_OPTIONS | forced | options)


@pytest.mark.parametrize("speaker", [None, 4])
def test_from_text(either, speaker):
    found = either.ours.translate(TEXT, speak=True, speaker=speaker, **TEXT_OPTIONS)
    check_speech(found, speak(either.theirs, text_inputs(either.ours, TEXT), speaker or 0))


def test_a_text_that_ends(either):
    found = say(either.ours, SPOKEN_TEXT)
    assert found.tokens[-1] == 3
    assert 1 in found.tokens
    inputs = text_inputs(either.ours, TEXT)
    check_speech(found, speak(either.theirs, inputs, **forcing(found.tokens)))


# The second length ends with a padded frame.
@pytest.mark.parametrize("length", [20000, 400 + 160 * 102])
def test_from_speech(either, length):
    samples = soundfile.read(CLIPS[0], dtype="float32")[0][:length]
    extractor = transformers.SeamlessM4TFeatureExtractor()
    inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
    found = either.ours.translate_audio(samples, speak=True, **TEXT_OPTIONS)
    check_speech(found, speak(either.theirs, inputs))


def test_a_beam_of_units(v1):
    found = v1.ours.translate(TEXT, speak=True, unit_beam_size=4, **TEXT_OPTIONS)
    check_speech(found, speak(v1.theirs, text_inputs(v1.ours, TEXT), speech_num_beams=4))
    assert found.units != v1.ours.translate(TEXT, speak=True, **TEXT_OPTIONS).units
    assert "the speech was cut by the length limit" in found.warnings


@pytest.mark.parametrize("beam_size", [1, 3])
def test_units_that_end(beam_size):
    model = speaking_model(V1)
    model.t2u_model.lm_head.weight.data[2] = 1.05 * model.t2u_model.lm_head.weight.data[4 + 23]
    save(model, "source")
    ours = unity_ggml.load(unity_ggml.convert_model("source", "x.gguf"))
    options = {"unit_beam_size": beam_size, "unit_min_length": 13, "unit_max_length": 90}
    found = ours.translate(TEXT, speak=True, **options, **TEXT_OPTIONS)
    theirs = {"num_beams": beam_size, "min_new_tokens": 12, "max_new_tokens": 90}
    theirs = {f"speech_{key}": value for key, value in theirs.items()}
    check_speech(found, speak(model, text_inputs(ours, TEXT), **theirs))
    assert len(found.units) < 90
    assert "the speech was cut by the length limit" not in found.warnings


@pytest.mark.parametrize("class_name", [V1, V2])
def test_settings_that_the_published_models_do_not_change(class_name):
    options = {"activation_function": "gelu", "scale_embedding": False, "leaky_relu_slope": 0.3}
    options |= {"t2u_encoder_layers": 2, "upsample_rates": [3, 4], "upsample_kernel_sizes": [6, 4]}
    options |= {"resblock_kernel_sizes": [1, 5, 13], "upsample_initial_channel": 22}
    if class_name == V2:
        options |= {"t2u_variance_predictor_kernel_size": 4, "variance_predictor_kernel_size": 5}
    model = speaking_model(class_name, **options)
    save(model, "source")
    ours = unity_ggml.load(unity_ggml.convert_model("source", "x.gguf", verify=True))
    found = say(ours, SPOKEN_TEXT)
    check_speech(found, speak(model, text_inputs(ours, TEXT), **forcing(found.tokens)))


def test_v2_spells_as_the_generation_config_does(v2):
    tokens = say(v2.ours, SPOKEN_TEXT).tokens
    model = speaking_model(V2)
    model.generation_config.id_to_text[str(tokens[3])] = "▁other=1"
    del model.generation_config.id_to_text[str(tokens[4])]
    save(model, "source")
    found = say(unity_ggml.load(unity_ggml.convert_model("source", "x.gguf")), SPOKEN_TEXT)
    check_speech(found, speak(model, text_inputs(v2.ours, TEXT), **forcing(tokens)))
    assert found.units != say(v2.ours, SPOKEN_TEXT).units

    whole = read_file(Path("x.gguf")).model
    source = v2.ours.tokenize(TEXT)
    needed = {*range(4), *tokens, *source, *whole.protocol.language_tokens.values()}
    pieces = SentencePieces(whole.vocabulary)
    kept = sorted({part for token in needed for part in pieces.with_parts(token)})
    GGUF.write(keep_tokens(whole, Kept(kept, kept), "{}", ""), Path("trimmed.gguf"))
    assert say(unity_ggml.load("trimmed.gguf"), SPOKEN_TEXT).units == found.units


# The longest is cut into chunks, both for its durations and for its sound.
@pytest.mark.parametrize("length", [1, 2, 33, 900])
def test_the_vocoder_alone(v1, length):
    units = np.random.default_rng(length).integers(NUM_UNITS, size=length).tolist()
    expected = vocode(v1.theirs.vocoder, units, VOCODER_LANGUAGES["eng"], 5)
    np.testing.assert_allclose(v1.ours.vocode(units, "English", 5), expected, rtol=0, atol=2e-5)


def test_chunks_of_a_vocoder_that_gives_extra_samples():
    options = {"upsample_rates": [2, 3], "upsample_kernel_sizes": [9, 4]}
    model = save_speaking_model(V1, "source", **options)
    ours = unity_ggml.load(unity_ggml.convert_model("source", "x.gguf", parts="vocoder"))
    units = np.random.default_rng(0).integers(NUM_UNITS, size=700).tolist()
    expected = vocode(model.vocoder, units, VOCODER_LANGUAGES["fra"], 0)
    np.testing.assert_allclose(ours.vocode(units, "fra"), expected, rtol=0, atol=2e-5)


def test_the_units_give_the_sound_on_any_number_of_threads(either):
    found = either.ours.translate(TEXT, speak=True, **TEXT_OPTIONS)
    alone = unity_ggml.load(either.path, threads=1)
    np.testing.assert_array_equal(alone.vocode(found.units, lang="fra"), found.audio)


@pytest.mark.real_weights
def test_a_trained_generator_against_onnxruntime(tmp_path):
    from benchmarks import piper

    card, utterances = piper.write_vocoder(tmp_path)
    exact = unity_ggml.convert_model(TINY, "exact.gguf", parts="vocoder", vocoder=card)
    for type, tolerance in ("f32", 1e-4), ("q4_k_m", 2e-3):
        # The table of units holds the voice's frames, which are inputs and not weights.
        summary = unity_ggml.quantize_model(exact, type, tensor_types="unit_embedding=f32")
        assert unity_ggml.verify_model(summary, TINY, vocoder=card).ok
        model = unity_ggml.load(summary)
        for units, expected in utterances:
            np.testing.assert_allclose(model.vocode(units, "eng"), expected, atol=tolerance)
