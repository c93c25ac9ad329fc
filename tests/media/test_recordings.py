"""Recordings in any container, whole or not, from a path, a pipe or an open file."""

import errno
import functools
import io
import json
import re
import select
import socket
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from tests.helpers.recordings import (
    CLIPS,
    RATE,
    SECONDS,
    SPEECH,
    TRANSCRIPTS,
    Pipe,
    add_video,
    decoded,
    encoded,
    id3_tag,
    saved,
    with_sizes,
    write_sound,
    write_video,
)
from tests.support import cli, refusal
from unity_ggml import UnityError
from unity_ggml.audio import read_audio
from unity_ggml.media.byte_source import ByteSource

FASTSTART = {"movflags": "faststart"}
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "1000000"}


def with_index_first(samples):
    """The muxer moves the index by opening its file again, so that needs a name."""
    with av.open("indexed.m4a", "w", container_options=FASTSTART) as container:
        write_sound(container, container.add_stream("aac", 48000, layout="mono"), samples)
    return Path("indexed.m4a").read_bytes()


WRITERS = {
    "wav": saved,
    "rf64": lambda x: saved(x, "RF64"),
    "w64": lambda x: saved(x, "W64"),
    "aiff": lambda x: saved(x, "AIFF"),
    "caf": lambda x: saved(x, "CAF"),
    "flac": lambda x: saved(x, "FLAC"),
    "vorbis": lambda x: saved(x, "OGG"),
    "mp3": lambda x: encoded(x, "mp3", "libmp3lame", rate=44100),
    "libsndfile's mp3": lambda x: saved(x, "MP3"),
    "opus": lambda x: encoded(x, "ogg", "libopus"),
    "webm": lambda x: encoded(x, "webm", "libopus"),
    "wavpack": lambda x: encoded(x, "wv", "wavpack"),
    "m4a": lambda x: encoded(x, "ipod", "aac"),
    "m4a, index first": with_index_first,
    "mp4": lambda x: encoded(x, "mp4", "aac", layout="stereo", video_seconds=25),
    "mkv": lambda x: encoded(x, "matroska", "flac", layout="7.1", video_seconds=25),
    "piped wav": lambda x: encoded(x, "wav", "pcm_s16le", piped=True),
    "piped aiff": lambda x: encoded(x, "aiff", "pcm_s16be", piped=True),
    "piped w64": lambda x: encoded(x, "w64", "pcm_s16le", piped=True),
    "piped mp3": lambda x: encoded(x, "mp3", "libmp3lame", rate=44100, piped=True),
    "piped opus": lambda x: encoded(x, "ogg", "libopus", piped=True),
    "piped webm": lambda x: encoded(x, "webm", "libopus", piped=True),
    "piped mp4": lambda x: encoded(x, "mp4", "aac", piped=True, options=FRAGMENTS),
    "piped aac": lambda x: encoded(x, "adts", "aac", piped=True),
}
CANNOT_BE_CUT = {"m4a", "mp4", "piped wav", "piped aiff", "piped w64", "piped webm"}
both_ways = pytest.mark.parametrize("opener", [io.BytesIO, Pipe])


@functools.cache
def whole(kind):
    return WRITERS[kind](SPEECH)


def stated_seconds(warning):
    hours, minutes, seconds = re.search(r"(\d+):(\d\d):(\d\d\.\d)", warning).groups()
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds)


def likeness(samples, expected):
    """The correlation at the best of the delays that an encoder may add."""
    size = 1 << 20
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(expected, size).conj()
    best = np.fft.irfft(spectrum)[: RATE // 5].max()
    return best / np.linalg.norm(samples) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]
)
@pytest.mark.parametrize("num_channels", [1, 2, 9])
def test_a_wav_gives_the_samples_of_libsndfile(subtype, num_channels):
    data = saved(CLIPS[0][:, None] * np.linspace(1, 0.3, num_channels), subtype=subtype)
    expected = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].mean(axis=1)
    samples, warnings = decoded(data)
    np.testing.assert_array_equal(samples, expected)
    assert warnings == []


def test_an_mp3_gives_the_samples_of_libsndfile():
    data = whole("libsndfile's mp3")
    expected = soundfile.read(io.BytesIO(data))[0]
    # The two decoders round differently. Ours keeps the encoder's padding at the end.
    np.testing.assert_allclose(decoded(data)[0][: len(expected)], expected, atol=1e-6)


@both_ways
@pytest.mark.parametrize("kind", WRITERS)
def test_a_whole_file_is_read_whole_with_no_warning(kind, opener):
    samples, warnings = decoded(whole(kind), opener)
    assert warnings == []
    assert SECONDS - 0.001 <= len(samples) / RATE < SECONDS + 0.1
    assert likeness(samples, SPEECH) > 0.95


@pytest.mark.parametrize("kind", ["m4a", "webm", "mp4", "piped mp3"])
def test_the_command_reads_a_file_and_standard_input(kind, tiny_file):
    Path("recording").write_bytes(data := WRITERS[kind](CLIPS[0]))
    for name in "recording", "-":
        result = cli("translate", tiny_file(), "--audio", name, "--from=eng", stdin=data)
        assert (result.stdout, result.stderr) == (f"{TRANSCRIPTS[0]}\n", "")


