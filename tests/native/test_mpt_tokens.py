"""MPT's tokenizer against `tokenizers`, and the tokens that end a text."""

import json
import random
from pathlib import Path

import gguf
import pytest
import tokenizers
import torch

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.support import ODD_TEXTS, cli, read_json, refusal
from unity_ggml import NativeError


def test_the_tokenizer():
    _, tokenizer = save_mpt("mpt")
    model, rng = unity_ggml.load(unity_ggml.convert_model("mpt")), random.Random(0)
    alphabet = [*"ab Zé1 2.'\n\t猫🐈\u00a0²", "'s", "  ", "   "]
    for text in ODD_TEXTS + ["".join(rng.choices(alphabet, k=30)) for _ in range(200)]:
        assert model.tokenize(text) == tokenizer.encode(text).ids
        assert model.detokenize(model.tokenize(text)) == text
    assert 0 not in model.tokenize("<|endoftext|>")


def test_special_tokens_are_read_on_request():
    _, tokenizer = save_mpt("mpt")
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save("mpt/tokenizer.json")
    cli("convert", "mpt")
    prompt = "<|im_start|>user\nHi  there<|im_end|>\n<|im_"

    def tokens(*options):
        return json.loads(cli("generate", "mpt.gguf", prompt, "-n0", "--json", *options).stdout)[
            "tokens"
        ]

    assert tokens("--special") == tokenizer.encode(prompt).ids
    assert tokenizer.token_to_id("<|im_end|>") not in tokens()


def test_a_second_end_token_stops_where_transformers_does():
    expected, _ = save_mpt("mpt")
    plain = unity_ggml.load(unity_ggml.convert_model("mpt")).generate([[9, 8]], temperature=0)[0]
    end = plain.tokens[4]
    Path("mpt/generation_config.json").write_text(json.dumps({"eos_token_id": [0, end]}))
    cli("convert", "mpt", "--verify")
    assert gguf.GGUFReader("mpt.gguf").fields["tokenizer.ggml.eot_token_id"].contents() == end
    (found,) = unity_ggml.load("mpt.gguf").generate([[9, 8]], temperature=0)
    ids = expected.generate(torch.tensor([[9, 8]]), max_new_tokens=20, eos_token_id=[0, end])
    assert (found.tokens, found.stop_reason) == (ids[0].tolist(), "eos")


def test_a_token_that_starts_every_text():
    _, tokenizer = save_mpt("mpt")

    def save_template(template):
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            template, special_tokens=[("<|endoftext|>", 0)]
        )
        tokenizer.save("mpt/tokenizer.json")

    save_template("<|endoftext|> $A")
    model = unity_ggml.load(unity_ggml.convert_model("mpt", verify=True))
    assert model.generate("Three", max_tokens=0).tokens == tokenizer.encode("Three").ids
    assert gguf.GGUFReader("mpt.gguf").fields["tokenizer.ggml.add_bos_token"].contents()
    save_template("$A <|endoftext|>")
    assert "template `$A <|endoftext|>` is not supported" in refusal("convert", "mpt")


def test_a_tokenizer_that_is_elsewhere():
    save_mpt("mpt")
    expected = unity_ggml.convert_model("mpt").path.read_bytes()
    Path("mpt/tokenizer.json").rename("neox.json")
    assert "name one with --tokenizer" in refusal("convert", "mpt")
    cli("convert", "mpt", "--tokenizer=neox.json", "-o", "x.gguf")
    assert Path("x.gguf").read_bytes() == expected


def test_a_vocabulary_that_lacks_a_byte():
    _, tokenizer = save_mpt("mpt")
    document = read_json(path := Path("mpt/tokenizer.json"))
    document["model"]["vocab"]["~~~"] = document["model"]["vocab"].pop("~")
    path.write_text(json.dumps(document))
    model = unity_ggml.load(unity_ggml.convert_model("mpt"))
    assert model.tokenize("Three birds") == tokenizer.encode("Three birds").ids
    with pytest.raises(NativeError, match="the byte 126"):
        model.tokenize("a~")
