"""Only language goes to the model, and everything else comes back unchanged and in place."""

import functools
import random
import re
import shutil
from xml.etree import ElementTree

import pytest
from sentencepiece import sentencepiece_model_pb2

import unity_ggml
from tests.support import TEXT_SAMPLES, TINY, cli

ENGLISH = [s["text"] for s in TEXT_SAMPLES if s["src_lang"] == "eng" and s["reference"]]
A, B = ENGLISH[:2]


@pytest.fixture(scope="module")
def french(model):
    return lambda text, **options: model.translate(text, tgt_lang="fra", **options)


@pytest.fixture(scope="module")
def reading_all(tmp_path_factory):
    """The tiny model, with characters that it lacks in the place of some of its longer pieces."""
    folder = shutil.copytree(TINY, tmp_path_factory.mktemp("marks") / "tiny")
    tokenizer = sentencepiece_model_pb2.ModelProto.FromString(
        (TINY / "tokenizer.model").read_bytes()
    )
    for piece, character in zip(tokenizer.pieces[280:], "*[]$`~|կատուलाबि्ी", strict=False):
        piece.piece = character
    (folder / "tokenizer.model").write_bytes(tokenizer.SerializeToString())
    return unity_ggml.load(unity_ggml.convert_model(folder, folder / "tiny.gguf").path, threads=1)


def filled(form, first, second):
    return form.replace("Ⓐ", first).replace("Ⓑ", second)


@pytest.mark.parametrize(
    "form",
    [
        *("<i>Ⓐ</i>", "<p>Ⓐ</p><p>Ⓑ</p>", "Ⓐ<br>Ⓑ", "**Ⓐ** Ⓑ", "_Ⓐ Ⓑ_", "[Ⓐ](a_(b).html)"),
        *("Ⓐ keeper@example.org", "https://example.org/birds?page=2 Ⓐ", "Ⓐ %s", "{user}: Ⓐ"),
        *("## Ⓐ", "    - Ⓐ", "1. Ⓐ", "- Ⓐ - Ⓑ", "17\tⒶ\tⒷ", "Ⓐ 🐈 Ⓑ", "Ⓐ[1] Ⓑ", "Ⓐ  Ⓑ  "),
        *("> > Ⓐ", "- [x] Ⓐ", "2.1. Ⓐ", "(a) Ⓐ", "•Ⓐ", "| Ⓐ | Ⓑ |", "Ⓐ\r\n\r\n  Ⓑ\r\n"),
        *("\x1b[1;31mⒶ\x1b[0m", "\x1b]8;;https://example.org\x1b\\Ⓐ\x1b]8;;\x1b\\"),
        *("👩‍👩‍👧 Ⓐ 🇫🇷👍🏽", "{\\an8}Ⓐ\\NⒷ", "{% if red %}Ⓐ{% endif %}", "Ⓐ&nbsp;Ⓑ"),
        '<ul><li title="Red cats > blue.">Ⓐ<li>Ⓑ</ul>',
        "Ⓐ<!-- Red cats sing. --> Ⓑ",
        "<script>Red cats sing.</script>Ⓐ<pre>Red cats\nsing.</pre>",
        "Ⓐ\n```text\nRed cats sing.\n```\nⒷ",
        "- Ⓐ\n  ```\n  Red cats\u200b sing.\n  ```\n- Ⓑ",
        "````\n```\nRed cats sing.\n```\n````\nⒶ",
        *("♪ Ⓐ ♪", "✓ Ⓐ", "Ⓐ :-) Ⓑ :red_cat:", "Ⓐ | Ⓑ", "Ⓐ · Ⓑ", "<% if red %>Ⓐ<% end %>"),
        *("***Ⓐ* Ⓑ**", "***Ⓐ** Ⓑ*", "**Ⓐ *Ⓑ***", "*Ⓐ **Ⓑ***", "***Ⓐ***", "<v Red>Ⓐ"),
        "{n, plural, offset:1 =0 {Ⓐ} other {Ⓑ}}",
        "{who, select,\n  red {{n, plural, one {Ⓐ} other {#}}}\n  other {Ⓑ}\n}",
    ],
)
def test_marks_around_sentences(form, french):
    found = french(filled(form, A, B))
    assert found == filled(form, french(A), french(B))
    assert found.warnings == []


