"""WAV, Wave64 and AIFF files whose headers give a wrong size, in Python and in the console."""

import io
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.recordings import (
    CLIPS,
    RATE,
    TRANSCRIPTS,
    Pipe,
    decoded,
    encoded,
    id3_tag,
    saved,
    with_sizes,
)
from tests.support import installed, run

QUIET = np.zeros(2 * RATE, np.float32)
FIRST, REST = CLIPS[0], np.concatenate([QUIET, CLIPS[1]])
SOUND = np.concatenate([FIRST, REST])
WAV, FIRST_BYTES = saved(SOUND), 2 * len(FIRST)


def chunk(name, body):
    return name + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2)


LIST = chunk(b"LIST", b"INFO" + chunk(b"INAM", b"A title\0"))
ENDINGS = {
    "nothing": b"",
    "a list": LIST,
    "a picture": chunk(b"id3 ", id3_tag(50_001)),
    "several chunks": chunk(b"cue ", bytes(range(28))) + chunk(b"abcd", b"\xff" * 9001) + LIST,
    "a bare tag": id3_tag(5000),
    "an old tag": b"TAG" + b"Caf\xe9".ljust(125, b"\0"),
}
SIZES = {"true": 2 * len(SOUND), "short": FIRST_BYTES, "odd": 1001, "0": 0, "open": 0xFFFFFFFF}
WHOLE = {
    f"{size} size, then {ending}": with_sizes(WAV, SIZES[size]) + ENDINGS[ending]
    for size in SIZES
    for ending in ENDINGS
} | {
    "padding": WAV + bytes(512),
    "an unknown chunk": WAV + chunk(b"abcd", b"\xff" * 9000),
    "a long header": WAV[:36] + chunk(b"JUNK", bytes(100_000)) + with_sizes(WAV, 1000)[36:],
    "joined": saved(FIRST) + saved(REST),
    "joined, with lists": saved(FIRST) + LIST + saved(REST) + LIST,
    "joined, with open sizes": with_sizes(saved(FIRST), 0) + with_sizes(saved(REST), 0),
    "joined to floats": saved(FIRST) + saved(REST, subtype="FLOAT"),
    "sound after a list": saved(FIRST) + LIST + saved(REST)[44:],
}


def console(model_path, lines, status=0):
    command = installed("unity"), "-m", model_path, "-t", "1", "-b", "1", "-v"
    return run(*command, input="\n".join(lines), status=status)


@pytest.mark.parametrize("opener", [io.BytesIO, Pipe])
@pytest.mark.parametrize("kind", WHOLE)
def test_all_the_sound_is_read_and_nothing_else(kind, opener):
    samples, warnings = decoded(WHOLE[kind], opener)
    np.testing.assert_array_equal(samples, SOUND)
    assert warnings == []


def test_the_console_reads_the_same(tiny_file):
    names = [f"{number}.wav" for number in range(len(WHOLE))]
    for name, data in zip(names, WHOLE.values(), strict=True):
        Path(name).write_bytes(data)
    result = console(tiny_file(), names)
    # The scores are printed too, and would show a click.
    answers = dict(zip(WHOLE, result.stdout.split("Final transcription: ")[1:], strict=True))
    expected = answers["true size, then nothing"]
    assert expected.startswith(" ".join(TRANSCRIPTS[:2]))
    assert answers == dict.fromkeys(WHOLE, expected)
    assert "Warning" not in result.stderr


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM"])
def test_any_encoding_is_read_past_the_size(subtype):
    wav = saved(FIRST[:20001], subtype=subtype)
    expected, _ = decoded(wav)
    assert len(expected) >= 20001
    samples, warnings = decoded(with_sizes(wav, 3072))
    # The byte that pads an odd size cannot be told from a sample.
    np.testing.assert_array_equal(samples[:20001], expected[:20001])
    assert warnings == []


def test_samples_that_spell_the_name_of_a_chunk_are_sound():
    for name in b"LIST", b"JUNK", b"TAG!", b"RIFF":
        body = WAV[44:20044] + name + (4000).to_bytes(4, "little") + WAV[20044:]
        for size in 20000, 0:
            samples, _ = decoded(with_sizes(WAV[:44], size) + body)
            np.testing.assert_array_equal(samples, np.frombuffer(body, "<i2") / 32768)


@pytest.mark.parametrize("format", ["RF64", "W64", "AIFF"])
def test_other_formats_are_read_past_their_size_too(format):
    first, whole = saved(FIRST[:20000], format), saved(SOUND, format)
    header = first[: len(first) - 40000]
    for data in header + whole[len(header) :], first + saved(SOUND[20000:], format):
        samples, warnings = decoded(data)
        np.testing.assert_array_equal(samples, SOUND)
        assert warnings == []


def test_a_caf_with_more_sound_is_flagged(model):
    found = model.translate_audio(io.BytesIO(saved(FIRST, "CAF") + saved(CLIPS[1], "CAF")[4096:]))
    assert (found, found.incomplete) == (TRANSCRIPTS[0], True)


def test_an_aiff_may_have_its_format_last():
    aiff = saved(FIRST, "AIFF")
    start = aiff.index(b"SSND")
    np.testing.assert_array_equal(decoded(aiff[:12] + aiff[start:] + aiff[12:start])[0], FIRST)


def test_joined_files_may_differ_in_rate_except_in_the_console(model, tiny_file):
    Path("two.wav").write_bytes(saved(FIRST) + encoded(REST, "wav", "pcm_s16le", layout="stereo"))
    assert [each.text for each in model.translate_audio("two.wav").segments] == TRANSCRIPTS[:2]
    result = console(tiny_file(), ["two.wav"], status=1)
    assert result.stdout.startswith(f"Final transcription: {TRANSCRIPTS[0]}\n")
    assert "another file is joined to it, but its sample rate is 48000 Hz" in result.stderr
