import html
import random
import re

import pysubs2
import pytest

from tests.helpers.translators import MARKUP, sent, translated, upper


def srt(*texts, step=2):
    return "".join(
        f"{number + 1}\n00:{number * step // 60:02}:{number * step % 60:02},000 -->"
        f" 00:{number * step // 60:02}:{number * step % 60 + 1:02},900\n{text}\n\n"
        for number, text in enumerate(texts)
    )


def vtt(*texts):
    return "WEBVTT\n\n" + re.sub(r",(?=\d00)", ".", srt(*texts))


def ass(*texts, styles="AAAA"):
    events = [
        f"Dialogue: 0,0:00:0{2 * number}.00,0:00:0{2 * number + 1}.90,{style},,0,0,0,,{text}\n"
        for number, (text, style) in enumerate(zip(texts, styles, strict=False))
    ]
    return (
        "[Script Info]\nTitle: Birds\n\n[V4+ Styles]\n\n[Events]\n"
        "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
        "Comment: 0,0:00:00.00,0:00:01.00,A,,0,0,0,,Check this.\n" + "".join(events)
    )


@pytest.mark.parametrize(
    ("cues", "texts"),
    [
        (["Three blue\nbirds sing."], ["Three blue birds sing."]),
        (["Three blue", "birds sing."], ["Three blue birds sing."]),
        (
            ["It rains. Three blue", "birds sing. Go!"],
            ["It rains.", "Three blue birds sing.", "Go!"],
        ),
        (["<i>Three blue</i>\n<i>birds</i>", "<i>sing.</i>"], ["Three blue birds sing."]),
        (["- Who sings\n- Three blue", "birds."], ["Who sings", "Three blue birds."]),
        (["Three blue", "-Birds?"], ["Three blue", "Birds?"]),
        (["[door slams]", "Who is\nJOHN: me"], ["[door slams]", "Who is", "JOHN: me"]),
        (["<i>Three blue</i>", "birds sing."], ["Three blue", "birds sing."]),
        (["{\\an8}Three <b>blue</b> birds."], ["Three <g1>blue</g1> birds."]),
        (["三羽の青い\n鳥が", "歌う。"], ["三羽の青い鳥が歌う。"]),
        (
            ["<font color=red>If x<y it runs, and if x>y not.</font>"],
            ["If x<y it runs, and if x>y not."],
        ),
        (["♪ ♪", "1984"], []),
    ],
)
def test_the_model_gets_whole_sentences(cues, texts):
    assert sent(srt(*cues), ".srt") == texts


def test_pauses_voices_and_styles_part_sentences():
    apart = ["Three blue", "birds sing."]
    assert sent(srt(*apart, step=10), ".srt") == apart
    assert sent(vtt("<v Ann>Three blue", "<v Bo>birds sing."), ".vtt") == apart
    assert sent(vtt("<v Ann>Three blue", "<v Ann>birds sing."), ".vtt") == [" ".join(apart)]
    assert sent(ass(*apart, styles="AB"), ".ass") == apart
    assert sent(ass(*apart), ".ass") == [" ".join(apart)]


def test_cues_without_punctuation_are_joined_within_bounds():
    texts = sent(srt(*(f"bird number {number}" for number in range(24))), ".srt")
    assert [text.count("bird") for text in texts] == [8, 8, 8]


@pytest.mark.parametrize(
    ("translation", "cues"),
    [
        ("aa bb cc dd ee ff gg hh", ["aa bb cc dd", "ee ff gg hh"]),
        ("aa bb cc dd ee, ff gg hh ii jj kk ll", ["aa bb cc dd ee,", "ff gg hh ii jj kk ll"]),
        ("一二三四五六七，八九十百千。", ["一二三四五六七，", "八九十百千。"]),
        ("Ils chantent !", ["Ils", "chantent !"]),
    ],
)
def test_a_sentence_is_shared_out_at_words_and_clauses(translation, cues):
    source = srt("Three blue", "birds sing")
    assert translated(source, ".srt", lambda _: translation).text == srt(*cues)


