"""How often glossaries and bans hold on news, with the published t5-small."""

import re

import pytest

import unity_ggml
from tests.support import shared

pytestmark = pytest.mark.real_weights


@pytest.fixture
def t5():
    path = unity_ggml.convert_model("google-t5/t5-small", "t5.gguf", type="q8_0").path
    yield unity_ggml.load(path)
    path.unlink()


@pytest.fixture
def news():
    return shared("real/ntrex/eng.txt").read_text(encoding="utf-8").splitlines()[:50]


def words(text):
    return re.findall(r"\w+", text.lower())


def test_a_term_comes_out(t5, news):
    num_kept = num_guessed = 0
    for sentence in news:
        glossary = {max(words(sentence), key=len): "Fachwort"}
        found = t5.translate(sentence, tgt_lang="deu", glossary=glossary)
        num_kept += "Fachwort" in found
        num_guessed += "Fachwort" in found.restored
    print(f"the term came out in {num_kept} of {len(news)}; its place was a guess in {num_guessed}")
    assert num_kept == len(news)
    assert num_guessed <= len(news) / 5


def test_a_banned_word_stays_out(t5, news):
    num_absent = num_extended = 0
    for sentence, usual in zip(news, t5.translate(news, tgt_lang="deu"), strict=True):
        word = max(words(usual), key=len)
        found = t5.translate(sentence, tgt_lang="deu", ban=[word])
        num_absent += word not in words(found)
        num_extended += word in found.lower()
    print(
        f"the word stayed out of {num_absent} of {len(news)}; a longer one has it in {num_extended}"
    )
    assert num_absent == len(news)
