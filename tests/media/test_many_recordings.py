"""Several recordings in one call: from Python, on the command line and in a job."""

import io
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from av.stream import Disposition

import unity_ggml
from tests.helpers.interruptions import ctrl_c_after, deadly_environment
from tests.helpers.job_inputs import files_under, load_table
from tests.helpers.recordings import CLIPS, RATE, TRANSCRIPTS, save_tracks, saved
from tests.support import cli, installed, json_lines, refusal, run, shared
from unity_ggml import NativeError, UnityError
from unity_ggml.jobs.items import Item
from unity_ggml.jobs.ray_runner import _grouped
from unity_ggml.native_loader.streams import Stream

SHORT = [clip[: RATE * 3 // 2] for clip in CLIPS[:4]]
"""Each fits the seeded model's window. They are run raw, as its nonsense would trip the guards."""
RAW = {"raw": True, "max_length": 8}
NO_TEXT = "this model hears speech, and cannot read text; give it audio"


@pytest.fixture(scope="module")
def whisper(whisper_file):
    return unity_ggml.load(whisper_file(), 1)


@pytest.fixture
def command(whisper_file):
    Path("in").mkdir()
    for index, clip in enumerate(SHORT):
        Path(f"in/{index}.wav").write_bytes(saved(clip, subtype="FLOAT"))
    return "translate", whisper_file(), "--raw", "--max-length=8", "--threads=1"


@pytest.fixture
def events(monkeypatch):
    """Records when each stream is made and when it is done."""
    found = []

    def spy(name):
        method = getattr(Stream, name)
        monkeypatch.setattr(Stream, name, lambda *given: (found.append(name), method(*given))[1])

    spy("__init__")
    spy("finish")
    return found


def test_recordings_run_together_and_get_what_they_would_alone(whisper, events):
    found = [each.to_json() for each in whisper.translate_recordings(SHORT, **RAW)]
    assert events == ["__init__"] * 4 + ["finish"] * 4
    assert found == [whisper.translate_audio(clip, **RAW).to_json() for clip in SHORT]
    assert len({each["text"] for each in found}) > 1


@pytest.mark.parametrize(("name", "options"), [("whisper", RAW), ("model", {})])
def test_a_bad_recording_fails_alone(name, options, request):
    model = request.getfixturevalue(name)
    cut = io.BytesIO(saved(SHORT[0])[:-1000])
    given = [SHORT[1], "missing.wav", io.BytesIO(b"no sound"), cut, None, SHORT[1]]
    first, missing, wrong, damaged, none, last = model.translate_recordings(given, **options)
    assert first == last == model.translate_audio(SHORT[1], **options)
    assert not (first.incomplete or last.incomplete)
    assert isinstance(missing, FileNotFoundError) and isinstance(none, TypeError)
    assert isinstance(wrong, UnityError) and "not a recording" in str(wrong)
    assert damaged.incomplete and "cut short" in damaged.warnings[0]


def test_wrong_options_fail_the_call_or_only_their_own_stream(whisper):
    with pytest.raises(NativeError, match="does not translate speech to de"):
        next(whisper.translate_recordings(SHORT, tgt_lang="de"))
    with pytest.raises(TypeError, match="must be a list"):
        next(whisper.translate_recordings("talk.wav"))
    streams = [Stream(SHORT[:1], own) for own in ({"tgt_lang": "de"}, {"beams": 1}, {})]
    assert list(whisper.translate_in_order(streams, **RAW)) == streams
    for stream, kind in zip(streams, (NativeError, TypeError), strict=False):
        with pytest.raises(kind):
            stream.result()
    assert streams[2].result() == whisper.translate_audio(SHORT[0], **RAW)


def test_a_failure_of_the_call_spares_those_that_wait(model):
    def exhausted(segment):
        raise NativeError("out of memory")

    streams = [Stream(CLIPS[:1], {"on_segment": exhausted}), Stream(CLIPS[1:2], {})]
    failed, spared = model.translate_in_order(streams)
    with pytest.raises(NativeError, match="out of memory"):
        failed.result()
    assert spared.result() == TRANSCRIPTS[1]


def test_one_recording_is_read_at_a_time_and_few_are_held(whisper):
    reads = []

    def blocks(index, count):
        for _ in range(count):
            reads.append(index)
            yield CLIPS[0] if index == 0 else np.zeros(RATE)

    streams = (Stream(blocks(index, 2 if index else 6), {}) for index in range(100))
    finished = whisper.translate_in_order(streams, max_length=4, beam_size=1)
    next(finished)
    finished.close()
    assert reads == sorted(reads) and 1 <= reads[-1] <= 16
    assert whisper.translate_audio(SHORT[0], **RAW)


def test_a_program_may_end_before_it_has_taken_every_result(whisper_file):
    script = """
import sys, numpy, unity_ggml
results = unity_ggml.load(sys.argv[1], 1).translate_recordings([numpy.zeros(99)] * 99, raw=True)
next(results)
"""
    assert run(sys.executable, "-c", script, whisper_file(), timeout=60).stderr == ""


def test_the_command_shares_batches_and_prints_in_order(command, whisper, events):
    result = cli(*command, *(f"--audio=in/{index}.wav" for index in range(4)), "--json")
    assert events == ["__init__"] * 4 + ["finish"] * 4
    expected = [whisper.translate_audio(clip, **RAW) for clip in SHORT]
    assert json_lines(result) == [each.to_json() for each in expected]
    words = [w for each in json_lines(result) for s in each["segments"] for w in s["words"]]
    assert words and all(word["start"] <= word["end"] for word in words)
    assert result.stdout.count('"confidence"') == len(words)
    assert f"in/3.wav: transcribed as {expected[3].language}\n" in result.stderr


def test_the_command_stops_at_a_bad_recording_after_printing_those_before(command):
    result = cli(*command, "--audio=in/0.wav", "--audio=nothing", "--audio=in/1.wav", status=1)
    assert result.stdout == cli(*command, "--audio=in/0.wav").stdout


def test_the_note_names_a_language_only_if_the_model_chose_it(command, whisper, whisper_file):
    def notes(*flags, file=command[1]):
        lines = cli("translate", file, *command[2:], "--audio=in/0.wav", *flags).stderr.splitlines()
        return [line for line in lines if not line.startswith("Warning")]

    heard = whisper.translate_audio(SHORT[0], **RAW).language
    assert notes("--to=eng") == [f"in/0.wav: translated from {heard}"]
    assert notes("--from=de") == notes("--from=de", "--to=en") == []
    assert notes(file=whisper_file(is_multilingual=False)) == []


def test_a_prompt_and_a_temperature(command, whisper, whisper_file, tiny_file):
    Path("a.wav").write_bytes(saved(SHORT[0]))
    for name, value in ("prompt", "Three blue birds"), ("temperature", 1.5):
        flags, options = ["--audio=a.wav", f"--{name}", str(value)], {name: value}
        expected = whisper.translate_audio("a.wav", **RAW, **options)
        assert expected != whisper.translate_audio("a.wav", **RAW)
        assert json_lines(cli(*command, *flags, "--json")) == [expected.to_json()]
        assert f"takes no {name}" in refusal("translate", tiny_file(), *flags)
        assert "needs --audio" in cli(*command, "Red.", *flags[1:], status=2).stderr
        console = run(
            installed("unity"), "-m", whisper_file(), "-t", "1", *flags[1:], input="a.wav"
        )
        assert console.stdout == f"{whisper.translate_audio('a.wav', **options)}\n"


def test_a_job_shares_batches_and_resumes_after_each_recording(command, events):
    Path("in/1.wav").write_text("no sound")
    job = *command, "--audio=in", "--format=srt", "--prompt=Birds", "--resume"
    refusal(*job, "-owhole/")
    assert events.count("__init__") == 4 and events[-2:] == ["finish"] * 2
    assert set(files_under("whole")) >= {"0.srt", "2.srt", "3.srt"}
    assert [each["file"] for each in load_table("whole/unity-errors.jsonl")] == ["in/1.wav"]
    with ctrl_c_after(3):
        cli(*job, "-oout/", status=1)
    assert "prompt has changed" in refusal(*job, "-oout/", "--prompt=Cats")
    assert "temperature has changed" in refusal(*job, "-oout/", "--temperature=1")
    assert "Resuming after 3 of 4" in refusal(*job, "-oout/")
    assert files_under("out") == files_under("whole")


def test_resuming_gets_past_a_recording_that_killed_those_beside_it(command):
    for name in "1", "2":
        Path(f"in/{name}.wav").unlink()
    Path("in/3.wav").rename("in/deadly.wav")
    job = installed("unity-ggml"), *command, "--audio=in", "-oout/", "--resume"
    environment = deadly_environment()
    run(*job, status=-signal.SIGKILL, env=environment)
    result = run(*job, status=1, env=environment)
    assert "Failed: in/deadly.wav: the process that ran it died" in result.stderr
    assert Path("out/0.txt").exists()


def test_a_cluster_gets_short_recordings_in_groups_that_leave_no_worker_idle():
    def sizes(names, num_workers):
        batches = ([Item(name, kind="recording", source=name)] for name in names)
        return list(map(len, _grouped(batches, num_workers)))

    Path("short").write_bytes(bytes(1000))
    Path("long").write_bytes(bytes(5_000_000))
    assert sizes(["short"] * 20, 2) == [8, 8, 4]
    assert sizes(["short", "missing", "short"], 4) == [1, 1, 1]
    assert sizes(["long", "short", "long", "long"], 1) == [1, 2, 1]


def test_a_two_letter_code_chooses_the_sound_track(whisper):
    save_tracks("film.mkv", [("eng", 0, Disposition.default), ("fre", 1, 0)])
    options = {"src_lang": "fr", **RAW}
    assert whisper.translate_audio("film.mkv", **options) == whisper.translate_audio(
        CLIPS[1], **options
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "translate Red.",
        "translate --input=a.txt --to=de -oout/",
        "translate --input=a.md --to=en",
        "score a.txt a.txt",
        "embed Red. -oout.npy",
        "generate Red.",
        "perplexity a.txt",
    ],
)
def test_every_command_refuses_text_in_the_same_words(arguments, whisper_file):
    for name in "a.txt", "a.md":
        Path(name).write_text("Red.\n")
    name, *rest = arguments.split()
    assert refusal(name, whisper_file(), *rest) == f"Error: {NO_TEXT}\n"


def test_the_default_beam_is_resolved(whisper):
    assert whisper.resolve_options("speech").beam_size == 5
    assert whisper.resolve_options("speech", raw=True).beam_size == 1
    assert whisper.resolve_options("speech", n_best=7).beam_size == 7


@pytest.mark.real_weights
def test_whisper_tiny_identifies_the_language():
    path = unity_ggml.convert_model("openai/whisper-tiny", "tiny.gguf", type="q8_0").path
    clip = shared("real/speech/LJ001-0149.ogg")
    found = json.loads(cli("translate", path, "--audio", clip, "--identify", "--json").stdout)
    assert found["language"] == "en" and found["language_scores"]["en"] > 0.9
    assert unity_ggml.load(path).identify_language(np.zeros(RATE)) == {}
