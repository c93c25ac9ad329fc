"""Banned words and glossaries."""

import re
import sys
import unicodedata
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers import bart_models
from tests.helpers.t5_models import TEXTS, save_t5
from tests.support import GOLDENS, TEXT_SAMPLES, cli, refusal
from unity_ggml import NativeError, UnityError
from unity_ggml.corpus.glossary_file import read_glossary

SENTENCE, TRANSLATION = "Three blue birds sing.", "Trois oiseaux bleus chantent."
CLIP = GOLDENS / "audio" / "s00_eng.wav"


def words(text):
    return re.findall(r"\w+", text.lower())


@pytest.mark.parametrize("beam_size", [1, 5])
@pytest.mark.parametrize("search_rule", ["fairseq2", "transformers"])
def test_no_hypothesis_has_a_banned_word(beam_size, search_rule, model):
    options = {"beam_size": beam_size, "n_best": beam_size, "search_rule": search_rule}
    options |= {"tgt_lang": "fra", "max_length": 30}
    for sample in TEXT_SAMPLES[:6]:
        ban = words(model.translate(sample["text"], **options))[::2]
        found = model.translate(sample["text"], ban=ban, **options)
        assert found
        for segment in found.segments:
            for hypothesis in segment.hypotheses:
                assert set(ban).isdisjoint(words(hypothesis.text))


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_word_may_contain_a_banned_one(beam_size, model):
    options = {"tgt_lang": "fra", "beam_size": beam_size}
    ban = ["oiseau", "bleu", "chante", "rois", "T", "bleus oiseaux"]
    assert model.translate(SENTENCE, ban=ban, **options) == TRANSLATION
    assert "oiseaux bleus" not in model.translate(SENTENCE, ban="OISEAUX  Bleus", **options)


@pytest.mark.parametrize("force_eos", [True, False])
def test_the_length_limit_leaves_no_banned_word(force_eos, model):
    options = {"tgt_lang": "fra", "search_rule": "transformers", "force_eos": force_eos}
    for max_length in range(1, 9):
        ban = words(model.translate(SENTENCE, max_length=max_length, **options))[-1:]
        found = model.translate(SENTENCE, max_length=max_length, ban=ban, **options)
        assert set(ban).isdisjoint(words(found))


def test_a_ban_holds_for_speech_and_in_raw_mode(model):
    ban = words(model.translate_audio(CLIP, tgt_lang="deu"))[:2]
    assert set(ban).isdisjoint(words(model.translate_audio(CLIP, tgt_lang="deu", ban=ban)))
    assert "bleus" not in words(model.translate(SENTENCE, tgt_lang="fra", raw=True, ban=["bleus"]))


@pytest.mark.parametrize("save", [save_t5, bart_models.save_random_model])
def test_models_that_take_a_text_whole(save):
    save("source")
    native = unity_ggml.load(unity_ggml.convert_model("source"))
    options = {"max_length": 20, "min_length": 20, "beam_size": 1, "no_repeat_ngram": 2}
    ban = words(native.translate(TEXTS[0], **options))
    assert ban
    assert set(ban).isdisjoint(words(native.translate(TEXTS[0], ban=ban, **options)))
    with pytest.raises(NativeError, match=r"a glossary .*(a prompt|each text whole)"):
        native.translate(TEXTS[0], glossary={"house": "Haus"})


def glossed(model, text, glossary):
    return model.translate(text, tgt_lang="fra", glossary=glossary, max_length=30)