def test_a_variable_rate_mp3_with_no_xing_frame_is_heard_whole():
    # A length guessed from the loud first frames would be far too short.
    noise = np.random.default_rng(0).normal(0, 0.3, RATE).astype(np.float32)
    data = WRITERS["piped mp3"](np.concatenate([noise, np.zeros(10 * RATE, np.float32), SPEECH]))
    assert b"Xing" not in data[:1000]
    samples, warnings = decoded(data)
    assert warnings == []
    assert likeness(samples[11 * RATE :], SPEECH) > 0.95


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("picture_bytes", [10, 1_500_000])
def test_joined_mp3_files_may_differ_in_rate_and_channels(piped, picture_bytes, model):
    data = b""
    for clip, rate, layout in zip(
        CLIPS, (44100, 22050, 48000), ("stereo", "mono", "stereo"), strict=False
    ):
        sound = np.concatenate([clip, np.zeros(RATE, np.float32)])
        options = {"id3v2_version": "0"}
        part = encoded(
            sound, "mp3", "libmp3lame", rate=rate, layout=layout, piped=piped, options=options
        )
        data += id3_tag(picture_bytes) + part + b"TAG" + b"A title".ljust(125, b"\0")
    found = model.translate_audio(io.BytesIO(data), min_pause=0.7)
    assert [segment.text for segment in found.segments] == TRANSCRIPTS[:3]
    assert found.warnings == []