@pytest.mark.parametrize(
    "text",
    [
        *("https://example.org/birds?page=2", "www.example.org", "example.org", "<a@example.org>"),
        *("{user_name}", "%s", "%(count)d", "%1$s", "{{ user.name }}", "${HOME}", "%PATH%", "{}"),
        *("`red cats`", "<code>red cats</code>", "/usr/bin/cat", "C:\\cats\\red.txt", "red_cat()"),
        *("README.md", "src/cats.py", "docs\\new.txt", "C:\\Red Cats (x86)\\new\\run.exe"),
        *("\\\\cats\\red", "cats.co.uk", "jörg@müller.de", "élise@example.fr", "__init__"),
        *("@red.cat@example.social", "--colour=red", "<@U12>", "<%= red cats %>", "#{cats}"),
        *("$(cats)", "$x^2 + y$", "$$ red $$", "<red cats>"),
        *("@keeper #birds", "--red-cats", "<x1/>", "<br/>", "&amp;", "- %s\t{n} 🐈"),
    ],
)
def test_a_text_without_language_is_unchanged(text, french):
    found = french(text)
    assert (found, found.stop_reason, found.warnings) == (text, "no_input", [])


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d",
        "50% of cats, 5 % sing",
        "2*3*4 cats",
        "f**k and s**t",
        "red [cats]",
        "$5 cats",
        "$5 or 6$ cats",
        "20 %discount",
        "%2,5 cats",
        "red[i][j] cats",
        "red `cats' and `dogs'",
        "կատու` red cats` sing",
        "red `կատու` sing",
        "~~~~ red cats ~~~~",
        "at 10:30:15 cats",
        "लाल बिल्ली | cats",
    ],
)
def test_what_only_looks_like_a_mark_is_language(text, reading_all):
    french = functools.partial(reading_all.translate, tgt_lang="fra", max_length=12)
    sources = [segment.source for segment in french(text).segments]
    assert sources == unity_ggml.split_sentences(text)
    assert french(sources[0]).tokens == french(sources[0], raw=True).tokens
    assert french(text).restored == []


@pytest.mark.parametrize("word", ["<Enter>", "<your name>", "<file_name>"])
def test_an_unknown_tag_that_nothing_closes_is_a_word(word, french):
    found = french(f"Three {word} birds sing.", prefix="Trois X1 chantent", max_length=1)
    assert (found, found.restored) == (f"Trois {word} chantent", [])


def test_an_emoji_before_a_new_sentence_ends_the_last(french):
    def sources(text):
        return [segment.source for segment in french(text).segments]

    assert sources("Red cats sing 🐈 The birds dream") == ["Red cats sing", "The birds dream"]
    for text in "I ❤️ New York", "Red cats 🐈 sing", "Red Cats™ Are here":
        assert sources(text) == [text]


def test_an_apostrophe_that_ends_a_word_is_language(french):
    assert french("Red cats&#39; birds sing.") == french("Red cats' birds sing.")
    assert french("Three &#39;red cats&#39; sing.").count("&#39;") == 2


@pytest.mark.parametrize(
    ("mark", "output", "expected"),
    [
        ("@anna", "X1s chat", "@anna s chat"),
        ("$NAME", "X1s chat", "$NAME s chat"),
        ("https://example.org/a", "le X1-chat", "le https://example.org/a chat"),
        ("www.example.org", "leX1", "le www.example.org"),
        ("{name}", "leX1s X1-chat", "le{name}s-chat"),
        ("{name}", "le x1 chante", "le {name} chante"),
        ("{name}", "le X12 chante", "le {name} 2 chante"),
        ("{name}", "le X1 .", "le {name}."),
        ("{name}", "MAX 1 X1", "MAX 1 {name}"),
    ],
)
def test_the_words_beside_a_stand_in_do_not_change_its_mark(mark, output, expected, french):
    found = french(f"Three {mark} birds sing.", prefix=output, max_length=1)
    assert (found, found.restored) == (expected, [])


@pytest.mark.parametrize("between", ["", "\u200f ", "\u200b", " \u200e"])
def test_sentences_get_the_space_that_their_language_needs(between, french):
    assert french(A + between + B) == f"{french(A)} {french(B)}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>Three blue birds sing</b>.", "<b>Trois oiseaux bleus chantent</b>."),
        ("<b>Three</b> blue birds sing.", "<b>Trois</b> oiseaux bleus chantent."),
        ("Three blue birds *sing.*", "Trois oiseaux bleus *chantent.*"),
        ("Three blue birds sing 🐈.", "Trois oiseaux bleus chantent 🐈."),
        ("Three blue birds<br>sing.", "Trois oiseaux bleus<br>chantent."),
    ],
)
def test_silent_marks_inside_a_sentence(text, expected, french):
    found = french(text)
    assert (found, found.warnings) == (expected, [])
    assert [segment.source for segment in found.segments] == [text]


def test_a_lost_placeholder_is_put_back_with_a_warning(french, tiny_file):
    """The tiny model was never taught to copy a name."""
    found = french("Three {colour} birds sing.", n_best=2)
    assert found.restored == ["{colour}"]
    assert [each.text.count(" {colour} ") for each in found.hypotheses] == [1, 1]
    result = cli("translate", tiny_file(), "Three %s birds sing.", "--to=fra")
    assert "was put back: %s" in result.stderr


