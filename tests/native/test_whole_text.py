"""Nothing leaves a text in silence: not a letter, a value, a sentence or its capitals."""

import random

import pytest
import sentencepiece

import unity_ggml
from tests.support import TEXT_SAMPLES, TINY
from unity_ggml import NativeError

BIRDS, OISEAUX = "Three blue birds sing.", "Trois oiseaux bleus chantent."
GOATS, CHEVRES = "Four goats sleep.", "Quatre chèvres dorment."
HOLE = "the output lacks characters that the model cannot spell"


@pytest.fixture(scope="module")
def french(model):
    return lambda text, **options: model.translate(text, tgt_lang="fra", **options)


@pytest.fixture(scope="module")
def model_input(model):
    """Checks which text the model got, by the scores that it gives to any output."""

    def check(text, expected):
        found = model.translate(text, tgt_lang="fra", max_length=3)
        wanted = model.translate(expected, tgt_lang="fra", max_length=3, raw=True)
        assert found.step_scores == wanted.step_scores
        return found

    return check


@pytest.mark.parametrize(
    "word",
    [
        *("µg", "kΩ", "π", "1920×1080", "±0.5", "2.5×3,5", "x≤y", "Dvořák", "Łukasz Żak"),
        *("90º", "20ºC", "10ⁿ"),
        *("10³", "1½", "½", "m²", "CO₂", "H₂O", "C₆H₁₂O₆", "10⁻³", "①", "㎡", "Dvor\u030cak"),
    ],
)
def test_what_the_model_cannot_read_goes_around_it(word, model_input):
    found = model_input(f"Three {word} birds sing.", "Three X1 birds sing.")
    assert f" {word}" in found
    assert not any("does not know" in warning for warning in found.warnings)


@pytest.mark.parametrize(("word", "unknown"), [("naïve", "ï"), ("鳥", "鳥"), ("Пётр", "П")])
def test_a_word_of_the_language_that_stays_untranslated_is_flagged(word, unknown, model_input):
    found = model_input(f"Three {word} birds sing.", "Three X1 birds sing.")
    assert word in found
    assert unknown in found.warnings[0].partition("does not know these characters:")[2]


def test_an_ordinal_sign_goes_to_the_model_where_the_language_has_it(model):
    found, wanted = (
        model.translate("1º gato", src_lang="spa", tgt_lang="eng", max_length=3, raw=raw)
        for raw in (False, True)
    )
    assert found.step_scores == wanted.step_scores


def test_a_prefix_keeps_the_letters_that_the_model_lacks(french):
    found = french(BIRDS, prefix="Trois ŋa ŋŋ", n_best=2, max_length=4)
    for each in found.hypotheses:
        assert each.text.startswith("Trois ŋa ŋŋ")
        assert [word.text for word in each.words] == each.text.split()
    assert HOLE not in found.warnings


def test_a_character_that_was_lost_before_stays_visible(french):
    found = french("Three bl\ufffde birds sing.")
    assert "bl\ufffde" in found
    assert found.warnings[0].endswith("\ufffd")


def test_a_text_in_an_unknown_script_is_copied_and_flagged(french):
    found = french("今天天气很好。我们去公园。")
    assert (found, found.stop_reason) == ("今天天气很好。我们去公园。", "no_input")
    assert "does not know" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Three blue birds² sing.", "Trois oiseaux bleus² chantent."),
        (f"{BIRDS}³ {GOATS}", f"{OISEAUX}³ {CHEVRES}"),
        ("Three blue birds† sing.", "Trois oiseaux bleus† chantent."),
        (f"{BIRDS[:-1]}。{GOATS}", f"{OISEAUX} {CHEVRES}"),
        (f"\u2068{BIRDS}\u2069", f"\u2068{OISEAUX}\u2069"),
    ],
)
def test_a_sign_beside_a_word_leaves_the_word_to_the_model(text, expected, french):
    found = french(text)
    assert (found, found.warnings) == (expected, [])


def test_every_unknown_character_of_any_mixture_comes_through(french):
    generator = random.Random(0)
    unknown = "µŋ³₂½×→鳥\ufffd"
    pieces = [*unknown, *"  .,1", "cats", "AB", "<b>", "</b>", "{n}", "\u00ad", "\n"]
    texts = ["".join(generator.choices(pieces, k=generator.randrange(1, 14))) for _ in range(400)]
    for source, found in zip(texts, french(texts, beam_size=1, max_length=4), strict=True):
        assert [found.count(c) for c in unknown] == [source.count(c) for c in unknown], source


