"""A recording that has lost sound gives what there is, and fails."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.recordings import CLIPS, RATE, TRANSCRIPTS, saved
from tests.support import cli, installed, run

FIRST, QUIET = CLIPS[0], np.zeros(2 * RATE, np.float32)
CUT = "the recording is cut short or damaged, and was read only up to 0:00:01.9"


@pytest.fixture(autouse=True)
def recordings(in_empty_folder):
    Path("in").mkdir()
    Path("in/cut.wav").write_bytes(saved(np.concatenate([FIRST, QUIET]))[: 44 + 2 * len(FIRST)])
    Path("in/whole.wav").write_bytes(saved(CLIPS[1]))


def test_in_python(model):
    found = model.translate_audio("in/cut.wav")
    assert (found, found.incomplete, found.warnings) == (TRANSCRIPTS[0], True, [CUT])
    assert not model.translate_audio("in/whole.wav").incomplete
    assert not model.translate_audio(QUIET).incomplete


def test_the_command_goes_on_and_keeps_its_output(tiny_file):
    command = "translate", tiny_file(), "--audio=in/cut.wav"
    result = cli(*command, "--audio=in/whole.wav", status=1)
    assert result.stdout.splitlines() == TRANSCRIPTS[:2]
    assert result.stderr.endswith("Error: only part of in/cut.wav could be read\n")
    cli(*command, "-o", "cut.srt", status=1)
    assert TRANSCRIPTS[0] in Path("cut.srt").read_text()


def test_damage_inside_fails_too(tiny_file):
    flac = saved(np.concatenate([FIRST, QUIET, CLIPS[1], QUIET, CLIPS[2]]), "FLAC")
    middle = len(flac) // 2
    Path("a.flac").write_bytes(flac[:middle] + bytes(2000) + flac[middle + 2000 :])
    found = json.loads(cli("translate", tiny_file(), "--audio=a.flac", "--json", status=1).stdout)
    assert found["incomplete"]
    assert found["text"].startswith(TRANSCRIPTS[0]) and found["text"].endswith(TRANSCRIPTS[2])


def test_a_job_writes_it_and_lists_it(tiny_file):
    command = "translate", tiny_file(), "--audio=in"
    assert "1 of 2 items failed" in cli(*command, "-o", "all.txt", status=1).stderr
    assert Path("all.txt").read_text().splitlines() == TRANSCRIPTS[:2]
    (errors,) = Path().glob("*errors*")
    assert json.loads(errors.read_text()) == {
        "item": "in/cut.wav",
        "file": "in/cut.wav",
        "error": CUT,
    }
    cli(*command, "--format=srt", "--to=eng,fra", "-o", "{lang}/", status=1)
    assert TRANSCRIPTS[0] in Path("eng/cut.srt").read_text()


def test_embed_keeps_its_row(tiny_file, model):
    result = cli("embed", tiny_file(), "--audio=in/cut.wav", "-o", "a.npy", status=1)
    assert f"Failed: in/cut.wav: {CUT}" in result.stderr
    np.testing.assert_allclose(np.load("a.npy")[0], model.embed_audio(FIRST), atol=1e-5)


def test_the_console(tiny_file):
    lines = "in/cut.wav\nin/whole.wav\n"
    result = run(installed("unity"), "-m", tiny_file(), "-t", "1", input=lines, status=1)
    assert result.stdout.splitlines() == TRANSCRIPTS[:2]
    assert result.stderr.count(f"in/cut.wav: {CUT}") == 1
