"""Trimmed vocabularies, against the whole ones and the tokenizers that they came from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import regex
import sentencepiece
import tokenizers
import wordfreq
from huggingface_hub import hf_hub_download

import unity_ggml
from tests.helpers.t5_models import (
    TEXTS,
    logits_of,
    save_m2m,
    save_madlad,
    save_t5,
    train_sentencepiece,
)
from tests.helpers.transformers_models import random_model, write_old_tokenizer
from tests.support import TINY, cli, json_lines, read_json, refusal, shared
from unity_ggml.converter.hub.cards import built_in_cards
from unity_ggml.formats import GGUF, Tensor, read_file
from unity_ggml.formats.conventions import meta_protocol, t5_protocol
from unity_ggml.toolkit.trimming import languages, sample

ENGLISH, GERMAN, RUSSIAN = TEXTS[:3]
WORDS = [word for code in ("en", "de", "ru") for word in wordfreq.top_n_list(code, 2500)]
FULL_LIST = languages._MAX_LISTED_WORDS


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", 3000)


@pytest.fixture(autouse=True)
def short_sample(monkeypatch):
    """A model with random weights writes until it is stopped."""
    monkeypatch.setattr(sample, "SENTENCES", sample.SENTENCES[:2])
    monkeypatch.setattr(sample, "_MAX_TOKENS", 3)


def save_nllb(folder):
    """With transformers' pipeline, over a BPE model."""
    random_model("M2M100ForConditionalGeneration", vocab_size=1210).save_pretrained(folder)
    write_old_tokenizer(folder, is_nllb=True)
    Path(folder, "sentencepiece.bpe.model").write_bytes(train_sentencepiece(model_type="bpe"))


def save_nllb_with_merges(folder):
    """`tokenizers` trains merges that SentencePiece's scores cannot express."""
    random_model("M2M100ForConditionalGeneration", vocab_size=1210).save_pretrained(folder)
    trainer = tokenizers.SentencePieceBPETokenizer(fuse_unk=True)
    special = ["<s>", "<pad>", "</s>", "<unk>", "eng_Latn", "deu_Latn", "fra_Latn"]
    trainer.train_from_iterator([*WORDS, *TEXTS], 1200, special_tokens=special, show_progress=False)
    trainer.save(f"{folder}/tokenizer.json")


SAVERS = [save_t5, save_madlad, save_m2m, save_nllb, save_nllb_with_merges]


def pieces_of(path):
    return read_file(Path(path)).model.vocabulary.pieces


def check_is_a_part(whole_path, path, texts):
    """A text whose tokens were all kept has the same ones, and any other is still spelled out."""
    whole, trimmed = unity_ggml.load(whole_path), unity_ggml.load(path)
    all_pieces = pieces_of(whole_path)
    old_ids = [all_pieces.index(piece) for piece in pieces_of(path)]
    num_whole = 0
    for text in texts:
        expected, found = whole.tokenize(text), [old_ids[i] for i in trimmed.tokenize(text)]
        if set(expected) <= set(old_ids):
            assert found == expected, text
            num_whole += 1
        elif text.isascii() and all_pieces.index("<unk>") not in expected + found:
            assert whole.detokenize(found) == whole.detokenize(expected)
    assert 0 < num_whole < len(texts)

    source, target = np.random.default_rng(0).integers(len(old_ids), size=(2, 9))
    expected = logits_of(whole, np.take(old_ids, source), np.take(old_ids, target))[:, old_ids]
    np.testing.assert_allclose(logits_of(trimmed, source, target), expected, atol=1e-5)


@pytest.mark.parametrize("save", SAVERS)
def test_languages(save):
    save("model")
    cli("convert", "model", "-o", "whole.gguf")
    output = cli(
        "convert", "model", "-o", "x.gguf", "--languages", "eng, German", "--verify"
    ).stdout
    pieces = pieces_of("x.gguf")
    assert f"to {len(pieces):,} tokens" in output
    assert "of 2 translations of the built-in sample" in output
    assert not [piece for piece in pieces if "о" in piece]  # In Cyrillic.
    assert {"ß", "Q", "?", "▁"} & set(pieces_of("whole.gguf")) <= set(pieces)
    check_is_a_part("whole.gguf", "x.gguf", [*TEXTS, *WORDS[::9]])

    native = unity_ggml.load("x.gguf")
    assert [code[:2] for code in sorted(native.languages)] == ["de", "en"]
    assert native.translate(ENGLISH, tgt_lang="deu", max_length=5).language.startswith("de")
    message = refusal("translate", "x.gguf", ENGLISH, "--to=rus")
    assert "as it was trimmed to" in message
    assert "(English)" in message
    assert "(German)" in message
    assert sorted(unity_ggml.inspect_model("x.gguf")["trimming"]["languages"]) == sorted(
        native.languages
    )


