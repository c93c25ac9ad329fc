"""BART against transformers, on a seeded random model and on the published weights."""

import json
import random
from pathlib import Path

import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.bart_models import greedy, save_random_model
from tests.helpers.onednn import on_onednn
from tests.support import ODD_TEXTS, cli, refusal, shared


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
    expected_model = on_onednn(transformers.BartForConditionalGeneration.from_pretrained(name))
    try:
        cli("convert", name, "--verify")
        model = unity_ggml.load("bart-large-cnn.gguf")
        check_tokenizer(model, lambda text: tokenizer.encode(text, add_special_tokens=False))
        summaries = model.translate(passages, beam_size=1, model_defaults=False)
        for passage, found in zip(passages, summaries, strict=True):
            assert found.stop_reason == "eos"
            assert found.tokens == greedy(expected_model, tokenizer.encode(passage), 200)
        cli("convert", name, "--type=q4_k_m", "-o", "bart-large-cnn.gguf", "--verify")
    finally:
        Path("bart-large-cnn.gguf").unlink(missing_ok=True)
