"""Long recordings, guards and word times, with the published whisper-tiny and whisper-base."""

import difflib
import functools
import re
from itertools import accumulate, islice

import numpy as np
import pytest
import transformers

import unity_ggml
from tests.helpers.onednn import on_onednn
from tests.helpers.sounds import (
    NOT_SPEECH,
    at_level,
    joined,
    pink_noise,
    synthetic,
    transcribed_clips,
)
from tests.support import shared

pytestmark = pytest.mark.real_weights
RATE = 16000


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    @functools.cache
    def load(size):
        path = tmp_path_factory.mktemp("whisper") / f"{size}.gguf"
        unity_ggml.convert_model(f"openai/whisper-{size}", path, type="q8_0")
        return unity_ggml.load(path)

    return load


def clips(start, first, end, step=1):
    return list(islice(transcribed_clips(shared("real/speech"), start), first, end, step))


def plain_words(text):
    return re.sub(r"[^\w\s]", "", text.lower().replace("-", " ")).split()


def lost_or_added(found, expected):
    """The length of each run of words that one text has more than the other."""
    changes = difflib.SequenceMatcher(None, plain_words(found), plain_words(expected), False)
    return [abs((i2 - i1) - (j2 - j1)) for _, i1, i2, j1, j2 in changes.get_opcodes()]


def words_of(translation):
    return [word for segment in translation.segments for word in segment.hypotheses[0].words]


@pytest.mark.parametrize("kind", ["silence", "noise", *NOT_SPEECH])
@pytest.mark.parametrize(
    ("size", "options"), [("tiny", {}), ("base", {"src_lang": "en", "prompt": "Anna and Ben"})]
)
def test_a_minute_without_speech_gives_no_text(published, size, options, kind):
    noise = np.random.default_rng(0).normal(size=60 * RATE)
    sound = synthetic(kind, 60) if kind in NOT_SPEECH else 0.1 * noise * (kind == "noise")
    assert published(size).translate_audio(sound, **options) == ""


def test_a_warning_counts_the_music_even_if_there_is_nothing_else(published):
    found = published("tiny").translate_audio(synthetic("piano", 10))
    assert found.warnings == [
        "no speech was found",
        "10 s of sound were left out as music or noise",
    ]


def test_speech_between_music_is_kept_and_nothing_is_added(published):
    speech, text = joined(clips("LJ", 70, 72))
    sound = np.concatenate([synthetic("piano", 20), speech, synthetic("band", 25)])
    found = published("base").translate_audio(sound)
    assert max(lost_or_added(found, text)) <= 1
    assert 19 < words_of(found)[0].start < 21


def brief_speech():
    """Three seconds of speech in the middle of a window, at about -23 dB."""
    ((samples, _),) = clips("LJ", 31, 32)
    return np.pad(at_level(samples, -23.1)[: 3 * RATE], 200_000)


@pytest.mark.parametrize("kind", ["piano", "band"])
def test_a_few_words_in_much_music_are_kept(published, kind):
    """In the whole window, alignment puts the words on the music."""
    speech = brief_speech()
    found = published("base").translate_audio(
        speech + at_level(synthetic(kind, 30)[: len(speech)], -33.1)
    )
    assert found.startswith("The paper used for printing")
    assert 12.5 < words_of(found)[1].start < 13.5


@pytest.mark.parametrize("db", [-23, -53])
def test_speech_in_noise_as_loud_as_itself_is_heard_however_quiet(published, db):
    speech = brief_speech()
    sound = (speech + at_level(pink_noise(len(speech)), -23)) * 10 ** ((db + 23) / 20)
    assert published("base").translate_audio(sound, src_lang="en") != ""


def test_music_behind_a_pause_is_not_taken_for_lost_speech(published):
    speech, text = joined(clips("LJ", 70, 73), 3)
    found = published("base").translate_audio(speech + synthetic("band", 40)[: len(speech)] / 10)
    assert max(lost_or_added(found, text)) <= 1
    assert (len(found.segments), found.warnings) == (1, [])


@pytest.mark.parametrize("pause_seconds", [0, 0.3, 3])
def test_no_word_is_lost_or_repeated_at_a_cut(published, pause_seconds):
    """It counts letters, so that a word which the model only misspells makes no difference."""
    samples, text = joined(clips("LJ", 68, 78), pause_seconds)
    segments = published("base").translate_audio(samples).segments
    assert len(segments) >= 3
    parts = ["".join(plain_words(segment.text)) for segment in segments]
    matcher = difflib.SequenceMatcher(None, "".join(parts), "".join(plain_words(text)), False)
    anchors = [block for block in matcher.get_matching_blocks() if block.size >= 4]
    for cut in accumulate(map(len, parts[:-1])):
        before = [block for block in anchors if block.a < cut][-1]
        after = next(block for block in anchors if block.a + block.size > cut)
        assert abs((after.a - before.a) - (after.b - before.b)) <= 1


def test_what_is_really_said_again_is_written_again(published):
    model = published("base")
    ((samples, _),) = clips("LJ", 70, 71)
    fourth = words_of(model.translate_audio(samples))[4]
    phrase = samples[: int(fourth.end * RATE)]
    found = model.translate_audio(joined([(phrase, "")] * 8, 0.6)[0], src_lang="en")
    assert plain_words(found).count(plain_words(fourth.text)[0]) == 8


def test_each_window_has_its_own_language(published):
    german, french = (joined(clips(f"fleurs-{code}", 0, 2))[0] for code in ("de", "fr"))
    sound = np.concatenate([german, np.zeros(30 * RATE, np.float32), french])
    languages = [segment.language for segment in published("base").translate_audio(sound).segments]
    assert list(dict.fromkeys(languages)) == ["de", "fr"]


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_nine_in_ten_word_times_are_those_of_transformers(published, size):
    pipeline = transformers.pipeline("automatic-speech-recognition", f"openai/whisper-{size}")
    on_onednn(pipeline.model)
    errors = []
    for samples, _ in clips("LJ", 0, 26, 2) + clips("fleurs", 3, 30, 6):
        theirs = pipeline(samples, return_timestamps="word", generate_kwargs={"num_beams": 1})
        times = [chunk["timestamp"] for chunk in theirs["chunks"]]
        ours = words_of(published(size).translate_audio(samples))
        spellings = [w.text for w in ours], [chunk["text"].strip() for chunk in theirs["chunks"]]
        for i, j, count in difflib.SequenceMatcher(None, *spellings, False).get_matching_blocks():
            for word, (start, end) in zip(ours[i : i + count], times[j : j + count], strict=True):
                errors += [abs(word.start - start), abs(word.end - end)]
    share = np.mean(np.round(errors, 2) <= 0.1)
    print(f"{share:.1%} of {len(errors)} times")
    assert len(errors) > 400
    assert share >= 0.9
