"""Each variant of our kernels against ggml's own path, and the 4-bit scoring against the exact."""

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from benchmarks.random_models import write_tokenizer
from tests.support import TEXT_SAMPLES, TINY, assert_close
from tests.test_layers import CASES, check_case
from tests.test_translation_goldens import check_beams
from unity_ggml import NativeError
from unity_ggml.native_loader import encode_rows


@pytest.fixture(params=["avx512_vnni", "avx512", "avx2", "ggml"])
def variant(request, monkeypatch, tiny_file):
    path = tiny_file()
    monkeypatch.setenv("UNITY_KERNELS", request.param)
    try:
        assert unity_ggml.load(path).kernels == request.param
    except NativeError:
        pytest.skip(f"this CPU does not run {request.param}")
    return request.param


def test_goldens(variant, tiny_file, goldens):
    model = unity_ggml.load(tiny_file())
    for case in CASES.values():
        check_case(model.forward, case, goldens)
    check_beams(model, TEXT_SAMPLES[::3])


def test_q8_0_verifies(variant, tiny_file):
    assert unity_ggml.verify_model(tiny_file("q8_0"), TINY).ok


def test_products_of_any_width(variant, tiny_file, monkeypatch):
    model = unity_ggml.load(tiny_file("q8_0", "gguf"))
    monkeypatch.setenv("UNITY_KERNELS", "ggml")
    plain = unity_ggml.load(tiny_file("q8_0", "gguf"))
    x = np.random.default_rng(0).normal(size=(1, 3000, 128)).astype(np.float32)
    x[0, 0], x[0, 1] = 0, np.sign(x[0, 1])  # The second would overflow sums of 16 bits.
    for name in "final_proj", "text_encoder.layers.0.ffn.inner_proj":
        whole = model.forward(name, x)
        assert_close(whole, plain.forward(name, x), 1e-6)
        for width in range(1, 15) if variant != "ggml" else ():
            np.testing.assert_array_equal(model.forward(name, x[:, :width]), whole[:, :width])


def test_q8_0_has_ggmls_bytes(variant):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(200, 96)) * 10 ** rng.uniform(-8, 4, (200, 1))).astype(np.float32)
    rows[0], rows[1], rows[1, ::32] = 0, np.arange(-48, 48) + 0.5, 127  # Ties.
    expected = gguf.quants.quantize(rows, gguf.GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(encode_rows(rows, 8).data, expected)


def test_four_bit_scoring_finds_the_exact_tokens(variant, state_dict, save_checkpoint):
    torch.manual_seed(0)
    table = state_dict["final_proj.weight"]
    extra = table[torch.randint(4, 421, (9000,))] * 0.7 + torch.randn(9000, 128) * table.std() / 4
    larger = torch.cat([table[:421], extra, table[421:]])
    path = save_checkpoint(
        {k: larger if t.shape == (428, 128) else t for k, t in state_dict.items()}
    )
    write_tokenizer(path.with_name("tokenizer.model"), 9420)
    hparams = {"mt_model_config__vocab_info__size": 9428}
    model = unity_ggml.load(unity_ggml.convert_model(path, "x.gguf", type="q8_0", hparams=hparams))

    texts = [sample["text"] for sample in TEXT_SAMPLES if sample["reference"]]
    fast, exact = (model.translate(texts, tgt_lang="fra", exact=mode) for mode in (False, True))
    assert [each.tokens for each in fast] == [each.tokens for each in exact]
    errors = np.abs(
        np.concatenate(
            [np.subtract(a.step_scores, b.step_scores) for a, b in zip(fast, exact, strict=True)]
        )
    )
    # Only the normaliser's tail is approximate, and here it holds much of the probability.
    assert errors.max() < 0.1
    assert errors.any() == (variant != "ggml")


def test_an_unknown_variant_is_refused(tiny_file, monkeypatch):
    path = tiny_file()
    monkeypatch.setenv("UNITY_KERNELS", "fastest")
    with pytest.raises(NativeError, match=r"runs only these:.* ggml"):
        unity_ggml.load(path)
