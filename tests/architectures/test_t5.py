"""T5 and its kin against transformers, on seeded random models."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.t5_models import (
    TASKS,
    TEXTS,
    as_transformers,
    generate,
    logits_of,
    save_madlad,
    save_t5,
)
from tests.support import (
    ODD_TEXTS,
    assert_close,
    cli,
    installed,
    json_lines,
    read_json,
    refusal,
    run,
)
from unity_ggml.formats import GGUF, Tensor, read_file
from unity_ggml.toolkit.calibration.examples import Runner

GATED = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
VARIANTS = {
    "t5": {},
    "t5 1.1": GATED,
    "tied and gated": {"feed_forward_proj": "gated-gelu"},
    "mt5": {"model_class": transformers.MT5ForConditionalGeneration},
    "other buckets": {"relative_attention_num_buckets": 14, "relative_attention_max_distance": 40},
    "silu": {"feed_forward_proj": "gated-silu"},
}


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    config = {key: value for key, value in (read_json(path) | changes).items() if value is not None}
    path.write_text(json.dumps(config))


def check_logits(expected_model, native, length=150, tolerance=1e-4):
    """The sequences are longer than the largest distance that has a bucket."""
    source, target = np.random.default_rng(0).integers(1200, size=(2, 1, length))
    with torch.no_grad():
        expected = expected_model(torch.tensor(source), decoder_input_ids=torch.tensor(target))
    assert_close(logits_of(native, source, target), expected.logits.numpy(), tolerance)


@pytest.mark.parametrize("variant", VARIANTS)
def test_matches_transformers(variant):
    expected_model, tokenizer = save_t5("t5", **VARIANTS[variant])
    result = cli("convert", "t5", "--verify")
    assert ("llama.cpp will not open" in result.stderr) == (variant in ("other buckets", "silu"))
    native = unity_ggml.load("t5.gguf")
    check_logits(expected_model, native)
    for beam_size in 1, 4:
        found = native.translate(TEXTS, **as_transformers(beam_size, 40))
        expected = [generate(expected_model, tokenizer, text, beam_size, 40) for text in TEXTS]
        assert [each.tokens for each in found] == expected
        assert len({token for tokens in expected for token in tokens}) > 4


def test_the_output_is_scaled_as_earlier_configs_say():
    """transformers 4 had no `scale_decoder_outputs`, nor the names of the activation's parts."""
    for options in {}, GATED:
        expected_model, _ = save_t5("t5", **options)
        older = dict.fromkeys(["scale_decoder_outputs", "dense_act_fn", "is_gated_act"])
        edit_config("t5", **older, tie_word_embeddings=options.get("tie_word_embeddings"))
        check_logits(expected_model, unity_ggml.load(unity_ggml.convert_model("t5")), 20)


@pytest.mark.parametrize("kernels", ["", "ggml", "device"])
@pytest.mark.parametrize("type", ["f16", "q8_0", "q4_1"])
def test_activations_beyond_f16(kernels, type, monkeypatch):
    """The same function, with the hidden values of each feed-forward network made larger."""
    monkeypatch.setenv("UNITY_KERNELS", kernels)
    model, _ = save_t5("t5", **GATED)
    usual = unity_ggml.load(unity_ggml.convert_model("t5", "usual.gguf", type=type))
    for name, tensor in model.named_parameters():
        if "wi_1" in name:
            tensor.data *= 2**15
    model.save_pretrained("t5")
    large = unity_ggml.load(unity_ggml.convert_model("t5", "large.gguf", type=type, verify=True))
    layer, products = "text_decoder.layers.1.ffn", {}
    x = np.random.default_rng(0).normal(size=(20, 64)).astype(np.float32)
    found = large.forward(layer, x, products=products)
    assert np.abs(products[f"{layer}.output_proj.weight"]).max() > 65504
    assert_close(found / 2**15, usual.forward(layer, x), 1e-3)


