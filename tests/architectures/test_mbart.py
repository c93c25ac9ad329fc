"""mBART-25 and mBART-50, against transformers."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import unity_ggml
from tests.helpers.real_vocabularies import news
from tests.helpers.t5_models import TEXTS, train_sentencepiece
from tests.helpers.translation_models import NARROW, assert_same_search, edit_json, save_mbart
from tests.support import ODD_TEXTS, cli, refusal

ENGLISH, GERMAN = TEXTS[:2]


def converted():
    return unity_ggml.load(unity_ggml.convert_model("mbart", "mbart.gguf").path, threads=1)


def check(num_languages, sentencepiece_model, is_resaved, texts):
    theirs, tokenizer = save_mbart("mbart", num_languages, sentencepiece_model, is_resaved)
    ours = converted()
    assert len(ours.languages) == num_languages
    for text in texts:
        assert ours.tokenize(text) == tokenizer(text).input_ids, text

    tokenizer.src_lang, tokenizer.tgt_lang = "de_DE", "ro_RO"
    key = "forced_bos_token_id" if num_languages == 52 else "decoder_start_token_id"
    start = {key: tokenizer.convert_tokens_to_ids("ro_RO")}
    languages = {"src_lang": "deu", "tgt_lang": "Romanian"}
    inputs = tokenizer(GERMAN).input_ids
    found = assert_same_search(ours, theirs, inputs, GERMAN, generate=start, **languages)
    assert found.text == tokenizer.decode(found.tokens, skip_special_tokens=True)

    pair = tokenizer(GERMAN, text_target=ENGLISH, return_tensors="pt")
    steps = theirs(**pair).logits[0].log_softmax(-1).gather(1, pair.labels.T)[:, 0]
    expected = steps[1:] if num_languages == 52 else steps[:-1]  # Without the language's token.
    (score,) = ours.score([GERMAN], [ENGLISH], **languages)
    assert score.log_prob == pytest.approx(expected.sum().item(), abs=1e-3)

    cli("verify", "mbart.gguf", "--source=mbart")
    for name in "q8_0", "q4_k_m":
        cli("quantize", name, "mbart.gguf", "--no-measure")
        cli("verify", f"mbart.{name}.gguf", "--source=mbart")


@pytest.mark.parametrize(("num_languages", "is_resaved"), [(25, False), (52, True)])
def test_values(num_languages, is_resaved, caplog):
    texts = [*TEXTS, *(each for each in ODD_TEXTS if "<" not in each), "a <mask> b "]
    check(num_languages, train_sentencepiece(), is_resaved, texts)
    assert "does not follow" not in caplog.text


@pytest.mark.real_weights
@pytest.mark.parametrize("is_resaved", [False, True])
@pytest.mark.parametrize("num_languages", [25, 52])
def test_the_real_tokenizer(num_languages, is_resaved):
    path = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    check(num_languages, Path(path).read_bytes(), is_resaved, news(7))


@pytest.mark.parametrize(
    ("num_languages", "key"), [(25, "decoder_start_token_id"), (52, "forced_bos_token_id")]
)
def test_a_fine_tune_keeps_its_target(num_languages, key, caplog):
    _, tokenizer = save_mbart("mbart", num_languages, train_sentencepiece(), **NARROW)
    edit_json("mbart/config.json", **{key: tokenizer.convert_tokens_to_ids("ro_RO")})
    ours = converted()
    found = ours.translate(ENGLISH, max_length=3)
    assert (found.source_language, found.language) == ("en_XX", "ro_RO")
    assert "does not follow" not in caplog.text
    assert "does not translate en_XX to de_DE" in refusal("translate", "mbart.gguf", "a", "--to=de")
    assert "Translating from en_XX" in cli("translate", "mbart.gguf", "a", "--max-length=2").stderr
    assert ours.tokenize(ENGLISH) == tokenizer(ENGLISH).input_ids
    assert (ours.embed(ENGLISH) == ours.embed(ENGLISH, src_lang="en")).all()
    tokenizer.src_lang = "de_DE"
    assert ours.tokenize(GERMAN, "de") == tokenizer(GERMAN).input_ids

    Path("text.txt").write_text(f"{ENGLISH}\n{GERMAN}\n")
    cli("calibrate", "mbart.gguf", "--input=text.txt", "-o", "mbart.calibration")
    cli("convert", "mbart", "--languages=de,ro", "-o", "part.gguf", "--verify")
    assert unity_ggml.load("part.gguf").translate("a", max_length=1).source_language == "de_DE"


@pytest.mark.parametrize(
    ("file", "settings", "directions", "num_segments"),
    [
        ("config", {"task_specific_params": {"summarization": {}}}, (), 1),
        ("config", {"task_specific_params": {"translation_en_to_ro": {}}}, (), 2),
        ("tokenizer_config", {"src_lang": "ru_RU", "tgt_lang": "ru_RU"}, (), 1),
        ("tokenizer_config", {"src_lang": "en_XX", "tgt_lang": "en_XX"}, (), 2),
        ("config", {}, "ru:ru", 1),
    ],
)
def test_a_summariser_gets_each_text_whole(file, settings, directions, num_segments):
    save_mbart("mbart", 52, train_sentencepiece(), is_resaved=True, **NARROW)
    edit_json(f"mbart/{file}.json", **settings)
    ours = unity_ggml.load(unity_ggml.convert_model("mbart", "x.gguf", directions=directions))
    found = ours.translate("The cat sleeps. The dog runs.", tgt_lang="ru", max_length=3)
    assert len(found.segments) == num_segments


def test_the_other_commands():
    save_mbart("mbart", 52, train_sentencepiece(), max_length=10, **NARROW)
    ours = converted()
    for name, code in ("zh", "zh_CN"), ("pt-BR", "pt_XX"), ("ara", "ar_AR"), ("Burmese", "my_MM"):
        assert ours.translate("a", tgt_lang=name, max_length=1).language == code
    Path("text.txt").write_text(f"{ENGLISH}\n{GERMAN}\n")
    cli("calibrate", "mbart.gguf", "--input=text.txt", "--to=de", "-o", "mbart.calibration")
    cli("quantize", "q4_0", "mbart.gguf", "--calibration=mbart.calibration", "--no-measure")
    cli("convert", "mbart", "--languages=en,fr", "-o", "part.gguf", "--verify")
    assert unity_ggml.load("part.gguf").languages == ["en_XX", "fr_XX"]
    cli("compare", "mbart.gguf", "mbart.q4_0.gguf", "part.gguf", "--input=text.txt")
    Path("page.html").write_text('<html lang="en"><p>Good morning.</p></html>')
    for name in "ja", "ar":
        cli("translate", "mbart.gguf", "--input=page.html", f"--to={name}", "-o", f"{name}.html")
        assert f'<html lang="{name}"' in Path(f"{name}.html").read_text()
    cli("release", "mbart", "-o", "release", "--types=q8_0")
    cli("check", "release")
    assert "\n- ja\n" in Path("release/README.md").read_text()


def test_another_tokenizer_is_refused_by_name():
    save_mbart("mbart", 25, train_sentencepiece(), **NARROW)
    Path("mbart/tokenizer_config.json").write_text('{"tokenizer_class": "BarthezTokenizer"}')
    assert "its tokenizer is a BarthezTokenizer" in refusal("convert", "mbart")
