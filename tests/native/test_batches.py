"""A sentence's result does not depend on what shares its batch, or on when it joins."""

import os
import random
import threading

import pytest

import unity_ggml
from tests.helpers import t5_models
from tests.helpers.sentences import unlike_sentences
from tests.support import TEXT_SAMPLES
from unity_ggml import NativeError
from unity_ggml.native_loader.library import library

WORDS = " ".join(sample["text"] for sample in TEXT_SAMPLES if sample["reference"]).split()
GENERATOR = random.Random(0)
TEXTS = [" ".join(GENERATOR.choices(WORDS, k=GENERATOR.randrange(1, 25))) for _ in range(40)]
# Refilled one sentence at a time, refilled in two lanes, and all at once.
BATCH_SIZES = 3, 16, 64
# The source's length decides the limit, so searches end at many different steps.
OPTIONS = {"raw": True, "beam_size": 4, "n_best": 2, "soft_max_a": 0.5, "soft_max_b": 2}


def results(model, **options):
    found = model.translate(TEXTS, **OPTIONS, **options)
    return [each for translation in found for each in translation.hypotheses]


@pytest.mark.skipif(os.environ.get("UNITY_KERNELS") == "ggml", reason="needs our kernels")
@pytest.mark.parametrize("type", ["q8_0", "q4_0"])
def test_quantized_results_have_the_same_bits(type, tiny_file):
    model = unity_ggml.load(tiny_file(type, "gguf"), threads=2)
    alone = results(model, tgt_lang="fra", batch_size=1)
    for batch_size in BATCH_SIZES:
        assert results(model, tgt_lang="fra", batch_size=batch_size) == alone


@pytest.mark.parametrize("kernels", [None, "ggml", "device"])
@pytest.mark.parametrize("positions", ["absolute", "relative"])
def test_sentences_at_different_steps_share_a_batch(positions, kernels, tiny_file, monkeypatch):
    if positions == "relative":
        t5_models.save_madlad("t5")
        path, options = unity_ggml.convert_model("t5").path, {}
    else:
        path, options = tiny_file(), {"tgt_lang": "fra"}
    alone = results(unity_ggml.load(path), batch_size=1, **options)
    if kernels:
        monkeypatch.setenv("UNITY_KERNELS", kernels)
    model = unity_ggml.load(path, threads=2)
    for batch_size in BATCH_SIZES[:2]:
        for found, expected in zip(
            results(model, batch_size=batch_size, **options), alone, strict=True
        ):
            assert found.tokens == expected.tokens
            assert found.step_scores == pytest.approx(expected.step_scores, abs=1e-3)


def test_cancelling_stops_every_lane_and_only_one_call(tiny_file):
    model = unity_ggml.load(tiny_file(), threads=2)
    with model._context() as context:
        pass
    timer = threading.Timer(0.1, library().unity_context_cancel, [context])
    timer.start()
    with pytest.raises(NativeError, match="cancelled"):
        model.translate(unlike_sentences(4000), tgt_lang="fra", raw=True, min_length=900)
    model._idle_contexts.append(context)
    assert len(results(model, tgt_lang="fra")) == 2 * len(TEXTS)
