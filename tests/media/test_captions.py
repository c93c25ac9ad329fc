"""Subtitles from speech: cues that fit a screen, written as they come, and `--output`."""

import os
import random
import re
import select
import signal
import subprocess
import unicodedata
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from tests.helpers.recordings import CLIPS, RATE, SPEECH, TRANSCRIPTS, saved, with_sizes
from tests.support import cli, installed, refusal
from unity_ggml import NativeError
from unity_ggml.media.cues import fit_cues
from unity_ggml.native_loader.results import Hypothesis, Segment
from unity_ggml.subtitles import to_srt, to_vtt

HANG_SECONDS = 60
ENGLISH = (
    "When the storm had passed, the keeper went down to the shore, and counted the birds that were"
    " left. There were fewer than he had hoped, but more than he had feared."
)
TEXTS = {
    "English": ENGLISH,
    "French": "« Où sont les oiseaux ? » demanda-t-il ; personne ne le savait ! " * 3,
    "Japanese": "嵐が過ぎると、番人は「ちょっと見てくる。」と言ってNational Parkへ行った。" * 4,
    "Thai": "เมื่อพายุผ่านไปแล้วผู้ดูแลก็เดินลงไปที่ชายหาดและนับนกที่เหลืออยู่ " * 3,
    "Tibetan": "བྱ་རྣམས་ནམ་མཁའ་ལ་འཕུར་གྱི་འདུག།" * 6,
}


def segment(text, start, end):
    return Segment("", start, end, "eng", [Hypothesis(text, 0, "eos", [], [], [])])


def lines_of(text, seconds):
    return [line for cue in fit_cues(text, 0, seconds) for line in cue.lines]


def assert_fits(text, start, end):
    cues = list(fit_cues(text, start, end))
    for cue in cues:
        assert 1 <= len(cue.lines) <= 2
        assert all(1 <= len(line) <= 42 for line in cue.lines)
        assert 0 <= cue.end_milliseconds - cue.start_milliseconds <= 7000
    assert all(a.end_milliseconds <= b.start_milliseconds for a, b in pairwise(cues))
    assert cues[0].start_milliseconds == round(start * 1000)
    assert cues[-1].end_milliseconds <= round(end * 1000)
    assert "".join(line for cue in cues for line in cue.lines).replace(" ", "") == "".join(
        text.split()
    )


def test_any_text_fits():
    generator = random.Random(0)
    pieces = [
        "a",
        "word",
        "x" * 50,
        " ",
        " ",
        ", ",
        ". ",
        "猫",
        "。",
        "「",
        "ที่",
        "e" + "\u0301" * 60,
    ]
    for _ in range(200):
        text = "a" + "".join(generator.choices(pieces, k=generator.randrange(30)))
        start = generator.uniform(0, 5000)
        assert_fits(text, start, start + generator.uniform(0.2, 60))


@pytest.mark.parametrize("language", TEXTS)
@pytest.mark.parametrize("seconds", [3, 15, 60])
def test_lines_break_where_the_script_allows(language, seconds):
    text = TEXTS[language]
    assert_fits(text, 0, seconds)
    lines = lines_of(text, seconds)
    for line in lines:
        assert line[0] not in "、。」ょっ?!;»་།าะ"
        assert not unicodedata.category(line[0]).startswith("M")
        assert line[-1] not in "「«เแโใไ"
    if language in ("English", "French"):
        assert " ".join(lines) == text.strip()
    if language == "Japanese":
        assert sum(line.count("National") for line in lines) == 4
    if language == "Tibetan":
        assert all(line[-1] in "་།" for line in lines)


def test_time_is_shared_by_characters_at_clause_breaks():
    cues = list(fit_cues(ENGLISH, 100, 100 + len(ENGLISH) / 16))
    texts = [" ".join(cue.lines) for cue in cues]
    assert all(text[-1] in ",." for text in texts)
    for cue, text in zip(cues, texts, strict=True):
        assert cue.start_milliseconds == pytest.approx(100_000 + ENGLISH.index(text) * 62.5, abs=1)


def test_a_lone_word_does_not_stay_for_longer():
    assert to_srt([segment("Yes.", 1, 15)]) == "1\n00:00:01,000 --> 00:00:08,000\nYes.\n\n"


@pytest.mark.parametrize(("name", "write"), [("a.srt", to_srt), ("a.vtt", to_vtt)])
def test_ffmpeg_reads_the_cues(name, write):
    Path(name).write_text(write([segment("", 0, 1), segment(ENGLISH, 3599, 3614)]))
    with av.open(name) as container:
        packets = [packet for packet in container.demux() if packet.size]
        found = [(p.pts, p.pts + p.duration, bytes(p).decode().splitlines()) for p in packets]
    assert found == list(fit_cues(ENGLISH, 3599, 3614))


def test_text_in_subtitles_stays_text():
    segments = [segment("<b>a\n\n--> b", 0, 1)]
    assert to_vtt(segments).endswith("\n&lt;b&gt;a --&gt; b\n\n")
    assert "<b>" not in to_srt(segments)
    assert to_srt(segments).count("-->") == 1