@pytest.mark.parametrize(
    ("text", "glossary", "expected"),
    [
        ("birds", {"birds": "A"}, "A"),
        ("Birds!", {"birds": "A"}, "A!"),
        ("Birds, birds", {"birds": "A", "Birds": "B"}, "B, A"),
        ("blue\u00a0 birds, blue", {"blue": "A", "blue birds": "B", "birds": "C"}, "B, A"),
        ("blue\nbirds", {"blue": "A", "blue birds": "B", "birds": "C"}, "A\nC"),
        ("Blue Birds, BLUE BIRDS", {"blue birds": "A"}, "A, A"),
        ("IT, It, it", {"IT": "A", "it": "B"}, "A, B, B"),
        ("ΟΔΟΣ", {"οδος": "A"}, "A"),
        ("a b c", {"a b": "A", "b c": "B", "c": "C"}, "A C"),
        ("東京タワー、東京", {"東京": "A", "東京タワー": "B"}, "B、A"),
        ("<b>Save</b>, %d%%", {"<b>Save</b>": "A", "%d%%": "%d %%"}, "A, %d %%"),
        ("<b>Save</b>", {"<b>Save": "A", "Save</b>": "B", "Save": "C"}, "<b>C</b>"),
        ("U.S.", {"U.S.": "USA"}, "USA."),
        ("U.S.", {"U.S.": "É.-U."}, "É.-U."),
        ("birds", {"birds": "blue", "blue": "A"}, "blue"),
        ("我的猫", {"我的": "my", "猫": "cat"}, "my cat"),
        ("cafe\u0301, café", {"café": "A"}, "A, A"),
        ("l\u2019eau", {"l'eau": "A"}, "A"),
        ("C++, Node.js", {"C++": "A", "Node.js": "B"}, "A, B"),
        ("<b>b</b> `b` {b} http://a.org/b", {"b": "<&>"}, "<b><&></b> `b` {b} http://a.org/b"),
    ],
)
def test_finding_terms(text, glossary, expected, model):
    found = glossed(model, text, glossary)
    assert found == expected
    assert [segment.source for segment in found.segments] == [text]


def test_a_term_is_a_whole_word_and_a_name_keeps_its_capital(model):
    glossary = {"bird": "A", "lue": "B", "Sing": "C", "blue birds s": "D"}
    assert glossed(model, SENTENCE, glossary) == TRANSLATION


def test_a_term_leaves_its_sentence_the_full_stop(model):
    found = glossed(model, "Four goats see the U.S. The birds sing.", {"U.S.": "USA"})
    sources = [segment.source for segment in found.segments]
    assert sources == ["Four goats see the U.S.", "The birds sing."]


def test_a_large_glossary(model):
    glossary = {f"term {number}": f"T{number}" for number in range(100_000)}
    assert glossed(model, "term 7, Term 77777, term 99999", glossary) == "T7, T77777, T99999"


def test_a_glossary_that_changes_between_calls(model):
    glossary = {"birds": "A"}
    assert glossed(model, "birds", glossary) == "A"
    glossary["birds"] = "B"
    assert glossed(model, "birds", glossary) == "B"


def test_a_translation_stays_text_in_a_page(model):
    Path("in.html").write_text("<p>birds</p>")
    glossary = {"birds": "<script>R&D</script>"}
    unity_ggml.translate_document(model, "in.html", "out.html", tgt_lang="fra", glossary=glossary)
    assert Path("out.html").read_text() == "<p>&lt;script&gt;R&amp;D&lt;/script&gt;</p>"


def test_every_alphabet_has_its_capitals(model):
    letters = [
        letter
        for letter in map(chr, range(sys.maxunicode + 1))
        if letter.isalpha() and letter.upper() != letter == letter.upper().lower()
        if unicodedata.is_normalized("NFKC", letter)
    ]
    glossary = {f"{letter}q": str(ord(letter)) for letter in letters}
    found = glossed(model, [f"{letter.upper()}q" for letter in letters], glossary)
    assert found == list(glossary.values())


def test_a_term_goes_through_the_model_as_a_placeholder_does(model):
    sentences = ["Three <b>blue birds</b> sing.", "Four goats see two birds and a cow."]
    found = glossed(model, " ".join(sentences), {"birds": "petits moineaux"})
    assert found.count("petits moineaux") == 2
    assert [segment.source for segment in found.segments] == sentences
    marked = model.translate(" ".join(sentences).replace("birds", "{x}"), tgt_lang="fra")
    assert [each.hypotheses[0].tokens for each in found.segments] == [
        each.hypotheses[0].tokens for each in marked.segments
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ban": [" "]}, "ban: a term must not be blank"),
        ({"ban": ["a" * 201]}, "at most 200 characters"),
        ({"ban": ["a\nb"]}, "line break"),
        ({"ban": ["trois"], "prefix": "Trois"}, "the prefix 'Trois' has a banned word"),
        ({"ban": ["b"], "glossary": {"a": "b c"}}, "translation 'b c' has a banned word"),
        ({"glossary": {"a": " "}}, "'a' has no translation"),
        ({"glossary": {"a": "b", " a": "c"}}, "two translations"),
        ({"glossary": {"a": "b"}, "raw": True}, "raw mode"),
        ({"glossary": {"a": None}}, "only strings"),
        ({"glossary": "terms.tsv"}, "must be a dict"),
        ({"ban": iter(["a"])}, "must be a list"),
    ],
)
def test_refusals(options, message, model):
    with pytest.raises((NativeError, TypeError), match=message):
        model.translate(SENTENCE, tgt_lang="fra", **options)


