"""`--direction`, which declares what a fine-tune learned."""

from pathlib import Path

import pytest
import transformers

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.helpers.t5_models import save_madlad, save_t5
from tests.helpers.translation_models import NARROW, save_marian, save_mbart, save_small100
from tests.support import TINY, cli, refusal
from unity_ggml.formats import read_file

TEXT = "the cat sleeps"
WORDS = "translate English to Lugbara:"


def directions_of(path):
    return [tuple(each) for each in read_file(Path(path)).model.protocol.directions]


def searched(model, src_lang=None, tgt_lang=None):
    found = model.translate(TEXT, src_lang=src_lang, tgt_lang=tgt_lang, max_length=4)
    return found.tokens, found.score


@pytest.mark.parametrize("is_repacked", [False, True])
def test_t5_is_given_the_words_that_it_was_trained_with(is_repacked):
    save_t5("t5")
    before = directions_of(unity_ggml.convert_model("t5", "plain.gguf"))
    source = "plain.gguf" if is_repacked else "t5"
    options = f"--direction=English:lgg:{WORDS} ", "--direction=eng:German:into German:"
    cli("convert", source, *options, "-o", "x.gguf", "--verify")
    others = [each for each in before if each[:2] != ("en", "de")]
    assert directions_of("x.gguf") == [("en", "lgg", WORDS), ("en", "de", "into German:"), *others]
    model, tokenizer = unity_ggml.load("x.gguf"), transformers.AutoTokenizer.from_pretrained("t5")
    assert model.tokenize(TEXT, "en", "lgg") == tokenizer.encode(f"{WORDS} {TEXT}")
    assert model.tokenize(TEXT, "en", "deu") == tokenizer.encode(f"into German: {TEXT}")
    cli("verify", "x.gguf", "--source", "t5", *options)
    assert "--direction" in cli("verify", "x.gguf", "--source", "t5", status=1).stdout


def test_madlad_keeps_its_tags():
    save_madlad("madlad")
    before = directions_of(unity_ggml.convert_model("madlad", "plain.gguf"))
    unity_ggml.convert_model("madlad", "x.gguf", directions=":lgg:<2lgg>", verify=True)
    assert directions_of("x.gguf") == [("", "lgg", "<2lgg>"), *before]


def test_a_pair_becomes_the_default_of_a_model_with_language_tokens(tiny_file):
    text = "Sept vaches noires courent ici."
    cli("convert", TINY, "--direction", "French:de", "-o", "x.gguf", "--verify")
    cli("quantize", "f16", "x.gguf")
    model, plain = unity_ggml.load("x.f16.gguf"), unity_ggml.load(tiny_file("f16", "gguf"))
    found, expected = model.translate(text), plain.translate(text, src_lang="fra", tgt_lang="deu")
    assert (found, found.score) == ("Sieben schwarze Kühe laufen hier.", expected.score)
    assert model.translate(text, tgt_lang="eng") == "Seven black cows run here."
    cli("verify", "x.gguf", "--source", TINY, "--direction", "fra:deu")


def test_verify_asks_for_a_direction_that_changed_only_the_target():
    cli("convert", TINY, "--direction", "eng:spa", "-o", "x.gguf")
    assert "--direction" in cli("verify", "x.gguf", "--source", TINY, status=1).stdout


def test_a_release_shows_its_direction():
    unity_ggml.release_model(TINY, "out", types="f16", parts="text", directions=["eng:spa"])
    assert "--to spa" in Path("out/README.md").read_text()
    assert unity_ggml.load("out").translate("Twelve blue cats eat here.").startswith("Doce gatos")


def test_bart_becomes_a_model_of_one_pair():
    save_random_model("bart")
    plain = unity_ggml.load(unity_ggml.convert_model("bart", "plain.gguf"))
    cli("convert", "bart", "--direction", "Hausa:en", "-o", "x.gguf", "--verify")
    assert read_file(Path("x.gguf")).model.protocol.sentence_level
    model = unity_ggml.load("x.gguf")
    assert model.tokenize(TEXT) == model.tokenize(TEXT, "ha", "eng") == plain.tokenize(TEXT)
    cli("translate", "x.gguf", TEXT, "--max-length", 3)
    assert "does not translate" in refusal("translate", "x.gguf", TEXT, "--to", "ha")
    message = refusal("convert", "bart", "--direction=ha:en", "--direction=ha:fr")
    assert "declare one target" in message


