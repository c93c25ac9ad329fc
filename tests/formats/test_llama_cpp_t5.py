"""llama.cpp's T5 files in our runtime, and ours in llama.cpp."""

from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.t5_models import TEXTS, as_transformers, save_madlad, save_t5
from tests.support import GOLDENS, cli, read_json
from unity_ggml.formats import GGUF, gguf_layout, read_file

THEIRS = GOLDENS / "llama_cpp_t5"
F32 = 0


@pytest.mark.parametrize("name", ["t5", "madlad"])
def test_we_run_what_its_converter_wrote(name):
    expected = read_json(THEIRS / "expected.json")[name]
    cli("convert", THEIRS / f"{name}.gguf", "-o", "repacked.gguf", "--verify")
    for path in THEIRS / f"{name}.gguf", "repacked.gguf":
        model = unity_ggml.load(path)
        assert {text: model.tokenize(text) for text in expected["ids"]} == expected["ids"]
        found = model.translate(next(iter(expected["ids"])), **as_transformers(1, 12))
        assert (found.tokens, found) == (expected["tokens"], expected["text"])
        assert found.step_scores[1:] == pytest.approx(expected["step_scores"], abs=1e-4)
        others = [each for each in found.warnings if "cut by the length limit" not in each]
        has_hole = "\ufffd" in expected["text"]  # Random weights write bytes that spell nothing.
        assert others == ["the output lacks characters that the model cannot spell"] * has_hole
        assert ("de" in model.languages) == (name == "madlad")


def test_its_file_can_be_trimmed():
    cli("quantize", "f16", THEIRS / "madlad.gguf", "--languages=eng,deu", "-o", "x.gguf")
    cli("verify", "x.gguf", "--source", THEIRS / "madlad.gguf")
    model = unity_ggml.load("x.gguf")
    assert model.languages == ["de", "en"]
    assert model.detokenize(model.tokenize(TEXTS[2])) == TEXTS[2]  # In bytes.


@pytest.mark.parametrize("save", [save_t5, save_madlad])
def test_both_readers_declare_the_same(save):
    save("model")
    path = unity_ggml.convert_model("model").path
    stored, native = read_file(path).model, unity_ggml.load(path)
    assert native.hparams == pytest.approx(stored.hparams)
    assert native.layer_config == pytest.approx(
        {key: stored.root.flat_config()[key] for key in native.layer_config}
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("t5.block_count", np.uint32(2**31), "damaged"),
        ("t5.decoder_block_count", np.uint32(1), "dec.blk.1."),
        ("t5.attention.key_length", np.uint32(0), "damaged"),
        ("t5.attention.relative_buckets_count", np.uint32(2), "buckets"),
        ("t5.decoder_start_token_id", np.uint32(460), "damaged"),
        ("tokenizer.ggml.model", "llama", "'llama' is not supported"),
        ("tokenizer.ggml.token_type", [1], "damaged"),
    ],
)
def test_false_claims(key, value, message, monkeypatch):
    model, values = read_file(THEIRS / "t5.gguf").model, gguf_layout._values
    monkeypatch.setattr(gguf_layout, "_values", lambda each: values(each) | {key: value})
    GGUF.write(model, Path("false.gguf"))
    assert_both_readers_refuse("false.gguf", message)


@pytest.mark.llama_cpp
@pytest.mark.parametrize("save", [save_t5, save_madlad])
@pytest.mark.parametrize("languages", ["", "eng,deu"])
def test_it_runs_our_files(save, languages):
    from benchmarks.llama_cpp_t5 import LlamaT5

    save("model")
    unity_ggml.release_model("model", "out", types="f32", split_size="1MB", languages=languages)
    path = next(Path("out").glob("*-00001-of*"))
    ours, theirs = unity_ggml.load(path), LlamaT5(path, 1, F32)
    for text in TEXTS[0], TEXTS[1], f"<2de> {TEXTS[3]}":
        assert theirs.tokenize(text) == ours.tokenize(text)
        found = ours.translate(text, **as_transformers(1, 12))
        assert theirs.greedy(ours.tokenize(text), 12) == found.tokens


@pytest.mark.llama_cpp
def test_we_run_what_it_quantized():
    from benchmarks.llama_cpp_t5 import quantize

    save_t5("t5", d_model=256, d_kv=64, d_ff=256)
    quantize(unity_ggml.convert_model("t5", type="f16").path, Path("x.gguf"), "q4_k_m")
    assert "q4_K" in unity_ggml.inspect_model("x.gguf")["types"]
    cli("verify", "x.gguf", "--source", "t5")
    assert unity_ggml.load("x.gguf").translate("A house.", tgt_lang="deu").language == "de"