@pytest.mark.parametrize("save", SAVERS)
def test_a_size(save):
    save("model")
    whole = unity_ggml.convert_model("model", "whole.gguf")
    for size in 500, 300:
        summary = unity_ggml.quantize_model(
            whole, "f32", "x.gguf", languages="en,de", vocabulary_size=size
        )
        assert len(pieces_of("x.gguf")) == summary.trimming.tokens == size
        assert summary.trimming.saved_bytes == pytest.approx(
            whole.size_bytes - summary.size_bytes, abs=400
        )
        check_is_a_part(whole.path, "x.gguf", WORDS[::9])
        assert unity_ggml.verify_model("x.gguf", "model").ok
    assert "▁the" in pieces_of("x.gguf")
    assert "is too small" in refusal("convert", "model", "--languages=eng", "--vocabulary-size=20")


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_metas_model_keeps_its_translations(suffix, tiny_file):
    text = "Three blue birds sing."
    whole = unity_ggml.load(tiny_file("f32", suffix))
    expected = whole.translate(text, tgt_lang="fra", beam_size=1)
    Path("a.txt").write_text(text)
    Path("b.txt").write_text(expected, encoding="utf-8-sig")
    arguments = "--vocabulary-from", "a.txt", "b.txt", TINY, "-o", f"x.{suffix}", "--verify"
    result = cli("convert", *arguments)
    assert "your text: 100.00%" in result.stdout
    assert "will be missing" in result.stderr
    trimmed = unity_ggml.load(f"x.{suffix}")
    assert trimmed.languages == whole.languages
    assert trimmed.translate(text, tgt_lang="fra", beam_size=1) == expected
    check_is_a_part(tiny_file("f32", suffix), f"x.{suffix}", [text, "Twelve cows sleep."])


def test_a_users_text_comes_before_the_lists():
    save_t5("t5")
    Path("mine.txt").write_text(RUSSIAN)
    options = {"languages": ["eng"], "vocabulary_from": "mine.txt", "vocabulary_size": 200}
    summary = unity_ggml.convert_model("t5", **options)
    assert summary.trimming.coverage["text"] == 1 > summary.trimming.coverage["en"]
    native = unity_ggml.load(summary)
    assert native.detokenize(native.tokenize(RUSSIAN)) == RUSSIAN
    assert native.languages == []  # It has no task that is within English.


def test_a_language_with_no_list_keeps_its_script():
    save_m2m("m2m")
    whole = unity_ggml.convert_model("m2m", "whole.gguf")
    assert (
        "by script, for lack of a word list: kk"
        in cli("convert", whole.path, "--languages=kaz").stdout
    )
    kept = pieces_of("whole-trimmed.gguf")
    assert {piece for piece in pieces_of(whole) if "о" in piece} <= set(kept)
    assert "▁the" in kept  # English gives every language names and loan words.
    assert "▁und" not in kept
    assert (
        unity_ggml.load("whole-trimmed.gguf").translate("", tgt_lang="kk").source_language == "kk"
    )


def test_every_known_language_has_a_script_that_unicode_names():
    for name in "nllb-200_dense_distill_600m", "seamlessM4T_medium":
        codes = built_in_cards()[name].langs
        protocol = meta_protocol(["</s>", *(f"__{code}__" for code in codes)])
        found = {code.partition("_")[0]: languages.Language.named(code, protocol) for code in codes}
        for language in found.values():
            assert language.scripts
            assert all(regex.compile(rf"\p{{Script={script}}}") for script in language.scripts)
        lists = {code: found[code].word_list for code in ("arb", "pes", "nob", "hrv", "srp", "jpn")}
        assert lists == {
            "arb": "ar",
            "pes": "fa",
            "nob": "nb",
            "hrv": "sh",
            "srp": None,
            "jpn": None,
        }
        assert found["ary"].word_list is None