def test_what_has_no_source_text_is_refused(model):
    with pytest.raises(NativeError, match="cannot be used with a recording"):
        model.translate_audio(CLIP, glossary={"a": "b"})
    with pytest.raises(NativeError, match="need a model's vocabulary"):
        unity_ggml.beam_search(lambda *_: [[0, 0]], [[0]], 2, eos=1, ban=["a"])


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("cat\tchat\nhot dog\thot-dog, à emporter\n", "utf-8"),
        ('cat,chat\r\nhot dog,"hot-dog, à emporter"\r\n', "utf-8-sig"),
        ("Source;Target;\r\ncat;chat;\r\n;;\r\n\r\nhot dog;hot-dog, à emporter;", "utf-8"),
        ("target;source\nchat;cat\nhot-dog, à emporter;hot dog\n", "utf-8"),
        ("id;Term;;Translation;Note\n1;cat;;chat\n2;hot dog;;hot-dog, à emporter;food", "utf-8"),
        ('sep=;\n"cat";"chat"\n"hot dog";"hot-dog, à emporter"', "utf-8"),
        ('English\tFrench\r\ncat\tchat\r\nhot dog\t"hot-dog, à emporter"\r\n', "utf-8"),
        ('en,fr\r cat , chat\rcat,chat\rhot dog, "hot-dog, à emporter"\r', "utf-8"),
    ],
)
def test_a_glossary_as_people_save_it(content, encoding):
    Path("terms.csv").write_bytes(content.encode(encoding))
    assert read_glossary("terms.csv") == {"cat": "chat", "hot dog": "hot-dog, à emporter"}


def test_typed_quotation_marks_stay():
    Path("terms.tsv").write_text('"Smart" TV\ttélé\n', encoding="utf-8")
    assert read_glossary("terms.tsv") == {'"Smart" TV': "télé"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat,chat\n\ndog\n", "line 3: expected a term and its translation"),
        (b"cat,chat\ndog,chien,noun\n", "line 2: expected"),
        (b"cat,chat,noun\n", "head the two with source and target"),
        (b"Our terms\ncat,chat\n", "line 1: .* only 'Our terms'"),
        (b"id,source,target\n1,cat\n", "line 2: expected"),
        (b"source,target\ncat,chat,matou\n", "line 2: expected"),
        (b"cat,chat\n,chien\n", "line 2: expected"),
        (b'cat,"chat\ndog,chien\n', "line 1: expected"),
        (b"cat;chat, matou\n", "commas and by semicolons alike"),
        (b"cat,chat\ncat,matou\n", "line 2: 'cat' has two translations"),
        (b"tea,th\xe9\n", "not UTF-8"),
        ("cat\tchat\n".encode("utf-16-le"), "encoding utf-16le"),
        (b"\n", "has no terms"),
    ],
)
def test_an_unclear_glossary(content, message):
    Path("terms.csv").write_bytes(content)
    with pytest.raises(UnityError, match=message):
        read_glossary("terms.csv")


def test_the_flags(model, tiny_file):
    Path("terms.tsv").write_text("birds\tmoineaux\n")
    Path("in.txt").write_text(f"{SENTENCE}\n")
    command = "translate", tiny_file("f32", "gguf"), "--to", "fra", "--input", "in.txt"
    flags = "--ban", "trois", "--ban", "bleus", "--glossary", "terms.tsv"
    options = {"ban": ["trois", "bleus"], "glossary": {"birds": "moineaux"}}
    expected = model.translate(SENTENCE, tgt_lang="fra", **options)
    assert "moineaux" in expected
    assert cli(*command, *flags).stdout == f"{expected}\n"
    cli(*command, *flags, "-o", "out.txt")
    assert Path("out.txt").read_text(encoding="utf-8") == f"{expected}\n"
    assert "would be lost" in refusal(*command, *flags, "-o", "terms.tsv")
    assert "other.tsv: No such file" in refusal(*command, "--glossary", "other.tsv")
