"""Our MPT files in llama.cpp, and its files in our runtime."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.mpt_models import add_biases, logits_of, save_mpt
from tests.support import ODD_TEXTS, assert_close, cli, read_json, shared

pytestmark = pytest.mark.llama_cpp


def open_llama(path):
    import llama_cpp

    exact = {"type_k": 0, "type_v": 0, "flash_attn": False}  # Keys and values in f32.
    return llama_cpp.Llama(
        str(path), n_ctx=128, logits_all=True, verbose=False, n_threads=1, **exact
    )


def greedy(llama, tokens, count):
    llama.eval(tokens := list(tokens))
    for _ in range(count):
        tokens.append(int(llama.scores[len(tokens) - 1].argmax()))
        llama.eval(tokens[-1:])
    return tokens


def test_it_loads_our_files():
    tiny = shared("reference/mpt_tiny")
    expected = read_json(tiny / "expected.json")["greedy"]
    unity_ggml.release_model(tiny / "hf", "out", types="f32", split_size="500kB")
    for path in unity_ggml.convert_model(tiny / "hf").path, next(Path("out").glob("*-00001-of*")):
        prompt = (llama := open_llama(path)).tokenize(expected["prompt"].encode())
        assert greedy(llama, prompt, len(expected["ids"]) - len(prompt)) == expected["ids"]


def test_what_transformers_ignores():
    save_mpt("mpt", {"alibi_bias_max": 5, "clip_qkv": 2.0}, n_heads=12)
    add_biases("mpt", expansion_ratio=3)
    path = unity_ggml.convert_model("mpt").path
    llama, model = open_llama(path), unity_ggml.load(path)
    llama.eval(ids := np.random.default_rng(0).integers(330, size=70).tolist())
    # llama.cpp approximates GELU with tanh, through a table in f16.
    assert_close(logits_of(model, ids), llama.scores[:70], 3e-3)
    assert all(
        model.tokenize(text) == llama.tokenize(text.encode()) for text in [*ODD_TEXTS, "a   b    c"]
    )


@pytest.mark.parametrize(("file_type", "type"), [(7, "q8_0"), (15, "q4_K")])
def test_we_load_what_it_quantized(file_type, type):
    import llama_cpp

    save_mpt("mpt", d_model=256, n_heads=4)
    unity_ggml.release_model("mpt", "out", types="f16")
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = file_type
    assert (
        llama_cpp.llama_model_quantize(b"out/mpt.f16.gguf", b"x.gguf", ctypes.byref(options)) == 0
    )
    assert type in unity_ggml.inspect_model("x.gguf")["types"]
    assert "no checksums" in cli("check", "x.gguf").stdout
    cli("verify", "x.gguf", "--source", "mpt")
    found = unity_ggml.load("x.gguf").generate("Three blue", temperature=0, max_tokens=4)
    assert found.tokens == greedy(open_llama("x.gguf"), found.tokens[:-4], 4)