def test_the_command(tiny_file):
    pause = np.zeros(61 * RATE)
    Path("two.wav").write_bytes(saved(np.concatenate([CLIPS[0], pause, CLIPS[1], pause])))
    command = "translate", tiny_file(), "--audio=two.wav", "--min-pause=1"
    cues = [
        rf"{t} --> 00:0\d:\d\d,\d{{3}}\n{TRANSCRIPTS[i]}\n\n"
        for i, t in enumerate(["00:00:00,0..", "00:01:02,9.."])
    ]
    srt, vtt = (cli(*command, "--format", format).stdout for format in ("srt", "vtt"))
    assert re.fullmatch(f"1\n{cues[0]}2\n{cues[1]}", srt)
    assert re.fullmatch(f"WEBVTT\n\n{''.join(cues)}".replace(",", r"\."), vtt)
    for flags, expected in (["a.srt"], srt), (["a.VTT"], vtt), (["a.txt", "--format=srt"], srt):
        assert cli(*command, "-o", *flags).stdout == ""
        assert Path(flags[0]).read_text() == expected


def test_silence_gives_a_file_with_no_cues(tiny_file):
    data = saved(np.zeros(RATE))
    assert (
        cli("translate", tiny_file(), "--audio=-", "--format=vtt", stdin=data).stdout
        == "WEBVTT\n\n"
    )


def test_on_segment_gets_each_segment_before_the_recording_ends(model):
    events = []

    def blocks():
        yield from CLIPS * 3
        events.append("end")

    found = model.translate_stream(blocks(), on_segment=events.append, n_best=2)
    assert events.index("end") > 0
    events.remove("end")
    assert events == found.segments


def test_on_segment_may_raise_and_is_refused_for_text(model):
    with pytest.raises(ZeroDivisionError):
        model.translate_audio(CLIPS[0], on_segment=lambda segment: 1 / 0)
    with pytest.raises(TypeError, match="must be a function"):
        model.translate_audio(CLIPS[0], on_segment=1)
    with pytest.raises(NativeError, match="not for text"):
        model.translate("Red.", tgt_lang="fra", on_segment=print)


def test_a_cue_comes_while_standard_input_is_open_and_ctrl_c_ends_the_wait(tiny_file):
    with subprocess.Popen(
        [installed("unity-ggml"), "translate", tiny_file(), "--audio=-", "--format=srt", "-t1"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdin.write(with_sizes(saved(np.tile(SPEECH, 2)), 0))
            process.stdin.flush()
            assert select.select([process.stdout], [], [], HANG_SECONDS)[0]
            assert process.stdout.readline() == b"1\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(HANG_SECONDS) == 1
            assert process.stderr.read().strip() == b"Aborted!"
        finally:
            process.kill()


def test_output_gets_what_standard_output_would(tiny_file):
    Path("lines").write_text("Three blue birds sing.\n\n42\n")
    Path("a.wav").write_bytes(saved(CLIPS[0]))
    for flags in ["--input=lines"], ["--input=lines", "--json"], ["--audio=a.wav", "--identify"]:
        command = "translate", tiny_file(), "--to=deu", *flags
        assert cli(*command, "--output=new/result").stdout == ""
        assert Path("new/result").read_bytes() == cli(*command).stdout_bytes != b""
        assert cli(*command, "-o-").stdout == cli(*command).stdout


def test_the_name_of_a_transcript_does_not_lie_about_its_format(tiny_file):
    Path("a.wav").write_bytes(saved(CLIPS[0]))
    command = "translate", tiny_file(), "--audio=a.wav"
    cli(*command, "-oa.JSON")
    assert Path("a.JSON").read_text() == cli(*command, "--json").stdout
    for name in "a.ass", "a.lrc":
        assert "choose .srt or .vtt" in refusal(*command, "-o", name)
        assert not Path(name).exists()


def test_output_destroys_nothing(tiny_file):
    files = {"lines": b"Red.\n", "a.wav": saved(CLIPS[0]), "old.srt": b"earlier"}
    files["model"] = tiny_file().read_bytes()
    for name, data in files.items():
        Path(name).write_bytes(data)
    command = "translate", tiny_file(), "--to=deu"
    assert "is the input" in refusal(*command, "--input=lines", "-o", "lines")
    assert "is the input" in refusal(*command, "--audio=a.wav", "-o", "./a.wav")
    assert "is a model file" in refusal(*command, "Red.", "-o", "model")
    assert "not a recording" in refusal(*command, "--audio=lines", "-o", "old.srt")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--audio=a", "--audio=b", "-o", "a.srt"], "ends in .srt needs one --audio"),
        (["--audio=a", "--json", "-o", "a.vtt"], "ends in .vtt needs one --audio"),
        (["--audio=-", "--input=-"], "only once"),
        (["Red.", "-o", "a.wav", "--speak=./a.wav"], "different names"),
        (["Red.", "-o", "folder/"], "name of a file"),
    ],
)
def test_options_that_conflict(flags, message, tiny_file):
    assert message in cli("translate", tiny_file(), *flags, status=2).stderr
