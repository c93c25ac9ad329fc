"""The goldens at the CPU's own tolerances, for a device that is kept from rounding to f16."""

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers import speaking_models as speaking
from tests.helpers import t5_models
from tests.helpers.layer_goldens import CASES, check_case
from tests.helpers.mpt_models import logits_of, save_mpt
from tests.helpers.transformers_models import TEXT
from tests.helpers.translation_goldens import check_beams
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import SPEECH_SAMPLES, TEXT_SAMPLES, assert_close
from unity_ggml import State, convert_model


def test_layers(load, tiny_file, goldens):
    model = load(tiny_file())
    for case in CASES.values():
        check_case(model.forward, case, goldens)


@pytest.mark.parametrize("samples", [TEXT_SAMPLES, SPEECH_SAMPLES], ids=["text", "speech"])
def test_beams(samples, load, tiny_file):
    check_beams(load(tiny_file("f32", "gguf")), samples)


def test_a_cache_that_grows_and_is_reordered_agrees_with_one_pass(load, tiny_file):
    model, rng = load(tiny_file()), np.random.default_rng(0)
    x, source = rng.normal(size=(3, 75, 128)), rng.normal(size=(3, 9, 128))
    lens, order = np.array([9, 4, 7]), [2, 0, 2, 1]
    expected = model.forward("text_decoder", x[order], source[order], encoder_seq_lens=lens[order])

    state = State()
    model.forward("text_decoder", x[:, :3], source, encoder_seq_lens=lens, state=state)
    state.reorder(order)
    steps = [
        model.forward("text_decoder", x[order, t : t + 1], source, state=state)
        for t in range(3, 75)
    ]
    assert_close(np.concatenate(steps, axis=1), expected[:, 3:], 1e-4)


@pytest.mark.parametrize("class_name", [speaking.V1, speaking.V2])
def test_speech_matches_transformers(class_name, load):
    theirs = speaking.save_speaking_model(class_name, "source")
    model = load(convert_model("source", "x.gguf"))
    found = model.translate(TEXT, speak=True, **speaking.TEXT_OPTIONS)
    speaking.check_speech(found, speaking.speak(theirs, speaking.text_inputs(model, TEXT)))


def test_t5_matches_transformers(load):
    expected_model, tokenizer = t5_models.save_madlad("t5")
    found = load(convert_model("t5")).translate(t5_models.TEXTS, **t5_models.as_transformers(3, 40))
    assert [each.tokens for each in found] == [
        t5_models.generate(expected_model, tokenizer, text, 3, 40) for text in t5_models.TEXTS
    ]


def test_mpt_matches_transformers(load):
    expected_model, _ = save_mpt("mpt", {"clip_qkv": 2.0})
    model = load(convert_model("mpt", "mpt.gguf"))
    ids = torch.randint(330, (2, 70), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert_close(logits_of(model, ids.numpy()), expected_model(ids).logits.numpy(), 1e-4)

    # The second prompt's cache has to grow on the way.
    prompts = [ids[0, :5].tolist(), ids[1, :60].tolist()]
    for result in model.generate(prompts, temperature=0, max_tokens=12, ignore_eos=True):
        with torch.no_grad():
            logits = expected_model(torch.tensor([result.tokens[:-1]])).logits[0, -12:]
        best = logits.log_softmax(-1).max(-1)
        assert result.tokens[-12:] == best.indices.tolist()
        assert result.step_scores == pytest.approx(best.values.tolist(), abs=1e-3)


def test_whisper_gives_the_cpus_words_and_times(load, whisper_file, monkeypatch):
    samples = np.concatenate([samples_of(clip) for clip in CLIPS])

    def words(model):
        found = model.translate_audio(samples, beam_size=3, max_length=10)
        return [(w.text, w.start, w.end) for s in found.segments for w in s.hypotheses[0].words]

    on_device = words(load(whisper_file()))
    monkeypatch.delenv("UNITY_KERNELS", raising=False)
    assert len(on_device) >= len(CLIPS)
    assert on_device == words(unity_ggml.load(whisper_file()))
