"""Speaking from Python, the command line and the console."""

import contextlib
import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import unity_ggml
from tests.helpers.faults import changed
from tests.helpers.speaking_models import V1
from tests.helpers.transformers_models import CLIPS
from tests.support import TINY, cli, installed, json_lines, refusal, run
from unity_ggml import NativeError
from unity_ggml.formats import GGUF, read_file

SENTENCES = ["Three blue birds sing.", "Four white goats sleep."]
FRENCH = {"tgt_lang": "fra", "speak": True}


@pytest.fixture(scope="module")
def path(speaking, tmp_path_factory):
    """The tiny model, which translates well, with a random vocoder."""
    out = tmp_path_factory.mktemp("tiny") / "speaking.gguf"
    return unity_ggml.convert_model(TINY, out, vocoder=speaking(V1).folder).path


@pytest.fixture(scope="module")
def model(path):
    return unity_ggml.load(path)


def check_wav(path, expected):
    samples, rate = soundfile.read(path, dtype="float32")
    assert rate == 16000
    np.testing.assert_allclose(samples, expected, rtol=0, atol=2**-15)


def test_a_text_is_spoken_a_sentence_at_a_time(model):
    whole, *parts = model.translate([" ".join(SENTENCES), *SENTENCES], **FRENCH)
    assert whole == model.translate(" ".join(SENTENCES), tgt_lang="fra")
    assert whole.units == parts[0].units + parts[1].units
    assert parts[0].audio.size > 0
    np.testing.assert_array_equal(whole.audio, np.concatenate([each.audio for each in parts]))


def test_the_sound_comes_before_the_recording_has_been_read(model):
    clip, events, pieces = soundfile.read(CLIPS[0], dtype="float32")[0], [], []

    def recording():
        for _ in range(20):
            events.append("read")
            yield np.pad(clip, (0, 16000))

    def write(index, samples):
        events.append("written")
        pieces.append(samples)

    streamed = model.translate_stream(recording(), on_audio=write, **FRENCH)
    assert "read" in events[events.index("written") :]
    assert streamed.audio.size == 0
    kept = model.translate_stream(recording(), **FRENCH)
    np.testing.assert_array_equal(np.concatenate(pieces), kept.audio)


def test_an_error_in_the_writer_ends_the_call(model):
    with pytest.raises(ZeroDivisionError):
        model.translate(SENTENCES, on_audio=lambda index, samples: 1 / index, **FRENCH)
    assert model.translate(SENTENCES[0], **FRENCH).audio.size > 0


def test_blank_input_is_silent_and_a_number_is_not(model, path):
    blank, marks, number = model.translate([" \n", "...", "42"], **FRENCH)
    assert blank.units == marks.units == []
    assert blank.audio.size == model.translate_audio(np.zeros(16000), **FRENCH).audio.size == 0
    assert model.vocode([], "fra").size == 0
    assert (number, number.audio.size > 0) == ("42", True)
    cli("translate", path, "", "--to", "fra", "--speak", "out.wav")
    check_wav("out.wav", [])


def test_without_speak_there_is_no_sound(model):
    found = model.translate(SENTENCES[0], tgt_lang="fra")
    assert found.audio is found.units is found.sample_rate is None
    assert "units" not in found.to_json()
    with pytest.raises(NativeError, match="speaker needs speak=True"):
        model.translate(SENTENCES[0], tgt_lang="fra", speaker=1)


def test_one_input_goes_into_a_file(model, path):
    options = "--to", "fra", "--speak", "out.wav", "--json"
    (line,) = json_lines(
        cli("translate", path, SENTENCES[0], *options, "--speaker=3", "--unit-beam-size=2")
    )
    expected = model.translate(SENTENCES[0], speaker=3, unit_beam_size=2, **FRENCH)
    assert (line["units"], line["speech"]) == (expected.units, "out.wav")
    check_wav("out.wav", expected.audio)

    cli("translate", path, "--audio", CLIPS[0], *options)
    check_wav("out.wav", model.translate_audio(CLIPS[0], **FRENCH).audio)
    cli("translate", path, "--input", "-", *options, stdin="\n\n".join(SENTENCES))
    check_wav("out.wav", model.translate(" ".join(SENTENCES), **FRENCH).audio)


def test_several_inputs_go_into_a_folder(model, path):
    inputs = SENTENCES[0], "--input", "-", "--audio", CLIPS[0], "--to", "fra"
    cli("translate", path, *inputs, "--speak", "out", stdin=f"\n{SENTENCES[1]}\n")
    expected = model.translate([SENTENCES[0], "", SENTENCES[1]], **FRENCH)
    expected.append(model.translate_audio(CLIPS[0], **FRENCH))
    files = sorted(Path("out").iterdir())
    assert [file.name for file in files] == ["0001.wav", "0002.wav", "0003.wav", "0004.wav"]
    for file, translation in zip(files, expected, strict=True):
        check_wav(file, translation.audio)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "b", "--speak", "out.wav"], "must name a folder"),
        (["a", "--speak", "out.mp3"], "writes WAV"),
        (["a", "--speaker", "1"], "--speaker needs --speak"),
        (["--audio", "a.wav", "--identify", "--speak", "out.wav"], "nothing to --speak"),
    ],
)
def test_wrong_usage(path, arguments, message):
    assert message in cli("translate", path, "--to", "fra", *arguments, status=2).stderr