def test_opus_mt_gets_the_pair_that_it_was_tuned_for():
    save_marian("opus", **NARROW)
    cli("convert", "opus", "--direction", "English:lgg", "-o", "x.gguf", "--verify")
    assert directions_of("x.gguf") == [("en", "lgg", "")]
    tokenizer = transformers.MarianTokenizer.from_pretrained("opus")
    assert unity_ggml.load("x.gguf").tokenize(TEXT) == tokenizer.encode(TEXT)
    refusal("translate", "x.gguf", TEXT, "--to", "mg")


def test_a_model_with_tags_writes_the_tag_of_its_one_direction():
    save_marian("opus", tags=["deu", "nld", "swe"], languages=("en", "gem"), **NARROW)
    cli("convert", "opus", "--direction", "en:Dutch", "-o", "x.gguf", "--verify")
    tokenizer = transformers.MarianTokenizer.from_pretrained("opus")
    model = unity_ggml.load("x.gguf")
    assert model.tokenize(TEXT, None, "nl") == tokenizer.encode(f">>nld<< {TEXT}")
    assert searched(model) == searched(
        unity_ggml.load(unity_ggml.convert_model("opus")), "en", "nl"
    )
    unity_ggml.convert_model("opus", "y.gguf", directions=["en:de", "en:sv"])
    assert directions_of("y.gguf") == [("en", "deu", ""), ("en", "swe", "")]
    assert "--direction" in refusal("convert", "opus", "--direction", "en:fr")


def test_small_100_keeps_only_the_declared_targets():
    save_small100("small", **NARROW)
    plain = unity_ggml.load(unity_ggml.convert_model("small", "plain.gguf"))
    unity_ggml.convert_model("plain.gguf", "x.gguf", directions="eng:hau", verify=True)
    assert directions_of("x.gguf") == [("en", "ha", "")]
    assert searched(unity_ggml.load("x.gguf")) == searched(plain, "en", "ha")


def test_mbart_gets_only_its_pairs():
    save_mbart("mbart", 52, (TINY / "tokenizer.model").read_bytes(), **NARROW)
    plain = unity_ggml.load(unity_ggml.convert_model("mbart", "plain.gguf"))
    model = unity_ggml.load(unity_ggml.convert_model("mbart", "x.gguf", directions="ro:de"))
    assert searched(model) == searched(plain, "ro_RO", "de_DE")
    assert "it translates ro_RO to de_DE" in refusal("translate", "x.gguf", TEXT, "--to=fr")
    cli("convert", "x.gguf", "--direction=fr:ja", "--direction=:ru", "-o", "y.gguf", "--verify")
    model = unity_ggml.load("y.gguf")
    assert searched(model, None, "ru") == searched(plain, "fr", "ru")
    assert searched(model, "de") == searched(plain, "de", "ru")


@pytest.mark.parametrize(
    ("save", "directions", "message"),
    [
        (None, ["eng"], "takes FROM:TO"),
        (None, ["eng:"], "takes FROM:TO"),
        (None, ["eng:fra:a\tb"], "on one line"),
        (None, ["eng:jpn"], "jpn"),
        (None, ["eng:fra:words"], "not told its task in words"),
        (None, ["eng:fra", "fra:eng"], "give it once"),
        (save_t5, ["en:ha"], "give those that it was trained with"),
        (save_t5, ["en:ha:a", "eng:Hausa:b"], "en:ha twice"),
        (save_t5, ["en:Hausaa:a"], "Hausaa"),
        (save_mpt, ["en:ha"], "cannot translate"),
    ],
)
def test_what_cannot_be_declared_is_refused(save, directions, message):
    if save:
        save("model")
    options = [f"--direction={each}" for each in directions]
    assert message in refusal("convert", "model" if save else TINY, *options, "-o", "x.gguf")
    assert not Path("x.gguf").exists()


def test_trimming_keeps_a_declared_task():
    save_t5("t5")
    cli("convert", "t5", f"--direction=en:ha:{WORDS}", "--languages=en,ha", "-o", "x.gguf")
    assert directions_of("x.gguf") == [("en", "ha", WORDS)]
    assert "trimmed" in refusal("convert", "x.gguf", "--direction=en:de:a", "-o", "y.gguf")
