"""The functions for corpus work, as a C program sees them."""

from pathlib import Path

import numpy as np

from tests.helpers.c_programs import build
from tests.support import assert_close, run

SOURCES = ["Three blue birds sing.", "Red."]
TARGETS = ["Trois oiseaux bleus chantent.", "Vert."]


def numbers(line):
    return np.array(line.split(), float)


def test_a_c_program_gets_what_python_does(model, tiny_file):
    program = build(Path(__file__).with_name("corpus_program.c"))
    lines = run(program, tiny_file("f32", "gguf")).stdout.splitlines()
    french, german, glossed, vector, frames, error, scores = lines

    assert (french, german) == (TARGETS[0], "Drei blaue Vögel singen.")
    expected = [each.log_prob for each in model.score(SOURCES, TARGETS, tgt_lang="fra")]
    assert_close(numbers(scores), expected, 1e-5)
    assert "moineaux" in glossed
    assert "trois" not in glossed.lower()
    assert_close(numbers(vector), model.embed(SOURCES[1]), 1e-5)
    samples = np.arange(8000) ** 2 % 251 / 256
    assert_close(numbers(frames), model.embed_audio(samples, layer=1, pooling="none").ravel(), 1e-5)
    assert error == "glossary: the term 'birds' has no translation"