@pytest.mark.parametrize("source", [["Red."], ["--audio", "absent.wav"]])
def test_what_cannot_be_spoken_is_refused_before_any_work(path, tiny_file, v2, source):
    cli("convert", path, "--parts", "speech,text,vocoder", "-o", "no_units.gguf")
    for file, options, message in [
        (path, ["--to", "deu"], "cannot speak deu; it speaks eng, fra"),
        (path, ["--to", "fra", "--speaker", 6], "no speaker 6; its speakers are 0 to 5"),
        (tiny_file(), ["--to", "fra"], "no vocoder (its parts are speech, text_encoder,"),
        ("no_units.gguf", ["--to", "fra"], "no text-to-unit model"),
        (v2.path, ["--to", "fra", "--unit-beam-size", 5], "without a search"),
    ]:
        assert message in refusal("translate", file, *source, *options, "--speak", "out.wav")
    assert [each.name for each in Path().iterdir()] == ["no_units.gguf"]


def test_speech_is_not_spoken_in_a_language_that_is_yet_to_be_found(model):
    with pytest.raises(NativeError, match="speaking needs a language; it speaks eng, fra"):
        model.translate_audio(CLIPS[0], speak=True)


def test_the_output_never_replaces_an_input_or_a_finished_file(path):
    shutil.copy(CLIPS[0], "talk.wav")
    options = "--to", "fra", "--speak", "talk.wav"
    assert "is the input" in refusal("translate", path, "--audio", "talk.wav", *options)
    Path("text.txt").write_bytes(b"Red.\n\xff\n")
    assert "line 2" in refusal("translate", path, "--input", "text.txt", *options)
    lines = {"input": "talk.wav fra\n", "status": 1}
    assert (
        "would be lost"
        in run(installed("unity"), "-m", path, "--speak", "talk.wav", **lines).stderr
    )
    assert Path("talk.wav").read_bytes() == CLIPS[0].read_bytes()
    assert sorted(each.name for each in Path().iterdir()) == ["talk.wav", "text.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([37], "fra"), "a unit must be from 0 to 36, not 37"),
        (([-1], "fra"), "not -1"),
        (([1.5], "fra"), "integers"),
        (([[1], [2]], "fra"), "one sequence"),
        (([1], "German"), "cannot speak deu; it speaks eng, fra"),
        (([1], "fra", -2), "no speaker -2"),
    ],
)
def test_bad_units_are_refused(model, arguments, message):
    with pytest.raises(NativeError, match=message):
        model.vocode(*arguments)


def test_a_wild_duration_is_refused(path):
    model = changed(read_file(path).model, "vocoder.dur_predictor.proj.bias", lambda b: b + 30)
    GGUF.write(model, Path("x.gguf"))
    with pytest.raises(NativeError, match="its weights may be damaged"):
        unity_ggml.load("x.gguf").vocode([1, 2], "fra")


def test_inspect_lists_what_the_runtime_speaks(either, tiny_file):
    for file in either.path, tiny_file():
        info = json.loads(cli("inspect", file, "--json").stdout)
        assert info["spoken_languages"] == unity_ggml.load(file).spoken_languages
    output = cli("inspect", either.path).stdout
    assert "2 spoken languages: eng fra" in output
    assert "0 to 5" in output


def test_the_console(model, path):
    console = installed("unity"), "-m", path
    lines = "".join(f"{sentence} fra\n" for sentence in SENTENCES)
    run(
        *console, "--text", "--speak", "out.wav", "--speaker", 0, "--unit-beam-size", 2, input=lines
    )
    check_wav("out.wav", model.translate(" ".join(SENTENCES), unit_beam_size=2, **FRENCH).audio)

    lines = f"{CLIPS[0]} deu\n{CLIPS[0]} fra\n"
    assert "it speaks eng, fra" in run(*console, "--speak", "out", input=lines, status=1).stderr
    assert [each.name for each in Path("out").iterdir()] == ["0002.wav"]
    check_wav("out/0002.wav", model.translate_audio(CLIPS[0], **FRENCH).audio)
    assert "need --speak" in run(*console, "--speaker", 1, input="", status=2).stderr


def test_the_console_refuses_before_any_line(path, tiny_file):
    def refused(*options, model=path, status=1):
        return run(installed("unity"), "-m", model, *options, input="", status=status).stderr

    for name in "out.mp3", "-", "":
        assert "name a .wav file or a folder" in refused("--speak", name, status=2)
    assert "no speaker 99" in refused("--speak", "out.wav", "--speaker", 99)
    assert "vocoder" in refused("--speak", "out.wav", "--text", model=tiny_file())
    shutil.copy(path, "model.wav")
    assert "would be lost" in refused("--speak", "model.wav", model="model.wav")
    Path("clips").mkdir()
    shutil.copy(CLIPS[0], "clips/0002.wav")
    assert "would be lost" in refused("--speak", "clips")
    assert sorted(map(str, Path().rglob("*"))) == ["clips", "clips/0002.wav", "model.wav"]


def test_ctrl_c_in_the_console_keeps_what_was_spoken(model, path):
    command = [installed("unity"), "-m", path, "--text", "--speak", "out.WAV"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as console:
        print(f"{SENTENCES[0]} fra", file=console.stdin, flush=True)
        assert console.stdout.readline().startswith("Translation: ")
        while console.poll() is None:  # One may come just before it waits for a line.
            console.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                console.wait(1)
    assert [each.name for each in Path().iterdir()] == ["out.WAV"]
    check_wav("out.WAV", model.translate(SENTENCES[0], **FRENCH).audio)


def test_a_folder_of_an_earlier_run_is_mentioned(path):
    arguments = "translate", path, "Hello.", "--from=eng", "--to=fra", "--speak=out"
    assert "earlier run" not in cli(*arguments).stderr
    assert "earlier run" in cli(*arguments).stderr


def test_a_release_says_which_files_speak(path):
    cli("release", path, "-o", "out", "--types=f16", "--name=m")
    card = Path("out/README.md").read_text()
    assert "which speaks eng, fra" in card
    assert "translate m.f16.gguf --audio speech.wav --to fra --speak out.wav" in card