def test_a_quantized_file_is_trimmed_as_it_is():
    save_t5("t5")
    cli("convert", "t5", "--type=q8_0")
    cli(
        "convert",
        "t5.q8_0.gguf",
        "--languages=eng,deu,rus",
        "--vocabulary-size=700",
        "-o",
        "a.gguf",
    )
    cli("convert", "a.gguf", "--languages=eng,deu", "-o", "b.gguf", "--verify")
    cli("verify", "b.gguf", "--source=t5")
    assert "trimmed" in cli("inspect", "b.gguf").stdout
    assert "is 700, but" in refusal("verify", "a.gguf", "--source=b.gguf")


def test_verify_finds_rows_that_do_not_follow_their_tokens():
    save_t5("t5")
    model = read_file(unity_ggml.convert_model("t5", languages="eng").path).model
    rows = model.tensor("final_proj.weight").numpy().copy()
    rows[[100, 101]] = rows[[101, 100]]
    GGUF.write(
        replace(model, tensors={**model.tensors, "final_proj.weight": Tensor.from_array(rows)}),
        Path("x.gguf"),
    )
    assert (
        unity_ggml.verify_model("x.gguf", "t5").first_failure.name == "text_encoder_frontend.embed"
    )


def test_compare_and_calibration_across_vocabularies(tiny_file):
    texts = ["Three blue birds sing.", "Twelve cows sleep."]
    whole = tiny_file("f32", "gguf")
    Path("both.txt").write_text("\n".join(texts))
    Path("first.txt").write_text(
        f"{texts[0]}\n{unity_ggml.load(whole).translate(texts[0], tgt_lang='fra')}"
    )
    cli("quantize", "f32", whole, "--vocabulary-from=first.txt", "-o", "x.gguf")

    (covered,) = unity_ggml.compare_models(whole, "x.gguf", texts=texts[:1]).files
    assert covered.figures["kl"].value < 1e-9
    assert [covered.figures[name].value for name in ("coverage", "identical")] == [1, 1]
    assert max(covered.layer_errors.values()) == 0
    (found,) = json_lines(cli("compare", whole, "x.gguf", "--input=both.txt", "--json"))[0]["files"]
    assert 0 < found["coverage"] < 1
    assert found["identical"] == 0.5
    assert "Coverage" in cli("compare", "x.gguf", whole, "--input=both.txt", "--html=x.html").stdout

    cli("calibrate", whole, "--input=both.txt", "-o", "statistics")
    options = "--calibration=statistics", "--max-size=6MB", "--no-measure"
    cli("quantize", "auto", "x.gguf", *options)
    cli("quantize", "auto", whole, *options, "--vocabulary-from=first.txt", "-o", "y.gguf")
    cli("verify", "y.gguf", "--source", TINY)


def test_release():
    save_madlad("madlad")
    output = cli("release", "madlad", "-o", "out", "--types=q8_0", "--languages=deu,eng").stdout
    assert "Trimmed the vocabulary from 1,216" in output
    assert "tokens, for de, en." in Path("out/README.md").read_text()
    cli("release", "madlad", "-o", "out", "--types=f16", "--languages=eng,deu")
    cli("release", "out/madlad.f16.gguf", "-o", "again", "--types=q8_0")
    assert "tokens, for de, en." in Path("again/README.md").read_text()
    cli("check", "out")
    assert unity_ggml.load("out/madlad.q8_0.gguf").languages == ["de", "en"]


def test_a_size_is_filled_from_the_characters_of_a_text():
    save_t5("t5")
    Path("a.txt").write_text(f"{ENGLISH} 猫")
    result = cli(
        "convert", "t5", "--vocabulary-from", "a.txt", "-", "--vocabulary-size=400", stdin=GERMAN
    )
    assert "a.txt: the model does not know 1 parts" in result.stderr
    assert len(pieces_of("t5.gguf")) == 400
    assert not [piece for piece in pieces_of("t5.gguf") if "о" in piece]
    assert "b.txt: No such file" in refusal("convert", "t5", "--vocabulary-from", "a.txt", "b.txt")
    assert "will take only prompts" in cli("convert", "t5", "--languages=deu").stderr
    assert "no task for spa" in cli("convert", "t5", "--languages=eng,deu,spa").stderr