@both_ways
@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind not in CANNOT_BE_CUT])
def test_a_file_cut_in_half_gives_what_there_is_and_the_time(kind, opener):
    data = whole(kind)
    samples, (warning,) = decoded(data[: len(data) // 2], opener)
    assert 0.35 * SECONDS < len(samples) / RATE < 0.6 * SECONDS
    assert likeness(samples, SPEECH[: len(samples)]) > 0.95
    assert "cut short" in warning
    assert stated_seconds(warning) == pytest.approx(len(samples) / RATE, abs=0.051)


def test_a_cut_between_frames_or_pages_is_noticed():
    mp3, ogg = whole("mp3"), whole("vorbis")
    with av.open(io.BytesIO(mp3)) as container:
        frame_start = [packet.pos for packet in container.demux()][300]
    for data in mp3[:frame_start], ogg[: ogg.rindex(b"OggS")]:
        assert "cut short" in decoded(data)[1][0]


def test_an_m4a_that_lost_its_index_is_refused():
    with pytest.raises(UnityError, match=r"cut short.*index"):
        decoded(whole("m4a")[:-20000])


@pytest.mark.parametrize(
    "filler", [bytes(3000), np.random.default_rng(0).bytes(3000)], ids=["0", "random"]
)
@pytest.mark.parametrize("kind", ["mp3", "piped mp3", "vorbis", "opus", "flac", "m4a"])
def test_damage_in_the_middle_is_passed_and_reported(kind, filler):
    data = whole(kind)
    middle = len(data) // 2
    samples, (warning,) = decoded(data[:middle] + filler + data[middle + len(filler) :])
    assert "damaged at" in warning
    assert 0.35 * SECONDS < stated_seconds(warning) < 0.6 * SECONDS
    assert likeness(samples[-3 * RATE :][::-1], SPEECH[-3 * RATE :][::-1]) > 0.95
    if "mp3" not in kind:  # It has no timestamps.
        assert len(samples) / RATE == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("kind", WRITERS)
def test_any_damage_gives_samples_or_a_message(kind):
    generator = np.random.default_rng(0)
    original = np.frombuffer(WRITERS[kind](CLIPS[0]), np.uint8)
    for reach in [100, 1000, len(original)] * 4:
        data = original.copy()
        data[generator.integers(reach, size=5)] = generator.integers(256, size=5)
        try:
            samples, _ = decoded(data.tobytes())
        except UnityError as error:
            assert str(error).startswith("the audio")
        else:
            assert np.isfinite(samples).all()


def test_a_warning_reaches_every_caller(tiny_file, caplog):
    Path("cut.wav").write_bytes(whole("wav")[: 44 + 2 * 24000])
    message = "the recording is cut short or damaged, and was read only up to 0:00:01.5"
    result = cli("translate", tiny_file(), "--audio=cut.wav", "--json", status=1)
    assert json.loads(result.stdout)["warnings"] == [message]
    for flags in [], ["--format=srt"], ["--identify"]:
        stderr = cli("translate", tiny_file(), "--audio=cut.wav", *flags, status=1).stderr
        assert stderr.count(f"Warning: cut.wav: {message}") == 1
    caplog.clear()
    assert len(read_audio(Path("cut.wav"), 30)) == 24000
    assert caplog.messages == [f"cut.wav: {message}"]


@both_ways
@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_whose_sizes_were_left_open_is_read_to_its_end(size, opener):
    samples, warnings = decoded(with_sizes(whole("wav"), size), opener)
    np.testing.assert_array_equal(samples, SPEECH)
    assert warnings == []


@pytest.mark.parametrize(("format", "codec"), [("wav", "pcm_s16le"), ("matroska", "flac")])
def test_metadata_need_not_be_utf8(format, codec):
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        track = container.add_stream(codec, RATE, layout="mono")
        container.metadata["title"] = track.metadata["title"] = "Cafe Muller"
        write_sound(container, track, CLIPS[0])
    samples, warnings = decoded(file.getvalue().replace(b"Cafe Muller", b"Caf\xe9 M\xfcller"))
    np.testing.assert_array_equal(samples, CLIPS[0])
    assert warnings == []


def test_an_open_file_is_read_from_where_it_stands_and_left_open(model):
    file = io.BytesIO(b"a prefix" + WRITERS["m4a"](CLIPS[0]))
    file.seek(8)
    assert model.translate_audio(file) == TRANSCRIPTS[0]
    assert not file.closed
    with pytest.raises(TypeError, match="binary mode"):
        model.translate_audio(io.StringIO("RIFF"))


def test_an_error_in_reading_is_not_taken_for_the_end(model, capfd):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 400_000:
                raise OSError(errno.EIO, "the upload broke off")
            return super().read(size)

    with pytest.raises(OSError, match="broke off"):
        model.translate_audio(Failing(whole("wav")))
    assert capfd.readouterr().err == ""


def test_the_default_sound_track_is_used_and_named(model):
    with av.open("two.mkv", "w") as container:
        tracks = [container.add_stream("flac", RATE, layout="mono") for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default.value
        tracks[1].metadata["language"] = "fra"
        for track, clip in zip(tracks, CLIPS, strict=False):
            write_sound(container, track, clip)
    found = model.translate_audio("two.mkv")
    assert found == TRANSCRIPTS[1]
    assert found.warnings == [
        "there are 2 sound tracks, and only number 2 (fra) was used; --track chooses another"
    ]


@pytest.mark.parametrize("name", ["late.mkv", "late.mp4"])
def test_times_are_those_of_the_picture_when_the_sound_starts_late(name, model):
    with av.open(name, "w") as container:
        video, track = add_video(container), container.add_stream("flac", RATE, layout="mono")
        write_video(container, video, 6)
        write_sound(container, track, CLIPS[0], start_seconds=3)
    found = model.translate_audio(name)
    assert found.segments[0].start == pytest.approx(3, abs=0.15)
    assert found.warnings == []


def test_ffmpeg_is_not_shown_the_video_of_an_mp4():
    # Its index of the frames is what would make memory grow most with a video's length.
    for file, kinds in [
        (io.BytesIO(whole("mp4")), ["video", "audio"]),
        (ByteSource(io.BytesIO(whole("mp4"))), ["audio"]),
    ]:
        with av.open(file) as container:
            assert [stream.type for stream in container.streams] == kinds


def test_files_with_no_sound_are_refused(tiny_file):
    with av.open("silent.mp4", "w") as container:
        write_video(container, add_video(container), 1)
    Path("notes.mp3").write_text("Not a recording.\n" * 100)
    Path("empty.wav").touch()
    for name, message in [
        ("silent.mp4", "silent.mp4 has no sound track"),
        ("notes.mp3", "notes.mp3: damaged, or not a recording"),
        ("empty.wav", "empty.wav is empty"),
    ]:
        assert message in refusal("translate", tiny_file(), "--audio", name)


@pytest.fixture
def listener():
    """A socket of the test's own. It is readable once anything has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server
        assert not select.select([server], [], [], 0)[0]


HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:20\n#EXTINF:20,\n{}\n#EXT-X-ENDLIST\n"
PLAYLISTS = {
    "local.m3u8": HLS.format("other.mp3"),
    "remote.m3u8": HLS.format("http://127.0.0.1:{port}/other.mp3"),
    "list.ffconcat": "ffconcat version 1.0\nfile other.mp3\n",
    "list.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period>'
    '<AdaptationSet contentType="audio"><Representation id="1">'
    "<BaseURL>http://127.0.0.1:{port}/other.mp3</BaseURL>"
    "</Representation></AdaptationSet></Period></MPD>",
    "call.sdp": "v=0\nc=IN IP4 127.0.0.1\nm=audio {port} RTP/AVP 0\n",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_is_not_followed(name, listener, model):
    Path("other.mp3").write_bytes(whole("mp3"))
    Path(name).write_text(PLAYLISTS[name].format(port=listener.getsockname()[1]))
    with pytest.raises(UnityError, match="playlists are not followed"):
        model.translate_audio(name)


def test_a_name_like_an_address_is_only_a_name(listener, tiny_file):
    Path("other.wav").write_bytes(saved(CLIPS[1]))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.wav"
    for name in address, "concat:other.wav", "file:other.wav", "./-":
        assert "No such file" in refusal("translate", tiny_file(), "--audio", name)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(saved(CLIPS[0]))
        assert cli("translate", tiny_file(), "--audio", name).stdout == f"{TRANSCRIPTS[0]}\n"
