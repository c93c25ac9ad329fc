"""Subtitles from a model that gives the time of each word."""

import random
from itertools import pairwise

import pysubs2
import pytest

from unity_ggml.native_loader.results import Hypothesis, Segment, Word
from unity_ggml.subtitles import CaptionWriter, to_srt, to_vtt


def segment(words, language="en", separator=" "):
    """`words` are each a text, a start and an end."""
    text = separator.join(text for text, _, _ in words)
    best = Hypothesis(text, 0, "eos", [], [], [Word(each, 1, *times) for each, *times in words])
    return Segment("", words[0][1], words[-1][2], language, [best])


def spoken(text, start=0.0, seconds_a_word=0.3):
    """Times each word. A `|` is a pause of half a second."""
    words = []
    for word in text.split():
        end = start + (0.5 if word == "|" else seconds_a_word)
        words += [] if word == "|" else [(word, start, end)]
        start = end
    return words


def cues_of(*segments):
    events = pysubs2.SSAFile.from_string(to_srt(segments), "srt")
    return [(each.start, each.end, each.plaintext) for each in events]


def texts_of(*segments):
    return [text.replace("\n", " ") for _, _, text in cues_of(*segments)]


def test_a_cue_is_a_sentence_from_its_first_word_to_its_last():
    words = spoken("We met Dr. Watson there. | He had not slept.", start=10)
    assert cues_of(segment(words)) == [
        (10_000, 11_500, "We met Dr. Watson there."),
        (12_000, 13_200, "He had not slept."),
    ]


def test_a_long_pause_ends_a_cue_and_a_short_one_does_not():
    words = spoken("and the winner | is | | | the very last one")
    assert cues_of(segment(words)) == [
        (0, 1700, "and the winner is"),
        (3200, 4400, "the very last one"),
    ]


def test_a_long_sentence_breaks_at_a_clause_or_else_at_a_pause():
    first, second = "When the storm had passed at last", "the keeper went down to the shore"
    rest = "and counted the birds that were left"
    assert texts_of(segment(spoken(f"{first}, {second} {rest}")))[0] == f"{first},"
    assert texts_of(segment(spoken(f"{first} {second} | {rest}")))[1] == rest


def test_a_little_word_stays_with_the_next():
    text = "It was reserved for the founders of the later century to produce letters of a new kind"
    lines = [line for _, _, cue in cues_of(segment(spoken(text))) for line in cue.split("\n")]
    assert len(lines) > 2
    assert not {line.split()[-1] for line in lines} & {"for", "the", "of", "to", "a"}


def test_a_word_that_took_the_pause_before_it_starts_a_cue():
    start = "Several older keepers counted every single bird"
    rest = "while younger people watched from their boats nearby"
    before = spoken(start)
    for seconds, first_cue in (0.3, f"{start} there"), (1, start):
        on = before[-1][2]
        words = [*before, ("there", on, on + seconds), *spoken(rest, on + seconds)]
        assert texts_of(segment(words))[0] == first_cue


def test_no_word_is_left_alone_unless_it_is_a_sentence():
    for text, first_line in [
        ("meandering, white lines or rivers in the page.", "meandering, white lines"),
        ("Absolutely. White lines are rivers in the page.", "Absolutely."),
    ]:
        assert cues_of(segment(spoken(text)))[0][2].split("\n")[0] == first_line


def test_an_abbreviation_is_no_place_to_break():
    text = "Late in the evening we were taken to see Dr. Watson in his rooms above the old bakery."
    assert not texts_of(segment(spoken(text)))[0].endswith("Dr.")


def test_slow_speech_is_divided_by_time_and_a_slow_word_stays_whole():
    assert len(cues_of(segment(spoken("one two three four", seconds_a_word=2)))) == 2
    assert cues_of(segment([("Gooooal!", 1, 15)])) == [(1000, 8000, "Gooooal!")]


def test_a_brief_sentence_joins_the_next_or_stays_on():
    assert texts_of(segment(spoken("No. I never saw him."))) == ["No. I never saw him."]
    windows = segment(spoken("No.")), segment(spoken("I never saw him.", start=0.5))
    assert cues_of(*windows) == [(0, 800, "No."), (800, 1700, "I never saw him.")]


def test_japanese_keeps_its_own_spacing():
    pieces = ["番人", "は", "National", " Park", "へ", "行った。", "鳥", "を", "数えた。"]
    words = [(text, index / 2, index / 2 + 0.5) for index, text in enumerate(pieces)]
    assert cues_of(segment(words, "ja", "")) == [
        (0, 3000, "番人はNational Parkへ行った。"),
        (3000, 4500, "鳥を数えた。"),
    ]


def test_each_segment_is_written_as_it_comes():
    written = []
    CaptionWriter("srt", written.append).add(segment(spoken("Yes.")))
    assert written == ["1\n00:00:00,000 --> 00:00:00,800\nYes.\n\n"]


def test_text_stays_text():
    segments = [segment(spoken("<b>a --> b"))]
    assert to_vtt(segments).endswith("\n&lt;b&gt;a --&gt; b\n\n")
    assert "<b>" not in to_srt(segments) and to_srt(segments).count("-->") == 1


def test_a_text_that_was_edited_keeps_the_time_of_its_segment():
    best = Hypothesis("Other words.", 0, "eos", [], [], [Word("Some", 1, 1, 3)])
    assert cues_of(Segment("", 1, 3, "haw", [best])) == [(1000, 3000, "Other words.")]


@pytest.mark.parametrize("separator", [" ", ""])
def test_any_words_at_any_times_fit(separator):
    generator = random.Random(0)
    pieces = [
        "a",
        "Word",
        "x" * 99,
        "so,",
        "No.",
        ".",
        "猫",
        "。",
        "「",
        "ที่",
        "b c",
        "e" + "\u0301" * 60,
    ]
    for _ in range(60):
        segments, time = [], generator.uniform(0, 5000)
        for _ in range(2):
            words = []
            for text in generator.choices(pieces, k=generator.randrange(1, 12)):
                start = time + generator.choice([0, 0, 0, -0.1, 0.4, 9])
                time = start + generator.choice([0, 0.02, 0.3, 0.3, 12])
                words.append((text, start, time))
            segments.append(segment(words, separator=separator))
        cues = cues_of(*segments)
        for start, end, text in cues:
            assert 800 <= end - start <= 7000
            assert text.count("\n") <= 1 and all(1 <= len(line) <= 42 for line in text.split("\n"))
        assert all(before[1] <= after[0] for before, after in pairwise(cues))
        shown = "".join(text for _, _, text in cues)
        assert "".join(shown.split()) == "".join(each.text for each in segments).replace(" ", "")


def test_ordinary_speech_keeps_the_times_of_its_words():
    generator = random.Random(1)
    pieces = ["the", "keeper", "counted", "of", "birds", "shore,", "|", "left. Then"]
    for _ in range(40):
        text = " ".join(["So", *generator.choices(pieces, [4, 4, 4, 4, 4, 2, 1, 1], k=70)])
        words = spoken(text, generator.randrange(3600), generator.choice([0.25, 0.4, 0.6]))
        remaining, last_end = iter(words), 0
        for start, end, shown in cues_of(segment(words)):
            own = [next(remaining) for _ in shown.split()]
            assert shown.split() == [text for text, _, _ in own]
            first, last = round(1000 * own[0][1]), round(1000 * own[-1][2])
            assert start == max(first, last_end) < first + 800
            assert end == max(last, start + 800)
            assert all(after[1] - before[2] < 1.001 for before, after in pairwise(own))
            last_end = end
        assert next(remaining, None) is None