def test_codes_that_only_madlad_has():
    tags = "<2ku>", "<2ckb>", "<2el_Latn>", "<2qqq>"
    protocol = t5_protocol(["</s>", *tags], 0, ())
    found = [languages.Language.named(name, protocol) for name in ("kmr", "ckb", "el-Latn", "qqq")]
    assert [each.scripts for each in found] == [("Latn",), ("Arab",), ("Latn",), ()]
    assert not any(each.word_list for each in found)


def test_compare_chooses_languages_that_every_file_has(tiny_file):
    whole = tiny_file("f32", "gguf")
    cli("convert", whole, "--languages=eng,deu", "-o", "a.gguf")
    assert unity_ggml.compare_models(whole, "a.gguf", texts="Birds sing.").language == "deu"
    cli("convert", whole, "--languages=spa,deu", "-o", "b.gguf")
    with pytest.raises(unity_ggml.UnityError, match="give --from"):
        unity_ggml.compare_models(whole, "b.gguf", texts="Birds sing.")


def test_refusals(tiny_file):
    assert "no language 'klingon'" in refusal("convert", TINY, "--languages=eng,klingon")
    assert "must name one or more" in refusal("convert", TINY, "--languages=,")
    assert "No such file" in refusal("convert", "no/model", "--vocabulary-from=absent.txt")
    Path("blank.txt").write_text("\n")
    assert "has no text" in refusal("convert", TINY, "--vocabulary-from=blank.txt")
    Path("text.gguf").write_text("Three birds.")
    assert "text.gguf" in refusal("convert", TINY, "--vocabulary-from=text.gguf", "-o", "text.gguf")
    assert "nothing to trim" in refusal("convert", tiny_file(), "--parts=speech", "--languages=eng")
    save_t5("t5", task_specific_params=None)
    assert "names no languages" in refusal("convert", "t5", "--vocabulary-size=500")
    assert not list(Path().glob("*.ggml"))


@pytest.mark.real_weights
def test_a_real_multilingual_tokenizer(monkeypatch):
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", FULL_LIST)
    tokenizer = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    sizes = {"vocab_size": 250008, "d_model": 8, "encoder_attention_heads": 2}
    random_model("M2M100ForConditionalGeneration", **sizes).save_pretrained("nllb")
    write_old_tokenizer("nllb", is_nllb=True)
    Path("nllb/sentencepiece.bpe.model").write_bytes(Path(tokenizer).read_bytes())
    kept = set(pieces_of(unity_ggml.convert_model("nllb", languages="eng,deu", verify=True)))
    assert len(kept) <= 85_000  # At NLLB-600M's shapes in q4_k_m, that many take under 275 MB.
    for name in "eng", "deu":
        text = shared(f"real/ntrex/{name}.txt").read_text(encoding="utf-8")
        pieces = sentencepiece.SentencePieceProcessor(tokenizer).encode(text, out_type=str)
        assert np.mean([piece in kept for piece in pieces]) >= 0.9995


def test_a_model_with_two_vocabularies():
    folder = shared("reference/bilingual_tiny")
    sample = read_json(folder / "samples.json")[0]
    whole = unity_ggml.load(unity_ggml.convert_model(folder, "whole.gguf").path)
    expected = whole.translate(sample["text"], beam_size=1)
    Path("own.txt").write_text(f"{sample['text']}\n{expected.text}\n")
    cli("convert", folder, "--vocabulary-from=own.txt", "-o", "part.gguf", "--verify")
    before, after = (read_file(Path(name)).model for name in ("whole.gguf", "part.gguf"))
    for ours, theirs in zip(after.vocabularies, before.vocabularies, strict=True):
        assert len(ours.pieces) < len(theirs.pieces)
    assert unity_ggml.load("part.gguf").translate(sample["text"], beam_size=1).text == expected.text
    (result,) = unity_ggml.compare_models("whole.gguf", "part.gguf", texts=[sample["text"]]).files
    assert result.figures["kl"].value == pytest.approx(0, abs=1e-6)
