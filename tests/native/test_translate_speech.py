"""Speech in any form, of any length, or none at all."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from tests.support import GOLDENS, SPEECH_SAMPLES, cli, json_lines, refusal, shared
from unity_ggml import NativeError

RATE = 16000
CLIPS = [soundfile.read(GOLDENS / sample["wav"], dtype="float32")[0] for sample in SPEECH_SAMPLES]
TRANSCRIPTS = [sample["transcription"]["text"] for sample in SPEECH_SAMPLES]


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, int(seconds * RATE)).astype(np.float32)


def joined(clips, pause):
    return np.concatenate([part for clip in clips for part in (clip, pause)])


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [("a.wav", 44100, 2), ("a b.flac", 48000, 6), ("ä.ogg", 22050, 1), ("a.mp3", 44100, 2)],
)
def test_any_rate_and_format(name, rate, channels, model):
    samples = np.stack([soxr.resample(CLIPS[0], RATE, rate)] * channels, axis=1)
    soundfile.write(name, samples, rate)
    assert model.translate_audio(name) == TRANSCRIPTS[0]
    assert model.translate_audio(samples.T, sample_rate=rate) == TRANSCRIPTS[0]


def test_telephone_audio_equals_its_own_upsampling(model):
    narrow = soxr.resample(CLIPS[0], RATE, 8000)
    expected = model.translate_audio(soxr.resample(narrow, 8000, RATE, "VHQ"))
    assert model.translate_audio(narrow, sample_rate=8000).tokens == expected.tokens


@pytest.mark.parametrize("gain", [0.01, 1e-3])
def test_quiet_speech_is_heard(gain, model):
    assert [model.translate_audio(clip * gain) for clip in CLIPS] == TRANSCRIPTS


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(0),
        CLIPS[0][8000:8160],
        np.zeros(3 * RATE),
        np.zeros(100 * RATE),
        noise(3, 1e-3),
        noise(40, 1e-4),
        np.cumsum(noise(5, 1e-5)),
        np.concatenate([np.zeros(RATE), noise(2, 1e-3), np.zeros(RATE)]),
        0.01 * np.sin(np.arange(3 * RATE) * 2 * np.pi * 50 / RATE) + noise(3, 1e-4),
        noise(3, 1e-4) + (np.arange(3 * RATE) == 20000),
        np.concatenate([noise(5, 1e-4), noise(5, 1e-3)]),
    ],
    ids=[
        "empty",
        "10 ms",
        "silence",
        "long",
        "hiss",
        "long hiss",
        "rumble",
        "gated",
        "hum",
        "click",
        "step",
    ],
)
def test_no_speech_gives_no_text(samples, model):
    found = model.translate_audio(samples, tgt_lang="eng")
    assert (found, found.stop_reason) == ("", "no_input")


@pytest.mark.parametrize("level", [0, 1e-4, 1e-3])
def test_twelve_clips_with_pauses_give_twelve_sentences(level, model):
    found = model.translate_audio(joined(CLIPS, noise(1, level)), min_pause=0.7)
    assert [segment.text for segment in found.segments] == TRANSCRIPTS
    assert [segment.language for segment in found.segments] == [
        s["src_lang"] for s in SPEECH_SAMPLES
    ]
    starts = np.cumsum([0] + [len(clip) / RATE + 1 for clip in CLIPS[:-1]])
    assert [segment.start for segment in found.segments] == pytest.approx(starts, abs=0.15)


@pytest.mark.parametrize("level", [0, 1e-4, 1e-3])
def test_long_pauses_end_a_segment_by_default(level, model):
    samples = joined(CLIPS[:3], noise(2, level))
    assert [segment.text for segment in model.translate_audio(samples).segments] == TRANSCRIPTS[:3]
    for options in {"min_pause": 0}, {"raw": True}:
        assert len(model.translate_audio(samples, max_length=1, **options).segments) == 1


@pytest.mark.parametrize("seconds", [0.7, 1, 1.5])
def test_a_shorter_pause_ends_one_if_a_sentence_would_be_lost(seconds, model):
    found = model.translate_audio(joined(CLIPS[3:6], noise(seconds, 0)))
    assert [segment.text for segment in found.segments] == TRANSCRIPTS[3:6]
    starts = np.cumsum([0] + [len(clip) / RATE + seconds for clip in CLIPS[3:5]])
    assert [segment.start for segment in found.segments] == pytest.approx(starts, abs=0.15)


def test_a_loss_that_is_not_certain_is_flagged(model):
    samples = np.concatenate([CLIPS[8], noise(0.9, 0), CLIPS[5]])
    found = model.translate_audio(samples)
    assert len(found.segments) == 1
    assert found.warnings[0].startswith("a sentence may be missing after second 0")
    assert len(model.translate_audio(samples, min_pause=0.6).segments) == 2


def test_a_click_does_not_hide_a_pause(model):
    pause = noise(2, 1e-4) + 0.05 * (np.arange(2 * RATE) == RATE)
    found = model.translate_audio(joined(CLIPS[:3], pause))
    assert [segment.text for segment in found.segments] == TRANSCRIPTS[:3]


@pytest.mark.parametrize(
    "name", ["audio/jfk.wav", "audio/fleurs_cmn_1883.wav", "speech/fleurs-pt-003.ogg"]
)
def test_pauses_inside_a_real_sentence_do_not_end_it(name, model):
    assert len(model.translate_audio(shared(f"real/{name}")).segments) == 1


def test_quiet_speech_between_loud_speech_and_after_long_silence(model):
    parts = [np.zeros(44 * RATE), CLIPS[0], CLIPS[1] * 0.02, np.zeros(70 * RATE), CLIPS[2]]
    found = model.translate_audio(joined(parts, np.zeros(RATE)), min_pause=0.7)
    assert [segment.text for segment in found.segments] == TRANSCRIPTS[:3]


@pytest.mark.parametrize("source", ["pauses", "no pauses", "real"])
def test_long_audio_is_split_and_no_speech_is_lost(source, model):
    if source == "real":
        paths = sorted(shared("real/audio").glob("*.wav")) * 2  # Some 45 dB quieter than others.
        clips, pause = [soundfile.read(path)[0] for path in paths], noise(0.2, 1e-4)
    else:
        clips, pause = CLIPS * 3, noise(0.5 * (source == "pauses"), 1e-4)
    samples = joined(clips, pause)
    segments = model.translate_audio(samples, beam_size=1, max_length=1).segments
    covered = np.zeros(len(samples), int)
    for segment in segments:
        covered[round(segment.start * RATE) : round(segment.end * RATE)] += 1
        assert segment.end - segment.start <= 15.01
    assert covered.max() == 1
    ends = np.cumsum([len(clip) + len(pause) for clip in clips])
    for clip, kept in zip(clips, np.split(covered, ends[:-1]), strict=True):
        # The background noise in a real clip's pauses has under 1% of its energy.
        lost = np.square(clip[kept[: len(clip)] == 0]).sum() / np.square(clip).sum()
        assert lost < (1e-2 if source == "real" else 1e-4)
    if source == "pauses":
        assert max(abs(samples[round(segment.start * RATE)]) for segment in segments) < 0.01


@pytest.mark.parametrize("snr_db", [10, 0])
def test_real_speech_in_hiss_is_kept(snr_db, model):
    clip = soundfile.read(shared("real/audio/fleurs_sonar_1.wav"))[0]
    samples = np.tile(clip, 5)
    noisy = samples + noise(30, samples.std() * 10 ** (-snr_db / 20))[: len(samples)]
    segments = model.translate_audio(noisy, beam_size=1, max_length=1).segments
    kept = sum(np.square(samples[int(s.start * RATE) : int(s.end * RATE)]).sum() for s in segments)
    assert kept > 0.99 * np.square(samples).sum()


def test_room_noise_around_a_short_clip_is_trimmed(model):
    room = noise(1, 1e-4)
    for clip in CLIPS:
        (segment,) = model.translate_audio(np.concatenate([room, clip, room])).segments
        assert (segment.start, segment.end) == pytest.approx((1, 1 + len(clip) / RATE), abs=0.15)


def test_bad_audio(model, tiny_file):
    soundfile.write("nan.wav", CLIPS[0] * np.nan, RATE, "FLOAT")
    assert "nan.wav contains NaN" in refusal("translate", tiny_file(), "--audio", "nan.wav")
    Path("clip.m4a").write_bytes(b"\0\0\0 ftypM4A " * 100)
    assert "cut short or damaged" in refusal("translate", tiny_file(), "--audio", "clip.m4a")
    assert "No such file" in refusal("translate", tiny_file(), "--audio", "absent.wav")
    for samples, message in (CLIPS[0][:160], "too short"), (np.zeros(200 * RATE), "at most 120 s"):
        with pytest.raises(NativeError, match=message):
            model.translate_audio(samples, raw=True)


def test_the_command(tiny_file):
    french, german = (f"--audio={GOLDENS / sample['wav']}" for sample in SPEECH_SAMPLES[1:3])
    result = cli("translate", tiny_file(), french, german)
    assert result.stdout.splitlines() == TRANSCRIPTS[1:3]
    assert "s01_fra.wav: transcribed as fra" in result.stderr
    (found,) = json_lines(cli("translate", tiny_file(), french, "--to=spa", "--json"))
    assert (found["language"], found["source_language"]) == ("spa", "fra")
    assert found["segments"][0]["end"] == len(CLIPS[1]) / RATE
    assert cli("translate", tiny_file(), german, "--identify").stdout.startswith("deu 0.9")