def test_stand_ins_are_replaced_wherever_the_model_puts_them(french):
    """A prefix makes the model say them: out of order, respelled, and one of them twice."""
    options = {"prefix": "X2 chante X 1 X2", "max_length": 1}
    found = french("Three {a} birds {b} sing.", **options)
    assert (found, found.restored) == ("{b} chante {a}", [])
    found = french("Three %d birds %s sing.", **options)
    assert (found, found.restored) == ("%d chante %s", ["%d", "%s"])
    found = french("Three X1 birds {a} sing.", prefix="X1 X2", max_length=1)
    assert found == "X1 {a}"


def test_marks_bring_no_spaces_into_a_script_without_them(french):
    options = {"prefix": "猫猫猫猫", "max_length": 1}
    assert french("Three blue 🐈 birds sing.", **options) == "猫猫🐈猫猫"
    assert french("Three blue {n} birds sing.", **options) == "猫猫{n}猫猫"
    assert french("{n} birds sing.", **options) == "{n}猫猫猫猫"


def test_an_emoji_from_a_script_without_spaces_takes_none_away(french):
    assert french("猫🐈猫", prefix="le chat", max_length=1).split() == ["le🐈", "chat"]


def test_raw_gives_marks_to_the_model(french):
    assert "<i>" not in french(f"<i>{A}</i>", raw=True)


def with_random_marks(words, generator, names):
    if len(words) > 1 and generator.random() < 0.8:
        cut = generator.randrange(1, len(words))
        halves = (with_random_marks(half, generator, names) for half in (words[:cut], words[cut:]))
        text = generator.choice([" ", " ", " 🐈 ", "<br/>", " <m/>"]).join(halves)
    else:
        text = " ".join(words)
    name = f"g{next(names)}"
    return f"<{name}>{text}</{name}>" if generator.random() < 0.4 else text


def parents(text):
    root = ElementTree.fromstring(f"<root>{text}</root>")
    return sorted((child.tag, parent.tag) for parent in root.iter() for child in parent)


@pytest.mark.parametrize("num_sentences", [1, 2])
def test_silent_marks_keep_their_nesting_and_change_no_word(num_sentences, french):
    generator = random.Random(0)
    plain = [" ".join(generator.sample(ENGLISH, num_sentences)) for _ in range(150)]
    marked = [with_random_marks(each.split(), generator, iter(range(99))) for each in plain]
    for source, found, expected in zip(marked, french(marked), french(plain), strict=True):
        if num_sentences == 1:
            assert parents(found) == parents(source)
        else:  # Words may move into or out of a pair that runs across sentences.
            assert [tag for tag, _ in parents(found)] == [tag for tag, _ in parents(source)]
        assert found.count("🐈") == source.count("🐈")
        assert re.sub(r"<.*?>|🐈| ", "", found) == expected.replace(" ", "")


def test_any_mixture_keeps_each_placeholder_once(french):
    generator = random.Random(1)
    pieces = [
        *"  .,:*_`[]()<>&|\t\n語\ufffc\u200b",
        "<b>",
        "</b>",
        "<p>",
        "**",
        "- ",
        "cats ",
        "🐈",
    ]
    texts = []
    for _ in range(400):
        parts = [*generator.choices(pieces, k=generator.randrange(20)), "{one}", "{two}"]
        generator.shuffle(parts)
        texts.append("".join(parts))
    for source, found in zip(texts, french(texts, beam_size=1, max_length=8), strict=True):
        for mark in "{one}", "{two}", "<b>", "</b>", "<p>", "🐈":
            assert found.count(mark) == source.count(mark), source


def test_a_long_sentence_with_marks_is_cut_and_keeps_them(french):
    text = " ".join(f"red <i>cats</i> {{n{number}}}," for number in range(300))
    found = french(text, beam_size=1, max_length=8)
    assert len(found.segments) > 1
    assert sorted(re.findall(r"\{n\d+\}", found)) == sorted(re.findall(r"\{n\d+\}", text))
    assert len(parents(found)) == 300


@pytest.mark.real_weights
def test_t5_moves_marks_with_their_words():
    model = unity_ggml.load(unity_ggml.convert_model("google-t5/t5-small", "t5.gguf").path)
    expected = {
        "Hello {name}, see <b>this</b>.": "Hallo {name}, sehen Sie <b>dies</b>.",
        "Read the [user guide](a.html) before you **start the engine**.": (
            "Lesen Sie die [Bedienungsanleitung](a.html), bevor **Sie den Motor starten**."
        ),
        "Water is H<sub>2</sub>O, said the teacher[1].": (
            "Wasser ist H<sub>2</sub>O, sagte der Lehrer[1]."
        ),
        "I love 🐈 cats and dogs 🐕.": "Ich liebe 🐈 Katzen und Hunde 🐕.",
    }
    assert model.translate(expected, tgt_lang="deu") == list(expected.values())