@pytest.mark.parametrize("save", [save_t5, save_madlad])
@pytest.mark.parametrize("removed", ["tokenizer.json", "spiece.model"])
def test_tokenizer(save, removed):
    save("model")
    Path("model", removed).unlink()
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    native = unity_ggml.load(unity_ggml.convert_model("model", verify=True))
    texts = [*TEXTS, "a <extra_id_3>b", "<2de> The house", "  two\n\nlines ", "ﬁne ２"]
    for text in texts + ODD_TEXTS if save is save_t5 else texts[:4] + texts[5:]:
        assert native.tokenize(text) == tokenizer.encode(text), text
        decoded = tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True)
        assert native.detokenize(native.tokenize(text)) == decoded
    assert native.tokenize("a </s> b").count(tokenizer.eos_token_id) == 1
    assert tokenizer.unk_token_id in native.tokenize("猫")


def test_prefixes():
    expected_model, tokenizer = save_t5("t5", **GATED)
    native = unity_ggml.load(unity_ggml.convert_model("t5"))
    assert native.languages == ["en", "de", "ru"]
    assert native.generation_config["beam_size"] == 3
    expected = generate(expected_model, tokenizer, f"translate English to German: {TEXTS[0]}", 3, 9)
    for name in "de", "deu", "German", "deu_Latn":
        found = native.translate(TEXTS[0], tgt_lang=name, max_length=9)
        assert (found.tokens, found.source_language, found.language) == (expected, "en", "de")
    assert "".join(word.text for word in found.hypotheses[0].words) == found.replace(" ", "")

    two_sentences = f"{TEXTS[0]} {TEXTS[0]}"
    found = native.translate(two_sentences, tgt_lang="de", max_length=9)
    assert [each.hypotheses[0].tokens for each in found.segments] == [expected] * 2
    (prompted,) = json_lines(cli("translate", "t5.gguf", two_sentences, "--max-length=9", "--json"))
    assert prompted["tokens"] == generate(expected_model, tokenizer, two_sentences, 3, 9)
    assert "as a prompt" in cli("translate", "t5.gguf", "Hi", "--max-length=2").stderr

    message = refusal("translate", "t5.gguf", "Haus", "--from=deu", "--to=eng")
    assert "does not translate de to en; it translates en to de, en to ru" in message
    assert "no language 'fra'" in refusal("translate", "t5.gguf", "House", "--to=fra")
    assert "needs --to" in cli("translate", "t5.gguf", "House", "--from=eng", status=2).stderr


def test_tasks_that_are_not_followed_are_reported():
    tasks = {"summarization": {"prefix": "summarize: "}, "translation_en_to_fr": {"prefix": "fr:"}}
    save_t5("t5", task_specific_params=TASKS | tasks)
    message = cli("convert", "t5").stderr
    assert "summarization, translation_en_to_de's num_beams, translation_en_to_fr" in message
    assert unity_ggml.load("t5.gguf").languages == ["en", "de", "ru"]


def test_madlad():
    expected_model, tokenizer = save_madlad("madlad")
    cli("convert", "madlad", "--verify")
    native = unity_ggml.load("madlad.gguf")
    assert native.languages == ["de", "en", "ru", "zh", "zh_Hant"]
    assert unity_ggml.inspect_model("madlad.gguf")["languages"] == native.languages
    for name, tag in ("deu", "<2de>"), ("zh-TW", "<2zh_Hant>"), ("cmn", "<2zh>"):
        for beam_size in 1, 4:
            options = as_transformers(beam_size, 20)
            expected = generate(expected_model, tokenizer, f"{tag} {TEXTS[0]}", beam_size, 20)
            assert native.translate(TEXTS[0], tgt_lang=name, **options).tokens == expected
            assert native.translate(f"{tag} {TEXTS[0]}", **options).tokens == expected
    found = native.translate("Yes. Yes.", src_lang="eng", tgt_lang="zh", max_length=3)
    assert found == 2 * found.segments[0].text
    assert found.warnings == ["the output was cut by the length limit"]