def test_dots_that_link_cues_stay_with_the_cues():
    answers = {"Three blue birds sing.": "Trois oiseaux bleus chantent."}
    result = translated(srt("Three blue...", "...birds sing."), ".srt", answers)
    assert result.text == srt("Trois oiseaux...", "...bleus chantent.")


def test_tags_are_balanced_in_each_cue():
    source = srt("Three <b>blue</b>", "birds sing")
    result = translated(source, ".srt", lambda _: "aa <g1>bb cc</g1> dd")
    assert result.text == srt("aa <b>bb</b>", "<b>cc</b> dd")


def test_too_few_words_leave_no_cue_empty():
    answers = {"Thank you very much.": "Merci.", "Thank you": "Merci", "very much.": "bien."}
    assert translated(srt("Thank you", "very much."), ".srt", answers).text == srt("Merci", "bien.")


def test_no_word_is_lost_and_no_cue_is_empty():
    generator = random.Random(0)
    for _ in range(100):
        cues = [
            " ".join(["word"] * generator.randint(1, 7)) for _ in range(generator.randint(1, 6))
        ]
        words = [
            generator.choice(["a", "bcd,", "efghijklmnop"]) for _ in range(generator.randint(6, 40))
        ]
        result = translated(srt(*cues), ".srt", {" ".join(cues): " ".join(words)})
        texts = [event.text for event in pysubs2.SSAFile.from_string(result.text)]
        assert len(texts) == len(cues)
        assert " ".join(texts).split(" ") == words


@pytest.mark.parametrize("number", ["", "7\n", " 07 \n", "#2\n", "2.\n", "cue two\n"])
@pytest.mark.parametrize("gap", ["\n\n", "\n \n\n"])
def test_loose_numbering(number, gap):
    layout = "00:00:01,000 --> 00:00:02,000\n{}" + gap + number + "0:0:2.0 --> 0:0:3.0 X1:4\n{}"
    source = layout.format("Three blue", "birds sing.")
    assert sent(source, ".srt") == ["Three blue birds sing."]
    assert translated(source, ".srt").text == layout.format("THREE BLUE", "BIRDS SING.")


def test_webvtt_keeps_all_but_language():
    layout = (
        "WEBVTT - birds\nKind: captions\n\nREGION\nid:top\n\nSTYLE\n::cue {{ color: red }}\n\n"
        "NOTE check this\n\nfirst cue\n00:01.000 --> 00:02.000 region:top align:left\n"
        "<v.loud Ann Lee>{} <ruby>{}<rt>tori</rt></ruby> <00:01.500><c.red>{}</c> &amp; {}.</v>\n"
    )
    words = ["three", "birds", "sing", "fly"]
    assert translated(layout.format(*words), ".vtt").text == layout.format(*map(upper, words))


def test_a_cue_with_a_mistyped_time_is_translated_alone():
    source = vtt("Three blue", "birds sing.").replace("--> 00:", "--> :", 1)
    assert sent(source, ".vtt") == ["Three blue", "birds sing."]


def test_substation_keeps_overrides_and_drawings():
    def document(change):
        return ass(
            "{\\pos(1,2)}{note}"
            + change("one, two")
            + "\\N"
            + change("three")
            + "\\h"
            + change("four."),
            "{\\p1}m 0 0 l 9 9{\\p0}",
            "{\\k20}" + change("birds ") + "{\\k30}" + change("sing."),
        )

    assert translated(document(str), ".ass").text == document(str.upper)


def test_substation_italics_follow_their_words():
    answers = {"The <g1>blue</g1> bird.": "L'oiseau <g1>bleu</g1>."}
    result = translated(ass("The {\\i1}blue{\\i0} bird."), ".ass", answers)
    assert result.text == ass("L'oiseau {\\i1}bleu{\\i0}.")


