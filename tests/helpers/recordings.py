"""Recordings and videos, made with PyAV's own encoders."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile
import soxr

from tests.support import GOLDENS, SPEECH_SAMPLES
from unity_ggml.audio import stream_file

RATE = 16000
CLIPS = [soundfile.read(GOLDENS / sample["wav"], dtype="float32")[0] for sample in SPEECH_SAMPLES]
TRANSCRIPTS = [sample["transcription"]["text"] for sample in SPEECH_SAMPLES]
SPEECH = np.concatenate(CLIPS)
SECONDS = len(SPEECH) / RATE


class Pipe:
    """Bytes that can be read or written only in order."""

    def __init__(self, data=b""):
        self._file = io.BytesIO(data)
        self.write, self.getvalue = self._file.write, self._file.getvalue

    def read(self, size):
        return self._file.read(min(size, 1000))


def encoded(
    samples, format, codec, *, rate=48000, layout="mono", piped=False, video_seconds=0, options=None
):
    """Returns the bytes of a file. If it is `piped`, its writer cannot go back to the header."""
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format, container_options=options or {}) as container:
        video = add_video(container) if video_seconds else None
        # libmp3lame varies its rate when it is given a quality.
        quality = {"flags": "+qscale", "global_quality": "236"} if codec == "libmp3lame" else {}
        track = container.add_stream(codec, rate, quality, layout=layout)
        write_sound(container, track, samples)
        if video:
            write_video(container, video, video_seconds)
    return file.getvalue()


def write_sound(container, track, samples, start_seconds=0):
    rate, layout = track.codec_context.rate, track.codec_context.layout
    channels = np.repeat(soxr.resample(samples, RATE, rate), layout.nb_channels)[None]
    frame = av.AudioFrame.from_ndarray(channels, "flt", layout.name)
    frame.rate, frame.time_base = rate, Fraction(1, rate)
    frame.pts = start_seconds * rate
    container.mux([*track.encode(frame), *track.encode(None)])


def save_tracks(name, tracks):
    """Writes a file with a sound track for each tag, index into `CLIPS` and disposition."""
    with av.open(name, "w") as container:
        streams = [container.add_stream("flac", RATE, layout="mono") for _ in tracks]
        for stream, (tag, _, disposition) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = tag
            stream.disposition = av.stream.Disposition(disposition).value
        for stream, (_, index, _) in zip(streams, tracks, strict=True):
            write_sound(container, stream, CLIPS[index])


def add_video(container):
    return container.add_stream("mpeg4", 5, width=32, height=32)


def write_video(container, track, seconds):
    for number in range(5 * seconds):
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), number, np.uint8))
        frame.pts = number
        container.mux(track.encode(frame))
    container.mux(track.encode(None))


def saved(samples, format="WAV", subtype=None, rate=RATE):
    """Returns the bytes that libsndfile writes."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def with_sizes(wav, size):
    """Returns a WAV file with `size` in both of its size fields."""
    field, start = size.to_bytes(4, "little"), wav.index(b"data") + 4
    return wav[:4] + field + wav[8:start] + field + wav[start + 4 :]


def id3_tag(num_bytes):
    """A tag with one frame of random bytes, as a cover picture is."""
    picture = np.random.default_rng(0).bytes(num_bytes)
    frame = b"PRIV" + len(picture).to_bytes(4, "big") + bytes(2) + picture
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame


def decoded(data, opener=io.BytesIO):
    """Returns the samples of a file's bytes, and the warnings."""
    warnings = []
    blocks = list(stream_file(opener(data), warnings.append))
    return np.concatenate([np.empty(0, np.float32), *blocks]), warnings
