"""LoRA adapters, against PEFT."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.transformers_models import (
    CLIPS,
    check_speech,
    check_text,
    new_tokenizer,
    random_model,
    save,
)
from tests.support import cli, installed, read_json, refusal, run

NLLB = "M2M100ForConditionalGeneration"
SEAMLESS = "SeamlessM4TForTextToText"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def trained(class_name, prepare=lambda model: None, is_tied=True, **options):
    save(random_model(class_name, tie_word_embeddings=is_tied), "base")
    base = getattr(transformers, class_name).from_pretrained("base")
    prepare(base)
    config = peft.LoraConfig(
        **{"r": 4, "lora_alpha": 6, "target_modules": ["q_proj", "fc1"]} | options
    )
    model = peft.get_peft_model(base, config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained("adapter")
    return model.eval()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"fc1": 2}, "alpha_pattern": {r"layers\.1\.fc1": 20}},
        {"use_dora": True, "bias": "all"},
        {"modules_to_save": ["lm_head", "final_layer_norm"]},
        {"trainable_token_indices": [422, 7]},
    ],
)
def test_matches_pefts_merged_model(options):
    expected = trained(NLLB, **options).merge_and_unload()
    cli("convert", "adapter", "--verify")
    check_text(expected, "adapter.ggml")


@pytest.mark.parametrize("module", ["lm_head", "embed_tokens"])
def test_an_update_of_a_tied_table_changes_only_its_module(module):
    check_text(trained(NLLB, target_modules=[module]), unity_ggml.convert_model("adapter"))


@pytest.mark.parametrize(
    ("class_name", "is_tied", "indices"),
    [
        (SEAMLESS, True, [421, 422]),
        (SEAMLESS, True, {"text_encoder.embed_tokens": [421, 422]}),
        (SEAMLESS, True, {"text_decoder.embed_tokens": [421, 422]}),
        (SEAMLESS, True, {"embed_tokens": [421, 422]}),
        (SEAMLESS, True, {"text_encoder.embed_tokens": [421], "text_decoder.embed_tokens": [422]}),
        (SEAMLESS, True, {"shared": [421, 422]}),
        (SEAMLESS, False, [421, 422]),
        (NLLB, True, {"decoder.embed_tokens": [421, 422]}),
        (NLLB, True, {"lm_head": [421, 422]}),
        (NLLB, True, {"shared": [421, 422], "lm_head": [421, 422]}),
        (NLLB, True, {"shared": [421], "lm_head": [422]}),
        (NLLB, False, [421, 422]),
        (NLLB, False, {"embed_tokens": [421, 422], "lm_head": [7]}),
    ],
)
def test_trainable_tokens_reach_the_tables_that_they_do_in_peft(class_name, is_tied, indices):
    """421 starts the source and 422 the target, so that each table's rows change the logits."""
    expected = trained(class_name, is_tied=is_tied, trainable_token_indices=indices)
    check_text(expected, unity_ggml.convert_model("adapter"))


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["lm_head"]},
        {"trainable_token_indices": [421, 422]},
    ],
)
def test_ensure_weight_tying(options):
    expected = trained(NLLB, ensure_weight_tying=True, **options)
    check_text(expected, unity_ggml.convert_model("adapter"))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_an_adapter_of_a_compiled_layer():
    def compile_layer(model):
        model.model.encoder.layers[1] = torch.compile(model.model.encoder.layers[1])

    expected = trained(NLLB, compile_layer, alpha_pattern={r"^model\.decoder.*fc1": 20})
    assert b"._orig_mod." in Path("adapter/adapter_model.safetensors").read_bytes()
    with torch.compiler.set_stance("force_eager"):
        check_text(expected, unity_ggml.convert_model("adapter"))


def test_a_speech_adapter():
    targets = ["linear_q", "output_dense", "pointwise_conv1", "residual_conv", "v_proj"]
    expected = trained("SeamlessM4Tv2ForSpeechToText", target_modules=targets).merge_and_unload()
    Path("base").rename("moved")
    assert "--base" in refusal("convert", "adapter")
    cli("convert", "adapter", "--base", "moved")
    check_speech(expected, "adapter.gguf", CLIPS[:1])
    cli("verify", "adapter.gguf", "--source", "adapter", "--base", "moved")
    cli("convert", "adapter", "--base", "moved", "--parts", "speech")


@pytest.mark.parametrize("modules_to_save", [None, ["lm_head"]])
def test_an_adapter_that_adds_a_language(modules_to_save):
    tokenizer = new_tokenizer(True)
    tokenizer.add_tokens([f"a{letter}a_Latn" for letter in "bcdefg"], special_tokens=True)
    expected = trained(
        NLLB,
        lambda model: model.resize_token_embeddings(len(tokenizer)),
        modules_to_save=modules_to_save,
    )
    tokenizer.save_pretrained("adapter")
    assert (
        check_text(expected.merge_and_unload(), unity_ggml.convert_model("adapter"), "aga").tokens[
            1
        ]
        == 430
    )


def test_a_base_on_the_hub_is_downloaded_only_when_asked_for(hub):
    expected = trained(NLLB)
    config = read_json(Path("adapter/adapter_config.json")) | {"base_model_name_or_path": "me/base"}
    Path("adapter/adapter_config.json").write_text(json.dumps(config))
    for folder in "base", "adapter":
        for path in Path(folder).resolve().iterdir():
            hub.publish(f"me/{folder}", path.name, path)
    convert = installed("convert-unity")
    assert "--base me/base" in run(convert, "adapter", env=hub.environment, status=1).stderr
    assert hub.num_requests == 0
    run(convert, "me/adapter", "-o", "hub.gguf", env=hub.environment)
    run(convert, "adapter", "-o", "cached.gguf", env=hub.environment)
    assert Path("hub.gguf").read_bytes() == Path("cached.gguf").read_bytes()
    check_text(expected, "hub.gguf")


def test_what_cannot_be_merged_is_named():
    trained(NLLB)
    save(random_model(NLLB, encoder_layers=1), "shallow")
    assert "encoder.layers.1.fc1" in refusal("convert", "adapter", "--base", "shallow")
    save(random_model(NLLB, encoder_ffn_dim=8), "narrow")
    assert "do not fit" in refusal("convert", "adapter", "--base", "narrow")
    assert "not an adapter" in refusal("convert", "base", "--base", "narrow")
    config = read_json(path := Path("adapter/adapter_config.json"))
    path.write_text(json.dumps(config | {"a_later_option": None, "another": False}))
    cli("convert", "adapter")
    for key, value in {
        "peft_type": "IA3",
        "init_lora_weights": "pissa",
        "lora_bias": True,
        "use_bdlora": {"nblocks": 2},
        "a_later_option": 3,
    }.items():
        path.write_text(json.dumps(config | {key: value}))
        assert f"{key} = {value!r}" in refusal("convert", "adapter")