def test_translations_do_not_become_markup():
    def shown(source, suffix):
        result = translated(source, suffix, lambda _: MARKUP)
        [event] = pysubs2.SSAFile.from_string(result.text).get_text_events()
        return event.text

    assert html.unescape(shown(vtt("Birds."), ".vtt")) == MARKUP
    subrip = shown(srt("Birds."), ".srt")
    assert subrip.replace("\u2060", "") == MARKUP
    assert not re.search(r"<b|-->|\{f|\\N", subrip)
    substation = pysubs2.SSAEvent(text=shown(ass("Birds."), ".ass")).plaintext
    assert substation.replace("\u2060", "") == MARKUP.replace("{f}", "｛f｝")


ROLLED = {"Three blue birds sing in the garden.": "Trois oiseaux bleus chantent dans le jardin."}
ROLLED_LINES = {
    "a": ("Three blue birds", "Trois oiseaux bleus"),
    "b": ("sing in", "chantent"),
    "c": ("the garden.", "dans le jardin."),
}


@pytest.mark.parametrize(
    "cues",
    [
        ["a", "ab", "bc", "c"],
        ["ab", "bc"],
        ["a", "ab", "abc"],
        ["a", "a", "ab", "b", "bc"],
    ],
)
@pytest.mark.parametrize(
    ("layout", "suffix", "line_break"),
    [(srt, ".srt", "\n"), (vtt, ".vtt", "\n"), (ass, ".ass", "\\N")],
)
def test_each_line_of_rolling_captions_is_translated_once(cues, layout, suffix, line_break):
    def document(side):
        texts = [line_break.join(ROLLED_LINES[name][side] for name in cue) for cue in cues]
        return ass(*texts, styles="A" * 9) if layout is ass else layout(*texts)

    assert translated(document(0), suffix, ROLLED).text == document(1)
    assert translated(document(0), suffix, str).text == document(0)


def test_a_repeated_line_keeps_its_own_tags():
    layout = " \n{0}<00:00:00.500><c> {1}</c>", "{0} {1}\n ", "<i>{0} {1}</i>\n{2}"
    source = vtt(*(cue.format("blue", "birds", "sing") for cue in layout))
    assert sent(source, ".vtt") == ["blue birds sing"]
    result = translated(source, ".vtt", lambda _: "bleus oiseaux sont").text
    assert re.sub(r"</?c>|<[\d:.]+>", "", result) == vtt(
        " \nbleus oiseaux", "bleus oiseaux\n ", "<i>bleus oiseaux</i>\nsont"
    )
    assert re.findall("<[^>]*>", result) == re.findall("<[^>]*>", source)


def test_a_line_that_grows_is_translated_when_it_is_whole():
    source = srt("Blue", "Blue birds", "Blue birds sing.", "Blue birds sing.\nGo!")
    result = translated(source, ".srt", {"Blue birds sing.": "Aaaa bbbbb cccc.", "Go!": "Va!"})
    assert result.text == srt("Aaaa", "Aaaa bbbbb", "Aaaa bbbbb cccc.", "Aaaa bbbbb cccc.\nVa!")


def test_a_line_after_a_pause_is_no_repetition():
    source = srt("I think that\nyou are right.", "you are right.", step=10)
    assert sent(source, ".srt") == ["I think that you are right.", "you are right."]


def test_captions_roll_on_after_a_pause():
    source = srt("Blue birds", "Blue birds\nsing well.", "sing well.\nGo!")
    source = source.replace("00:00:04,", "00:00:14,").replace("00:00:05,", "00:00:15,")
    assert sent(source, ".srt") == ["Blue birds sing well.", "Go!"]


def test_a_webvtt_header_names_the_target_language():
    source = "WEBVTT\nKind: captions\nLanguage: en\n\n00:01.000 --> 00:02.000\nBirds\n"
    expected = source.replace(": en", ": de").replace("Birds", "BIRDS")
    assert translated(source, ".vtt", tgt_lang="deu").text == expected
