"""What `test_whole_text.py` shows on the tiny model, on t5-small with default settings."""

import pytest
import sacrebleu

import unity_ggml
from tests.support import shared
from unity_ggml import NativeError

pytestmark = pytest.mark.real_weights

UNK = 2


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    path = tmp_path_factory.mktemp("t5") / "t5.gguf"
    return unity_ggml.load(unity_ggml.convert_model("google-t5/t5-small", path, type="q8_0").path)


def news(language):
    return shared(f"real/ntrex/{language}.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Take 5 µg per day.", "Nehmen Sie 5 µg pro Tag."),
        ("The screen is 1920×1080 pixels.", "Der Bildschirm ist 1920×1080 Pixel."),
        ("José Muñoz lives here.", "José Muñoz lebt hier."),
        ("The tank holds 10³ litres.", "Der Tank hält 10³ Liter."),
        ("Add 1½ cups of flour.", "Fügen Sie 1½ Tasse Mehl hinzu."),
        ("The changes were saved.", "Die Veränderungen wurden gespeichert."),
        (
            "Fill in the form and save it as a pdf. Send it to me.",
            "Füllen Sie das Formular aus und speichern Sie es als pdf. Senden Sie es an mich.",
        ),
        ("I met Dr. Roth of the U.S. Army.", "Ich traf Dr. Roth von der US-Armee."),
        ("TAKE 5 mg PER DAY.", "NEHMEN SIE 5 mg PRO TAG."),
        ("It is called <b>.env</b> here.", "Es wird hier <b>.env</b> genannt."),
    ],
)
def test_everything_comes_through(text, expected, t5):
    found = t5.translate(text, tgt_lang="deu")
    assert (found, found.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Austria is a small country.", "\ufffdsterreich ist ein kleines Land."),
        ("Older people stay at home.", "\ufffdltere Menschen bleiben zu Hause."),
    ],
)
def test_a_letter_that_no_likely_wording_avoids_leaves_a_hole(text, expected, t5):
    found = t5.translate(text, tgt_lang="deu")
    assert found == expected
    assert "cannot spell" in found.warnings[0]


def test_comparisons_hide_no_sentence(t5):
    text = "When x<y the loop runs. The train is late. When x>y it stops."
    found = t5.translate(text, tgt_lang="deu")
    assert [each.source for each in found.segments] == unity_ggml.split_sentences(text)
    assert all(each in found for each in ("x<y", "Der Zug", "x>y"))


@pytest.mark.parametrize(
    "sentences",
    [
        ["It starts at 9 a.m.", "Sit down."],
        ["Buy a tv.", "Sit down."],
        # For the last two, the model writes a text of its own, and then a loop.
        ["Buy a tv.", "Nobody complained."],
        ["Turn on the tv.", "Good luck!"],
    ],
)
def test_a_short_sentence_after_a_doubtful_stop_is_not_lost(sentences, t5):
    found = t5.translate(" ".join(sentences), tgt_lang="deu")
    assert found == " ".join(t5.translate(sentences, tgt_lang="deu"))


def test_a_loss_that_is_not_certain_is_flagged(t5):
    found = t5.translate("She moved to the U.S. Sit down.", tgt_lang="deu")
    assert found.warnings == ["the output may lack a sentence"]


@pytest.mark.parametrize(
    "text", ["He has served in the U.S. Navy.", "He joined the U.S. Air Force."]
)
def test_a_name_after_an_abbreviation_is_no_sentence(text, t5):
    assert len(t5.translate(text, tgt_lang="deu").segments) == 1


def test_capitals_and_soft_hyphens_change_no_word(t5):
    text = "Please close the door when you leave."
    hyphenated = "The gov\u00adern\u00adment pub\u00adlished the in\u00adfor\u00adma\u00adtion."
    texts = [text, text.upper(), hyphenated, hyphenated.replace("\u00ad", "")]
    ordinary, capitals, with_hyphens, without = t5.translate(texts, tgt_lang="deu")
    assert capitals == ordinary.upper()
    assert with_hyphens == without


def test_chinese_has_no_score_and_no_vector(t5):
    with pytest.raises(NativeError, match="cannot be read"):
        t5.score("今天天气很好。", "我喜欢猫。", tgt_lang="deu")
    with pytest.raises(NativeError, match="cannot be read"):
        t5.embed("今天天气很好。")


@pytest.mark.parametrize("language", ["deu", "fra"])
def test_news_loses_no_letter_and_scores_alike_in_capitals(language, t5):
    def chrf(lines):
        found = t5.translate(lines, tgt_lang=language)
        for each in found:
            num_unknown = sum(segment.hypotheses[0].tokens.count(UNK) for segment in each.segments)
            assert each.count("\ufffd") == num_unknown
            assert each.warnings or not num_unknown
        references = [each.casefold() for each in news(language)]
        score = sacrebleu.corpus_chrf([each.casefold() for each in found], [references]).score
        print(f"chrF {score:.2f}, with {sum(bool(each.warnings) for each in found)} lines flagged")
        return score

    assert chrf(news("eng")) - 2 < chrf([line.upper() for line in news("eng")])
