"""MPT's files and values, against ggml's example and transformers."""

import json
import random
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.mpt_models import add_biases, edit_config, logits_of, save_mpt
from tests.support import assert_close, cli, read_json, refusal, shared
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import read_file


@pytest.fixture(scope="module")
def tiny():
    return shared("reference/mpt_tiny")


@pytest.mark.parametrize("type", ["f32", "f16", "q8_0"])
def test_legacy_files_equal_the_examples(type, tiny):
    expected = (tiny / f"ggml-model-{type}.bin").read_bytes()
    cli("convert", tiny / "hf", "--type", type, "-o", "direct.bin", "--verify")
    cli("quantize", type, tiny / "ggml-model-f32.bin", "-o", "quantized.bin")
    assert Path("direct.bin").read_bytes() == Path("quantized.bin").read_bytes() == expected


def test_q4_0_differs_only_where_the_examples_build_fused_a_multiply_and_an_add(tiny):
    path = unity_ggml.convert_model(tiny / "hf", "x.bin", type="q4_0").path
    ours, weights = read_file(path), read_file(tiny / "ggml-model-f32.bin").model.tensors
    data = np.fromfile(path, np.uint8)
    fused = data.copy()
    for name, tensor in weights.items():
        if len(tensor.shape) == 2:
            x = tensor.numpy().reshape(-1, 32)
            inverse = 1 / (np.take_along_axis(x, np.abs(x).argmax(1)[:, None], 1) / np.float32(-8))
            for file, product in (data.copy(), x * inverse), (fused, x.astype(float) * inverse):
                levels = np.minimum(15, (product + 8.5).astype(np.float32).astype(np.uint8))
                blocks = file[ours.parts[0].offsets[name] :][: 18 * len(x)].reshape(-1, 18)
                blocks[:, 2:] = levels[:, :16] | levels[:, 16:] << 4
                assert file is fused or np.array_equal(file, data)
    assert fused.tobytes() == (tiny / "ggml-model-q4_0.bin").read_bytes()
    assert (fused != data).sum() == 2


def test_logits_tokens_and_perplexity(tiny):
    goldens, expected = np.load(tiny / "ids_and_logits.npz"), read_json(tiny / "expected.json")
    text, legacy = (tiny / "text.txt").read_text(encoding="utf-8")[:-1], tiny / "ggml-model-f32.bin"
    cli("convert", tiny / "hf", "--verify")
    for path, ids in ("hf.gguf", "bpe_ids"), (legacy, "longest_match_ids"):
        model = unity_ggml.load(path)
        assert model.tokenize(text) == goldens[ids].tolist()
        assert model.detokenize(goldens[ids]) == text
        found = logits_of(model, goldens["bpe_ids"][:32])
        np.testing.assert_allclose(found, goldens["logits_first_32_bpe_ids"], rtol=0, atol=1e-4)
    greedy = cli(
        "generate", "hf.gguf", expected["greedy"]["prompt"], "--temperature=0", "-n24", "--json"
    )
    assert json.loads(greedy.stdout)["tokens"] == expected["greedy"]["ids"]

    def perplexity(*arguments):
        return json.loads(cli(*arguments, "--json").stdout)["perplexity"]

    Path("saved.txt").write_text(text, "utf-8-sig", newline="\r\n")
    assert perplexity("perplexity", "hf.gguf", "saved.txt") == pytest.approx(42.727, rel=1e-4)
    example = "generate", "-m", legacy, "-f", tiny / "text.txt", "--perplexity", "-c", 128, "-b", 7
    assert perplexity(*example) == pytest.approx(64.537, rel=1e-3)
    assert perplexity(*example, "--tokenizer", tiny / "hf") == pytest.approx(42.727, rel=1e-4)


def test_a_legacy_file_gets_its_merges_back(tiny):
    legacy, name = tiny / "ggml-model-f32.bin", "general.name"
    assert "no merges" in cli("convert", legacy).stderr
    assert "no merges" in refusal("release", legacy, "-o", "out")
    cli("convert", legacy, "--tokenizer", tiny / "hf/tokenizer.json", "-o", "a.gguf")
    cli("convert", tiny / "hf", "-o", "b.gguf")
    a, b = (read_file(Path(each)).model.vocabulary for each in ("a.gguf", "b.gguf"))
    assert (a.pieces, a.merges, a.token_types) == (b.pieces, b.merges, b.token_types)
    assert gguf.GGUFReader("b.gguf").fields[name].contents() == "hf"
    assert unity_ggml.convert_model("a.gguf", "back.bin").path.read_bytes() == legacy.read_bytes()


@pytest.mark.parametrize("clip", [None, 1.5])
@pytest.mark.parametrize("heads", [3, 6, 12])
def test_random_models_match_transformers(heads, clip):
    expected, _ = save_mpt("mpt", {"clip_qkv": clip}, n_heads=heads, tie_word_embeddings=heads != 3)
    model = unity_ggml.load(unity_ggml.convert_model("mpt", verify=True))
    ids = torch.randint(336, (2, 75))
    assert_close(logits_of(model, ids), expected(ids).logits.detach(), 1e-4)
    found = model.generate(
        [ids[0, :9].tolist()], temperature=0, max_tokens=40, batch_size=4, ignore_eos=True
    )
    assert (
        found[0].tokens
        == expected.generate(ids[:1, :9], max_new_tokens=40, do_sample=False)[0].tolist()
    )

    x, state = model.forward("text_decoder_frontend", ids), unity_ggml.State()
    model.forward("text_decoder", x[:, :33], state=state)
    state.reorder([1, 0])
    steps = model.forward("text_decoder", x[::-1, 33:], state=state)
    assert_close(steps[::-1], model.forward("text_decoder", x)[:, 33:], 1e-5)


