"""A tuned file is an ordinary one, which llama.cpp runs."""

import numpy as np
import pytest

import unity_ggml
from tests.helpers.t5_models import TEXTS, logits_of, save_t5
from unity_ggml.formats import read_file

pytestmark = [pytest.mark.llama_cpp, pytest.mark.usefixtures("passes")]

WIDTH = 256


@pytest.mark.parametrize("type", ["q4_0", "q2_k", "iq2_s"])
def test_it_computes_what_we_do_from_a_tuned_t5(type):
    from benchmarks.llama_cpp_t5 import LlamaT5

    save_t5("t5", d_model=WIDTH, d_kv=64, d_ff=WIDTH, num_layers=1, num_decoder_layers=1)
    path = unity_ggml.convert_model("t5").path
    plain = unity_ggml.load(unity_ggml.quantize_model(path, type, "plain.gguf").path)
    path = unity_ggml.quantize_model(path, type, "tuned.gguf", tune=0.4, threads=1).path
    assert read_file(path).model.is_tuned
    ours, theirs = unity_ggml.load(path), LlamaT5(path, 1)

    for source in map(ours.tokenize, TEXTS):
        target = theirs.greedy(source, 8, ignore_eos=True)[:-1]
        found = theirs.last_logits() / WIDTH**0.5  # llama.cpp leaves out T5's factor.
        expected, untuned = (logits_of(each, source, target)[-1] for each in (ours, plain))
        # The two programs round activations differently, but that is small beside tuning's change.
        assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(untuned - expected)
    theirs.close()
