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


def with_protocol(**changes):
    return lambda model: replace(model, protocol=replace(model.protocol, **changes))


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
    message = verdict(TINY, with_protocol(default_language="fra"))
    assert "default_language is 'fra', but the source has 'eng'" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"source": ("text", 3, "from")},
            "source is 'text 3 from', but the source has 'from text 3'",
        ),
        ({"target": (3,)}, "target is '3', but the source has '3 to'"),
        ({"never_written": (7,)}, "never_written is '7'"),
        ({"sentence_level": False}, "sentence_level is False"),
    ],
)
def test_another_protocol(change, words):
    assert words in verdict(TINY, with_protocol(**change))


def test_no_option_that_the_forward_pass_cannot_show(seamless):
    assert "pad_last_frame is None" in verdict(seamless, without_option(".pad_last_frame"))


def test_a_legacy_file_without_the_second_end_token():
    save_mpt("mpt")
    cli("convert", "mpt", "-o", "x.bin")
    Path("mpt/generation_config.json").write_text(json.dumps({"eos_token_id": [0, 9]}))
    assert "ends is '0', but the source has '0 9'" in refusal("verify", "x.bin", "--source=mpt")
