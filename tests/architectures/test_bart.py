"""BART against transformers, on a seeded random model and on the published weights."""

import json
import random
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

import unity_ggml
from tests.support import GOLDENS, TEXT_SAMPLES, cli, read_json, refusal, shared

ODD_TEXTS = [
    case["text"]
    for case in read_json(GOLDENS / "tokenizer.json")["cases"]
    if "<" not in case["text"]
]


def save_random_model(folder, noise=0.3, **options):
    trainer = tokenizers.ByteLevelBPETokenizer()
    texts = [sample["text"] for sample in TEXT_SAMPLES] + ODD_TEXTS
    trainer.train_from_iterator(texts * 2, 500, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    torch.manual_seed(0)
    sizes = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 80}
    sizes |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    sizes |= {"encoder_ffn_dim": 96, "decoder_ffn_dim": 32, "vocab_size": trainer.get_vocab_size()}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes | options))
    for tensor in *model.parameters(), model.final_logits_bias:
        tensor.data += noise * torch.randn_like(tensor)
    model.generation_config.forced_bos_token_id = 0
    model.save_pretrained(folder)
    trainer.save(f"{folder}/tokenizer.json")
    return model.eval(), trainer


def greedy(model, source, length):
    config = transformers.GenerationConfig(
        max_new_tokens=length + 1,
        min_length=0,
        num_beams=1,
        no_repeat_ngram_size=0,
        length_penalty=1.0,
        early_stopping=False,
        decoder_start_token_id=2,
        forced_bos_token_id=0,
        forced_eos_token_id=2,
        eos_token_id=2,
        pad_token_id=1,
    )
    return model.generate(torch.tensor([source]), generation_config=config)[0].tolist()


@pytest.mark.parametrize("options", [{}, {"scale_embedding": True, "activation_function": "relu"}])
def test_matches_transformers(options):
    expected_model, _ = save_random_model("bart", **options)
    cli("convert", "bart", "--verify")
    model, text = unity_ggml.load("bart.gguf"), "Three blue birds sing. Twelve cows sleep."
    found = model.translate(text, beam_size=1, max_length=12)
    assert found.tokens == greedy(expected_model, model.tokenize(text), 12)
    with torch.no_grad():
        source, target = torch.tensor([model.tokenize(text)]), torch.tensor([found.tokens])
        logits = expected_model(source, decoder_input_ids=target[:, :-1]).logits
    expected = logits.log_softmax(-1)[0].gather(1, target[0, 1:, None]).flatten()
    assert found.step_scores[1:] == pytest.approx(expected.tolist(), abs=1e-4)
    assert "no languages" in refusal("translate", "bart.gguf", text, "--to=fra")
    assert "at most 80" in refusal("translate", "bart.gguf", text * 20)


def check_tokenizer(model, encode):
    rng = random.Random(0)
    alphabet = [*"ab Zé1 2.'\n\t猫🐈\u00a0²", "'s", "'ll", "  "]
    for text in (
        ODD_TEXTS + ["".join(rng.choices(alphabet, k=30)) for _ in range(200)] + ["e" * 50000]
    ):
        assert model.tokenize(text) == [0, *encode(text), 2], text
        assert model.detokenize(model.tokenize(text)) == text


@pytest.mark.parametrize("separate_files", [False, True])
def test_tokenizer(separate_files):
    _, tokenizer = save_random_model("bart")
    if separate_files:
        Path("bart/tokenizer.json").unlink()
        assert "has no tokenizer" in refusal("convert", "bart")
        tokenizer.save_model("bart")
    model = unity_ggml.load(unity_ggml.convert_model("bart"))
    check_tokenizer(model, lambda text: tokenizer.encode(text).ids)


@pytest.mark.real_weights
def test_published_weights():
    name = "facebook/bart-large-cnn"
    lines = shared("real/text/factbook_passages.jsonl").read_text(encoding="utf-8").splitlines()
    passages = [json.loads(line)["text"] for line in lines[:10]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected_model = transformers.BartForConditionalGeneration.from_pretrained(name)
    try:
        cli("convert", name, "--verify")
        model = unity_ggml.load("bart-large-cnn.gguf")
        check_tokenizer(model, lambda text: tokenizer.encode(text, add_special_tokens=False))
        for passage, found in zip(passages, model.translate(passages, beam_size=1), strict=True):
            assert found.stop_reason == "eos"
            assert found.tokens == greedy(expected_model, tokenizer.encode(passage), 200)
        cli("convert", name, "--type=q4_k_m", "-o", "bart-large-cnn.gguf", "--verify")
    finally:
        Path("bart-large-cnn.gguf").unlink(missing_ok=True)
