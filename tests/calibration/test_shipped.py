"""The shipped text, and what each kind of model gets of it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import regex

import unity_ggml
from tests.support import cli, refusal, shared
from unity_ggml.formats import read_file
from unity_ggml.formats.protocol import LANGUAGE_MODEL, Direction
from unity_ggml.quantize import Calibration
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.calibration.sampling import make_examples
from unity_ggml.toolkit.calibration.shipped import LANGUAGES, read_passages, shipped_texts


def sentences(language):
    return [sentence for passage in read_passages(language) for sentence in passage]


def runs_of_eight(text):
    """Chinese and Japanese have no spaces, so there each character counts as a word."""
    words = regex.findall(
        r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}]+", text.lower(), regex.V1
    )
    return zip(*(words[start:] for start in range(8)), strict=False)


@pytest.fixture
def runner(tiny_file):
    return Runner(tiny_file(), 1)


def directed(runner, *pairs):
    runner.protocol = runner.protocol.with_directions(Direction(*pair) for pair in pairs)
    return runner


def test_the_files_are_passages_of_distinct_sentences():
    assert len(LANGUAGES) == 13
    for language in LANGUAGES:
        found = sentences(language)
        assert len(set(found)) == len(found)
        assert len(found) >= 2500 if language == "eng" else len(found) == 25
        assert all(each and each == each.strip() for each in found)
        assert all(5 <= len(passage) <= 8 for passage in read_passages(language))


def test_it_shares_no_run_of_eight_words_with_a_test_set():
    ours = {run for each in LANGUAGES for run in runs_of_eight("\n".join(sentences(each)))}
    paths = [
        path for path in shared("real").rglob("*") if path.suffix in (".txt", ".jsonl", ".tsv")
    ]
    assert paths
    for path in paths:
        lines = path.read_text("utf-8").split("\n")
        if path.suffix == ".jsonl":
            lines = [json.dumps(json.loads(line), ensure_ascii=False) for line in lines if line]
        assert not ours.intersection(runs_of_eight("\n".join(lines))), path


def test_a_translator_gets_english_sentences(runner):
    texts, src_lang = shipped_texts(runner, None, 100)
    assert (sorted(texts), src_lang) == (sorted(sentences("eng")), "eng")


@pytest.mark.parametrize("change", [{"sentence_level": False}, {"role": LANGUAGE_MODEL}])
def test_summarisers_and_language_models_get_passages(change, runner):
    runner.protocol = replace(runner.protocol, **change)
    texts, _ = shipped_texts(runner, None, 100)
    assert sorted(texts) == sorted(map(" ".join, read_passages("eng")))


def test_the_model_extends_another_source_language(runner):
    english = shipped_texts(runner, None, 40).texts[:3]
    translated = [
        each.text for each in runner.native.translate(english, tgt_lang="fra", beam_size=1)
    ]
    texts, src_lang = shipped_texts(runner, "French", 40)
    assert (sorted(texts), src_lang) == (sorted(sentences("fra") + translated), "French")


def test_a_model_that_cannot_write_its_source_gets_what_is_shipped(runner, caplog):
    texts, src_lang = shipped_texts(directed(runner, ("fi", "eng"), ("de", "eng")), None, 100)
    assert (sorted(texts), src_lang) == (sorted(sentences("deu")), "de")
    assert "only 25 sentences in de" in caplog.text
    with pytest.raises(unity_ggml.UnityError, match=r"no text in fi is shipped.*--input"):
        shipped_texts(directed(runner, ("fi", "eng")), None, 100)


def test_a_model_of_unnamed_sources_gets_what_it_can_spell_but_its_target(runner):
    texts, src_lang = shipped_texts(directed(runner, ("", "eng")), None, 100)
    found = {language for language in LANGUAGES if set(texts) & set(sentences(language))}
    assert src_lang is None
    assert "fra" in found and not found & {"eng", "zho", "hin"}


def test_only_the_targets_of_the_source_are_used(runner):
    directed(runner, ("eng", "fra"), ("fra", "deu"))
    examples = make_examples(runner, sentences("eng")[:4], (), "eng", (), 1000)
    assert {each.languages[1] for each in examples} == {"fra"}


def test_the_command_needs_no_input(tiny_file):
    output = cli("calibrate", tiny_file(), "-o", "c", "--max-tokens=200").stdout
    assert "To calibrate the speech encoder, give --audio" in output
    calibration = Calibration(Path("c"), read_file(tiny_file()).model)
    assert "text_decoder.layers.0.ffn.inner_proj.weight" in calibration


def test_a_speech_model_asks_for_audio(whisper_file):
    assert "give --audio" in refusal("calibrate", whisper_file(), "-o", "c")
    assert not Path("c").exists()
