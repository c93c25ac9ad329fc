"""`verify` fails a file whose weights are right, and whose other contents change its results."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.helpers.mpt_models import save_mpt
from tests.helpers.transformers_models import random_model, save
from tests.support import TINY, cli, refusal
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import GGUF, Layer


def verdict(source, change):
    GGUF.write(GGUF.arrange(change(load_source(Source.of(source)))), Path("x.gguf"))
    message = refusal("verify", "x.gguf", "--source", source)
    assert "convert the source again" in message
    return message


def with_vocabulary(**changes):
    return lambda model: replace(model, vocabulary=replace(model.vocabulary, **changes))


def without_option(ending):
    def change(model):
        options = {k: v for k, v in model.root.flat_options().items() if not k.endswith(ending)}
        return replace(model, root=Layer.from_flat(model.root.flat_config(), options))

    return change


@pytest.fixture
def seamless():
    save(random_model("SeamlessM4TForSpeechToText"), "source")
    Path("source/generation_config.json").write_text(json.dumps({"num_beams": 3}))
    return "source"


def test_no_generation_settings(seamless):
    message = verdict(seamless, lambda model: replace(model, generation={}))
    assert "lacks its source's generation settings (beam_size" in message
    cli("convert", seamless, "--parts=speech", "-o", "encoder.gguf")
    cli("verify", "encoder.gguf", "--source", seamless)  # It has no use for them.


def test_another_default_language():
    message = verdict(TINY, with_vocabulary(default_language="fra"))
    assert "default_language is 'fra', but the source has 'eng'" in message


def test_no_default_language_where_the_sources_is_not_english(state_dict, save_checkpoint):
    folder = save_checkpoint(state_dict).parent
    card = json.loads((folder / "card.json").read_text()) | {"default_lang": "deu"}
    (folder / "card.json").write_text(json.dumps(card))
    message = verdict(folder, with_vocabulary(default_language=""))
    assert "default_language is 'eng', but the source has 'deu'" in message


def test_no_option_that_the_forward_pass_cannot_show(seamless):
    assert "pad_last_frame is None" in verdict(seamless, without_option(".pad_last_frame"))


def test_a_legacy_file_without_the_second_end_token():
    save_mpt("mpt")
    cli("convert", "mpt", "-o", "x.bin")
    Path("mpt/generation_config.json").write_text(json.dumps({"eos_token_id": [0, 9]}))
    assert "end_of_turn is ''" in refusal("verify", "x.bin", "--source=mpt")