def test_every_command():
    save_t5("t5", d_model=256, d_kv=64, d_ff=256, num_layers=1, num_decoder_layers=2, **GATED)
    Path("text").write_text("\n".join(TEXTS))
    cli("convert", "t5")
    cli("calibrate", "t5.gguf", "--input=text", "-o", "statistics")
    assert "plainly" not in cli("quantize", "q4_k_m", "t5.gguf", "--calibration=statistics").stdout
    cli("quantize", "auto", "t5.gguf", "--calibration=statistics", "--max-size=2MB")
    cli("verify", "t5.q4_k_m.gguf", "--source=t5")
    arguments = "t5.gguf", "t5.gguf", "t5.auto.gguf", "--input=text", "--to=deu", "--json"
    same, rounded = json_lines(cli("compare", *arguments))[0]["files"]
    assert same["kl"] == 0 < rounded["kl"]
    cli("release", "t5", "-o", "out", "--types=q8_0", "--split-size=1MB")
    cli("check", "out")
    assert "--to de" in Path("out/README.md").read_text()
    assert "t5" in cli("inspect", "t5.gguf").stdout
    assert "no bucketed relative positions" in refusal("convert", "t5", "-o", "t5.ggml")

    console = run(installed("unity"), "-m", "t5.gguf", "--text", input="The house. deu\n").stdout
    assert unity_ggml.load("t5.gguf").translate("The house.", tgt_lang="deu") in console


def test_a_tied_output_keeps_five_bits():
    def output_type(**options):
        return unity_ggml.quantize_model("t5.gguf", "q4_0", **options).types["final_proj.weight"]

    save_t5("t5", d_model=256)
    cli("convert", "t5")
    assert "Fell back to q5_K, as this model's tied" in cli("quantize", "q4_0").stdout
    assert output_type(tensor_types="final_proj=q4_0") == "q4_0"
    save_t5("t5", d_model=256, **GATED)
    cli("convert", "t5")
    assert output_type() == "q4_0"


def test_calibration_and_comparison_read_the_prefix():
    _, tokenizer = save_t5("t5")
    runner = Runner(unity_ggml.convert_model("t5").path, 1)
    (example,) = runner.text_examples(runner.native.translate(TEXTS[0], tgt_lang="rus"))
    assert example.source.tolist() == tokenizer.encode(f"translate English to Russian: {TEXTS[0]}")


def test_an_encoder_alone():
    expected_model, tokenizer = save_t5("t5")
    cli("convert", "t5", "--parts=text_encoder", "--verify")
    native, ids = unity_ggml.load("t5.gguf"), [tokenizer.encode(TEXTS[1])]
    expected = expected_model.encoder(torch.tensor(ids)).last_hidden_state.detach()
    found = native.forward("text_encoder", native.forward("text_encoder_frontend", ids))
    assert_close(found, expected.numpy(), 1e-5)


def test_an_adapter():
    model, _ = save_t5("t5", **GATED)
    config = peft.LoraConfig(target_modules=["q", "wi_0", "wo"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained("adapter")
    native = unity_ggml.load(unity_ggml.convert_model("adapter", base="t5"))
    check_logits(adapted, native, 20)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dense_act_fn": "mish"}, "the activation 'mish'"),
        ({"num_layers": 1}, "the checkpoint has 3"),
        ({"d_kv": 16}, "misshapen"),
        ({"eos_token_id": 5}, "</s> at id 5"),
        ({"decoder_start_token_id": 9999}, "none of its tokens"),
        ({"relative_attention_max_distance": 8}, "do not fit"),
        ({"task_specific_params": ["translation"]}, "task_specific_params must have keys"),
    ],
)
def test_refusals(changes, message):
    save_t5("t5")
    edit_config("t5", **changes)
    Path("t5/generation_config.json").unlink()  # Its start token would override the config's.
    assert message in refusal("convert", "t5")


@pytest.mark.parametrize(
    "layer",
    [
        "text_encoder.layers.0.self_attn.position_bias",
        "text_decoder.layers.1.ffn_layer_norm",
        "text_decoder.layers.0.ffn.gate_proj",
    ],
)
def test_verify_names_a_wrong_layer(layer):
    save_t5("t5", **GATED)
    model = read_file(unity_ggml.convert_model("t5").path).model
    wrong = Tensor.from_array(np.flip(model.tensor(f"{layer}.weight").numpy(), 0).copy())
    GGUF.write(replace(model, tensors={**model.tensors, f"{layer}.weight": wrong}), Path("x.gguf"))
    assert unity_ggml.verify_model("x.gguf", "t5").first_failure.name == layer