@pytest.mark.parametrize(
    "text",
    [
        *("Three blue bi\u00adrds si\u00adng.", "Three b\u200blue birds s\u2060ing."),
        *("Three b\u200dlue \u200ebirds\u200e sing.", "\u202aThree blue birds sing.\u202c"),
        *("Three bl&#117;e birds si&shy;ng.", "Three blue birds sing\ufe0f."),
    ],
)
def test_invisible_characters_change_no_word(text, french):
    found = french(text)
    assert (found, found.warnings) == (OISEAUX, [])


def test_an_entity_for_a_letter_is_that_letter(model):
    found = model.translate("Quatre ch&egrave;vres dorment.", src_lang="fra", tgt_lang="eng")
    assert found == GOATS


def test_text_in_capitals_gets_the_ordinary_words_in_capitals(model):
    """German is left out, as so small a vocabulary cannot tell which of its words are nouns."""
    samples = [each for each in TEXT_SAMPLES if each["reference"] and each["src_lang"] != "deu"]
    assert len(samples) > 10
    for each in samples:
        languages = {"src_lang": each["src_lang"], "tgt_lang": each["tgt_lang"]}
        ordinary, capitals = model.translate([each["text"], each["text"].upper()], **languages)
        assert capitals == ordinary.upper()
        assert capitals.segments[0].source == each["text"].upper()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>THREE</b> BLUE BIRDS SING.", "<b>TROIS</b> OISEAUX BLEUS CHANTENT."),
        (f"{BIRDS.upper()} {GOATS}", f"{OISEAUX.upper()} {CHEVRES}"),
        (f"{BIRDS.upper()} https://a.org/b", f"{OISEAUX.upper()} https://a.org/b"),
        ("SEVEN blue birds sing.", "SEPT oiseaux bleus chantent."),
    ],
)
def test_only_what_was_in_capitals_gets_them_back(text, expected, french):
    assert french(text) == expected


def test_a_prefix_keeps_its_case_before_capitals(french):
    assert french(BIRDS.upper(), prefix="Quatre").startswith("Quatre OISEAUX")


def test_raw_gives_capitals_to_the_model(french):
    assert french(BIRDS.upper(), raw=True).upper() != OISEAUX.upper()


def test_an_acronym_stays(model_input):
    model_input("Three BBC birds sing.", "Three BBC birds sing.")


def test_an_abbreviation_in_capitals_ends_no_sentence(french):
    assert len(french("THREE BIRDS SING DR. ROTH.", max_length=2).segments) == 1


def test_a_sentence_lost_after_a_doubtful_stop_is_translated_by_itself(model, french):
    text = "Three blue birds sing b. Nine goats sleep."
    assert unity_ggml.split_sentences(text, "eng") == [text]
    assert french(text, raw=True) == OISEAUX
    texts = [GOATS, f"<i>{text}</i> {BIRDS}"]
    found = french(texts)
    assert found == [CHEVRES, f"<i>{OISEAUX} Neuf chèvres dorment.</i> {OISEAUX}"]
    assert found[1].warnings == []
    together = model.translate_to(texts, ["fra", "deu"])
    assert together == {"fra": found, "deu": model.translate(texts, tgt_lang="deu")}


def test_a_stop_that_loses_nothing_splits_nothing(french):
    assert french("Three blue birds St. sing.") == OISEAUX


@pytest.mark.parametrize(
    "text",
    [
        f"Red cats<y sing. {BIRDS} Red cats>y sing.",
        f"Red cats <y sing. {BIRDS} Red cats >y sing.",
        f"Red cats</y sing. {BIRDS} Red cats>y sing.",
    ],
)
def test_a_comparison_is_no_tag(text, french):
    assert f" {OISEAUX} " in french(text)


@pytest.mark.parametrize(
    "text",
    [
        "Cats(x)<y red and blue(x)>y sing.",
        "Cats[i]<b red and blue[j]>b sing.",
        "Cats <max red and blue >min sing.",
        "Cats <y red and blue> 3 sing.",
    ],
)
def test_the_words_between_two_comparisons_reach_the_model(text, french):
    found, changed = french([text, text.replace("red and", "white and")], max_length=3)
    assert found.step_scores != changed.step_scores


