"""Translates the stored samples, and compares the hypotheses with fairseq2's."""

import pytest

from tests.support import GOLDENS


def translate(model, sample, **options):
    options = {"tgt_lang": sample["tgt_lang"]} | options
    if "wav" in sample:
        return model.translate_audio(GOLDENS / sample["wav"], **options)
    return model.translate(sample["text"], src_lang=sample["src_lang"], **options)


def assert_same(hypotheses, expected):
    """Hypotheses whose scores are within 2e-3 of each other may swap."""
    assert len(hypotheses) == len(expected)
    for found, in_place in zip(hypotheses, expected, strict=True):
        (match,) = (each for each in expected if each["tokens"] == found.tokens)
        assert match["score"] == pytest.approx(in_place["score"], abs=2e-3)
        assert found.score == pytest.approx(match["score"], abs=1e-3)
        assert found.step_scores == pytest.approx(match["step_scores"], abs=1e-3)
        assert found.text == match["text"]


def check_beams(model, samples):
    for sample in samples:
        for size, expected in sample["beam"].items():
            found = translate(model, sample, beam_size=int(size), n_best=int(size), raw=True)
            assert_same(found.hypotheses, expected)
