"""Trimming Whisper's and BART's vocabularies, whose tokens are made of bytes."""

from pathlib import Path

import pytest
import tokenizers
import wordfreq

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import cli, refusal
from unity_ggml.formats import read_file
from unity_ggml.toolkit.trimming import languages, sample

WORDS = {code: wordfreq.top_n_list(code, 400) for code in ("en", "ru", "hi", "ko")}


@pytest.fixture(autouse=True)
def short_lists_and_sample(monkeypatch):
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", 500)
    monkeypatch.setattr(languages, "_NUM_LOAN_WORDS", 20)
    monkeypatch.setattr(sample, "SENTENCES", sample.SENTENCES[:2])
    monkeypatch.setattr(sample, "_MAX_TOKENS", 3)


def pieces_of(path):
    return read_file(Path(path)).model.vocabulary.pieces


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    """Gives the folder and the tokenizer of a BART that has many parts of characters."""
    folder = tmp_path_factory.mktemp("bart")
    trainer = tokenizers.ByteLevelBPETokenizer()
    texts = [space + word for words in WORDS.values() for word in words for space in ("", " ")]
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer.train_from_iterator(texts, 1200, special_tokens=special, show_progress=False)
    save_random_model(folder, vocab_size=1200)
    trainer.save(f"{folder}/tokenizer.json")
    return folder, trainer


def cut_by(path, texts):
    """The pieces of each text, without the two around it."""
    model, pieces = unity_ggml.load(path), pieces_of(path)
    return [[pieces[token] for token in model.tokenize(text)[1:-1]] for text in texts]


@pytest.mark.parametrize(("kept", "dropped"), [("hi", "ko"), ("ko", "ru"), ("ru", "hi")])
def test_a_language_keeps_its_tokens_and_any_text_is_still_read(kept, dropped, bart):
    folder, tokenizer = bart
    cli("convert", folder, "--languages", kept, "-o", "x.gguf", "--verify")
    own = [f" {word}" for word in WORDS[kept] if not word.isascii()]
    assert cut_by("x.gguf", own) == [tokenizer.encode(text).tokens for text in own]

    # Of another script, little more than single bytes is left.
    model, foreign = unity_ggml.load("x.gguf"), " ".join(WORDS[dropped][:30])
    assert len(model.tokenize(foreign)) > 2 * len(tokenizer.encode(foreign))
    for text in foreign, "🐈 é 猫\t\n":
        assert model.detokenize(model.tokenize(text)) == text


def test_a_text_keeps_its_tokens_at_the_start_of_a_line_too(bart):
    folder, tokenizer = bart
    lines = ["through the government", "потому что 그리고"]
    Path("own.txt").write_text("\n".join(lines))
    cli("convert", folder, "--vocabulary-from=own.txt", "-o", "x.gguf", "--verify")
    texts = [*lines, *(f" {line}" for line in lines)]
    assert cut_by("x.gguf", texts) == [tokenizer.encode(text).tokens for text in texts]
    assert len(pieces_of("x.gguf")) < 400


def test_a_size_is_kept_to(bart):
    cli("convert", bart[0], "--languages=ru", "--vocabulary-size=350", "-o", "x.gguf", "--verify")
    assert len(pieces_of("x.gguf")) == 350
    assert "too small" in refusal("convert", bart[0], "--languages=ru", "--vocabulary-size=250")


@pytest.mark.parametrize("is_multilingual", [True, False])
def test_whisper_writes_what_transformers_does_without_those_tokens(
    is_multilingual, seeded_whisper
):
    folder, whisper = seeded_whisper(**({} if is_multilingual else {"is_multilingual": False}))
    arguments = "--languages=eng", "--vocabulary-size=440", "-o", "x.gguf", "--verify"
    assert "the model takes only speech" in cli("convert", folder, *arguments).stdout
    ids, pieces = whisper.tokenizer.get_vocab(), pieces_of("x.gguf")
    assert ("<|yo|>" in pieces) == is_multilingual
    assert "<|0.00|>" not in pieces

    banned = [token for piece, token in ids.items() if piece not in pieces]
    banned += whisper.model.generation_config.suppress_tokens
    samples = samples_of(CLIPS[0])
    expected = whisper.generate(samples, suppress_tokens=banned)
    found = unity_ggml.load("x.gguf").translate_audio(samples, raw=True, max_length=12)
    start = 4 if is_multilingual else 2
    assert [ids[pieces[token]] for token in found.tokens[start : start + 12]] == expected


def test_whisper_tells_of_a_language_that_it_cannot_write(whisper_file, seeded_whisper):
    samples, options = samples_of(CLIPS[0]), {"raw": True, "max_length": 3}
    heard = unity_ggml.load(whisper_file()).translate_audio(samples, **options).segments[0].language
    assert heard not in ("en", "de")

    cli("convert", whisper_file(), "--languages=eng,deu", "-o", "x.gguf")
    model = unity_ggml.load("x.gguf")

    def warnings(**asked):
        return " ".join(model.translate_audio(samples, **options, **asked).warnings)

    assert f"seems to be in {heard}, whose words were trimmed" in warnings()
    for asked in {"src_lang": "deu"}, {"tgt_lang": "eng"}, {"src_lang": "fra", "tgt_lang": "eng"}:
        assert "trimmed" not in warnings(**asked)
    message = refusal("translate", "x.gguf", "--audio", CLIPS[0], "--from=fra")
    assert "cannot write fr, as it was trimmed to de en" in message

    cli("convert", "x.gguf", "--languages=deu", "-o", "y.gguf")
    assert "cannot write en" in refusal("translate", "y.gguf", "--audio", CLIPS[0], "--to=eng")
    assert unity_ggml.verify_model("y.gguf", seeded_whisper()[0]).ok
    assert "does not transcribe fr" in refusal("convert", "x.gguf", "--languages=fra")


def test_refusals(whisper_file):
    assert "does not transcribe zul" in refusal("convert", whisper_file(), "--languages=zulu")
    save_mpt("mpt")
    assert "language model's vocabulary" in refusal("convert", "mpt", "--languages=eng")