def test_mosaicmls_spelling_runs_no_remote_code():
    save_mpt("mpt", {"clip_qkv": 2.0})
    expected = unity_ggml.convert_model("mpt", "expected.gguf").path.read_bytes()
    Path("mpt/modeling_mpt.py").write_text("open('ran', 'w')")
    attention = {
        "alibi": True,
        "alibi_bias_max": 8,
        "clip_qkv": 2,
        "attn_impl": "triton",
        "kv_n_heads": 1,
    }
    edit_config(
        "mpt",
        architectures=["MPTForCausalLM"],
        auto_map={"AutoModel": "modeling_mpt.MPT"},
        attn_config=attention,
        ffn_config={"ffn_type": "mptmlp"},
    )
    assert unity_ggml.convert_model("mpt").path.read_bytes() == expected
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"attn_config": {"alibi": False}},
        {"attn_config": {"qk_ln": True}},
        {"attn_config": {"prefix_lm": True}},
        {"attn_config": {"softmax_scale": 0.1}},
        {"attn_config": {"attn_type": "multiquery_attention"}},
        {"ffn_config": {"ffn_type": "mptglu"}},
        {"norm_type": "rmsnorm"},
        {"logit_scale": "inv_sqrt_d_model"},
    ],
)
def test_options_that_we_do_not_run_are_named(change):
    Path("mpt").mkdir()
    Path("mpt/config.json").write_text(json.dumps({"model_type": "mpt", **change}))
    ((key, value),) = change.items()
    assert f"{next(iter(value)) if isinstance(value, dict) else key} = " in refusal(
        "convert", "mpt"
    )


def test_biases_need_gguf_and_are_never_dropped():
    save_mpt("mpt", {"alibi_bias_max": 5})
    add_biases("mpt")
    cli("convert", "mpt", "--verify")
    assert "no_bias = False" in refusal("convert", "mpt", "-o", "x.bin")
    assert "ALiBi" in refusal("convert", "mpt", "-o", "x.ggml")
    assert "whole models" in refusal("convert", "mpt", "--layers", "text_decoder")
    edit_config("mpt", no_bias=True)
    assert "norm_f.bias" in refusal("convert", "mpt")


@pytest.mark.parametrize("suffix", ["gguf", "bin"])
def test_a_damaged_file_is_refused(suffix):
    save_mpt("mpt", d_model=32, n_heads=2)
    path, rng = unity_ggml.convert_model("mpt", f"x.{suffix}", type="q8_0").path, random.Random(0)
    data, offsets = path.read_bytes(), read_file(path).parts[0].offsets
    for cut in *rng.sample(range(4, len(data)), 200), len(data) - 64, *offsets.values():
        Path("cut").write_bytes(data[:cut])
        with pytest.raises(UnityError):
            read_file(Path("cut"))
        with pytest.raises(NativeError):
            unity_ggml.load("cut", 1)
    if suffix == "bin":
        return  # It has no checksums with which to notice a flipped bit.
    in_header = rng.sample(range(min(offsets.values())), 200)
    in_checksums = range(len(data) - 64, len(data), 5)
    for place in *in_header, *in_checksums:
        Path("flipped").write_bytes(
            data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :]
        )
        assert not unity_ggml.check_model("flipped", threads=1).ok


def test_the_other_commands(tiny):
    lines = (tiny / "text.txt").read_text(encoding="utf-8").splitlines()
    Path("seen").write_text("\n".join(lines[40:]), encoding="utf-8")
    Path("unseen").write_text("\n".join(lines[:40]), encoding="utf-8")
    cli("convert", tiny / "hf")
    assert "architecture  mpt" in cli("inspect", "hf.gguf").stdout
    cli("calibrate", "hf.gguf", "--input=seen")
    cli("quantize", "q4_0", "hf.gguf")
    cli("quantize", "q4_0", "hf.gguf", "--calibration=hf.calibration", "-o", "c.bin")
    cli("quantize", "auto", "hf.gguf", "--calibration=hf.calibration", "--max-size=220kB")
    cli("verify", "c.bin", "--source", tiny / "hf")
    files = "hf.gguf", "hf.q4_0.gguf", "c.bin", "hf.auto.gguf"
    report = json.loads(
        cli("compare", *files, "--input=unseen", "--json", "--html=page.html").stdout
    )
    plain, calibrated, auto = (each["kl"] for each in report["files"])
    assert 0 < auto < calibrated < plain
    cli("release", tiny / "hf", "--formats=gguf,bin", "--split-size=300kB", "-o", "out")
    assert cli("check", "out").stdout.count("layers run right") == 2
    assert "use `generate`" in refusal("translate", "hf.gguf", "Hello")
