"""Recordings with several sound tracks."""

from pathlib import Path

import numpy as np
import pytest
from av.stream import Disposition

from tests.helpers.recordings import CLIPS, TRANSCRIPTS, save_tracks
from tests.support import cli, refusal
from unity_ggml import UnityError
from unity_ggml.audio import stream_file

ENGLISH, FRENCH, GERMAN = range(3)


@pytest.mark.parametrize("name", ["film.mkv", "film.mp4"])
def test_the_source_language_or_an_option_chooses(name, tiny_file):
    save_tracks(name, [("ger", GERMAN, Disposition.default), ("eng", ENGLISH, 0)])
    command = "translate", tiny_file(), "--audio", name
    for flags, clip in [(["--from=eng"], ENGLISH), (["--from=German"], GERMAN)]:
        result = cli(*command, *flags)
        assert (result.stdout, result.stderr) == (f"{TRANSCRIPTS[clip]}\n", "")
    assert cli(*command, "--track=2").stdout == f"{TRANSCRIPTS[ENGLISH]}\n"
    assert cli(*command, "--track=2", "--identify").stdout.startswith("eng")
    assert "only number 1 (ger) was used" in cli(*command).stderr
    assert "no sound track 3; it has 1 (ger), 2 (eng)" in refusal(*command, "--track=3")
    assert "no sound track in fra; choose one of 1 (ger), 2" in refusal(*command, "--from=fr")


def test_jobs_and_embed_choose_too(tiny_file, model):
    save_tracks("film.mkv", [("ger", GERMAN, Disposition.default), ("eng", ENGLISH, 0)])
    for flag in "--from=eng", "--track=2":
        cli("translate", tiny_file(), "--audio=*.mkv", flag, "-o", "said.txt")
        assert Path("said.txt").read_text() == f"{TRANSCRIPTS[ENGLISH]}\n"
    cli("embed", tiny_file(), "--audio=film.mkv", "--track=2", "-o", "vectors.npy")
    np.testing.assert_allclose(
        np.load("vectors.npy")[0], model.embed_audio(CLIPS[ENGLISH]), atol=1e-5
    )


@pytest.mark.parametrize(
    ("tags", "language", "number", "is_flagged"),
    [
        (["ger", "fre"], "fra_Latn", 2, False),
        (["de", "en-GB"], "eng", 2, False),
        (["German", "English"], "eng", 2, False),
        (["eng", "chi"], "cmn_Hant", 2, False),
        (["eng", "nor"], "nob", 2, False),
        (["eng", "ger"], "de", 2, False),
        (["eng", "chi"], "zh", 2, False),
        (["eng", "cmn"], "zh", 2, False),
        (["eng", "nob"], "no", 2, False),
        (["eng", "jav"], "jw", 2, False),
        (["eng", "tgl"], "tl", 2, False),
        (["ger", "und"], "eng", 2, True),
        (["ger", "eng", "eng"], "eng", 2, True),
        (["ger"], "eng", 1, False),
    ],
)
def test_tags(tags, language, number, is_flagged):
    save_tracks("film.mkv", [(tag, index, 0) for index, tag in enumerate(tags)])
    warnings = []
    samples = np.concatenate(list(stream_file("film.mkv", warnings.append, language=language)))
    np.testing.assert_array_equal(samples, CLIPS[number - 1])
    assert bool(warnings) == is_flagged


def test_a_commentary_is_read_only_by_its_number(model):
    save_tracks("film.mkv", [("eng", FRENCH, Disposition.comment), ("eng", ENGLISH, 0)])
    found = model.translate_audio("film.mkv", src_lang="eng")
    assert (found, found.warnings) == (TRANSCRIPTS[ENGLISH], [])
    assert model.translate_audio("film.mkv", track=1) == TRANSCRIPTS[FRENCH]
    with pytest.raises(UnityError, match="no sound track 0"):
        model.translate_audio("film.mkv", track=0)


def test_a_tag_need_not_be_utf8(model):
    save_tracks("film.mkv", [("xqx", GERMAN, 0), ("eng", ENGLISH, 0)])
    Path("film.mkv").write_bytes(Path("film.mkv").read_bytes().replace(b"xqx", b"x\xe9x", 1))
    assert "only number 1 was used" in model.translate_audio("film.mkv").warnings[0]
