"""What is said when a checkpoint is not the one that its card, config or tokenizer describes."""

import json
from pathlib import Path

import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from benchmarks.random_models import write_tokenizer
from tests.helpers.mpt_models import edit_config, save_mpt
from tests.helpers.transformers_models import random_model, save
from tests.support import TINY, TINY_CHECKPOINT, read_json, refusal, shared
from unity_ggml.converter.tokenizers.from_card import read_sentencepiece

NLLB = "M2M100ForConditionalGeneration"


def short_refusal(*arguments):
    message = refusal(*arguments)
    assert len(message.splitlines()) <= 10, message
    return message


@pytest.mark.parametrize("layout", ["fairseq2", "fairseq"])
@pytest.mark.parametrize(
    ("part", "key", "depth", "stack"),
    [
        ("mt_model_config", "num_decoder_layers", 4, "text_decoder"),
        ("mt_model_config", "num_encoder_layers", 1, "text_encoder"),
        ("w2v2_encoder_config", "num_encoder_layers", 3, "speech_encoder.inner"),
    ],
)
def test_a_card_with_another_depth(layout, part, key, depth, stack):
    card = read_json(TINY / "card.json")
    card["model_config"][part][key] = depth
    Path("card.json").write_text(json.dumps(card))
    checkpoint = shared(f"reference/unity_tiny/unity_tiny.{layout}.pt")
    message = short_refusal("convert", checkpoint, "--card", "card.json")
    assert f"{stack}: the checkpoint has 2, but the card says {depth}" in message
    assert message.count("the checkpoint has") == 1


def test_a_config_with_other_depths():
    save(random_model(NLLB), "source", max_shard_size="300kB")
    edit_config("source", encoder_layers=12, decoder_layers=1)
    message = short_refusal("convert", "source")
    assert "text_encoder: the checkpoint has 2, but config.json says 12" in message
    assert "text_decoder: the checkpoint has 3, but config.json says 1" in message
    save_mpt("mpt")
    edit_config("mpt", n_layers=5)
    assert "the checkpoint has 2, but config.json says 5" in short_refusal("convert", "mpt")


def test_a_config_with_another_width():
    save(random_model(NLLB), "source")
    edit_config("source", d_model=32)
    message = short_refusal("convert", "source")
    assert "expected (428, 32), found (428, 64)" in message
    assert "Check that config.json is for this checkpoint" in message


def test_a_token_beyond_the_last_row():
    write_tokenizer(Path("big.model"), 500)
    message = short_refusal("convert", TINY_CHECKPOINT, "--tokenizer", "big.model")
    first_beyond = read_sentencepiece(Path("big.model"))[1][427]  # `<pad>` has the first row.
    assert f"no row for {first_beyond!r}" in message
    assert "508" in message
    assert "428" in message


@pytest.mark.parametrize("num_pieces", [300, 419])
def test_a_tokenizer_that_would_shift_the_languages(num_pieces):
    tokenizer = ModelProto.FromString((TINY / "tokenizer.model").read_bytes())
    del tokenizer.pieces[num_pieces:]
    Path("small.model").write_bytes(tokenizer.SerializeToString())
    assert "matching tokenizer" in refusal("convert", TINY, "--tokenizer", "small.model")


def test_an_absent_shard():
    save(random_model(NLLB), "source", max_shard_size="300kB")
    for shard in sorted(Path("source").glob("*.safetensors"), reverse=True):
        shard.unlink()
        message = short_refusal("convert", "source")
        assert shard.name in message
        assert "download it again" in message


def test_a_refusal_lists_what_converts():
    Path("moe").mkdir()
    Path("moe/config.json").write_text(json.dumps({"model_type": "nllb-moe"}))
    message = short_refusal("convert", "moe")
    assert "mixture of experts is not supported" in message
    assert "m2m_100" in message
    for source in "moe", "vocoder_v2", "seamless_expressivity":
        assert "SeamlessM4T" in short_refusal("convert", source).partition("these convert:")[2]