def test_a_tag_with_plain_words_stays_one_if_it_is_closed(french):
    found = french("<alert red>Three blue birds sing.</alert>")
    assert found == f"<alert red>{OISEAUX}</alert>"


@pytest.mark.parametrize(
    "tag",
    [
        *("<input disabled>", "<a href=x.html download>", "<g1 data-red>", "<b v-else>"),
        *('<a title = "Red. Blue." red>', '<a {% if red %}class="red"{% endif %}>'),
    ],
)
def test_a_tag_may_have_attributes_without_values(tag, french):
    assert french(f"Three blue birds{tag} sing.").replace(tag, "") == OISEAUX


@pytest.mark.parametrize("name", [".env", ".NET", ".config.local", ":name", "WWW.CATS.ORG"])
def test_a_name_after_a_dot_or_a_colon_is_a_mark(name, model_input):
    assert f" {name}" in model_input(f"Three {name} birds sing.", "Three X1 birds sing.")


def tables_of(state_dict):
    return {
        each.data_ptr(): each for each in state_dict.values() if each.shape == (428, 128)
    }.values()


def id_of(piece):
    return (
        sentencepiece.SentencePieceProcessor(str(TINY / "tokenizer.model")).piece_to_id(piece) + 1
    )


@pytest.fixture
def wanting_unk(state_dict, save_checkpoint):
    """Returns the tiny model, changed to write <unk> for a piece, and that piece less gladly."""

    def load(piece, share):
        for table in tables_of(state_dict):
            table[1] = table[id_of(piece)]
            table[id_of(piece)] *= share
        path = save_checkpoint(state_dict)
        return unity_ggml.load(unity_ggml.convert_model(path, "unk.gguf").path, threads=1)

    return load


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_hole_gives_way_to_a_wording_that_is_nearly_as_likely(beam_size, wanting_unk):
    model = wanting_unk("aux", 0.97)
    assert 1 in model.translate(BIRDS, tgt_lang="fra", beam_size=beam_size, raw=True).tokens
    found = model.translate([GOATS, BIRDS, BIRDS], tgt_lang="fra", beam_size=beam_size)
    assert found == [CHEVRES, OISEAUX, OISEAUX]
    assert found[1].warnings == []


def test_a_hole_without_such_a_wording_is_shown_and_flagged(wanting_unk):
    found = wanting_unk("aux", 0).translate(BIRDS, tgt_lang="fra")
    assert (found, found.warnings) == ("Trois oise\ufffd bleus chantent.", [HOLE])
    assert [word.text for word in found.hypotheses[0].words] == found.split()


def test_another_single_letter_does_not_fill_a_hole(wanting_unk):
    found = wanting_unk("è", 0.97).translate(GOATS, tgt_lang="fra")
    assert (found, found.warnings) == ("Quatre ch\ufffdvres dorment.", [HOLE])


def test_an_empty_translation_is_flagged(state_dict, save_checkpoint):
    for table in tables_of(state_dict):
        table[3] = 3 * table[id_of("▁Tr")]  # The EOS now wins where "Trois" would start.
    path = unity_ggml.convert_model(save_checkpoint(state_dict), "mute.gguf").path
    found = unity_ggml.load(path).translate(BIRDS, tgt_lang="fra", beam_size=1)
    assert (found, found.warnings) == ("", ["the model wrote nothing for a sentence"])


@pytest.mark.parametrize("text", ["今天天气很好。", "Red 今天天气 cats.", "鳥", "{}"])
def test_a_text_that_cannot_be_read_has_no_score_and_no_vector(text, model):
    with pytest.raises(NativeError, match=r"the text cannot be read.*does not know"):
        model.score(text, OISEAUX, tgt_lang="fra")
    with pytest.raises(NativeError, match="the translation cannot be read"):
        model.score(BIRDS, text, tgt_lang="fra")
    with pytest.raises(NativeError, match="the text cannot be read"):
        model.embed(text)


@pytest.mark.parametrize("text", ["Three ŋ birds sing.", "Red {cats}"])
def test_a_few_unknown_characters_flag_a_score_and_a_vector(text, model, caplog):
    sources = [BIRDS, text]
    scores = model.score(sources, [OISEAUX] * 2, tgt_lang="fra")
    assert [each.has_unknown for each in scores] == [False, True]
    model.embed(sources)
    assert [record.getMessage().endswith(repr(text)) for record in caplog.records] == [True]
