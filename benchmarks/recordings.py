"""Peak memory of subtitling five minutes and an hour of MP4, with the tiny model."""

from __future__ import annotations

import statistics
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soxr

import unity_ggml
from benchmarks import measure
from benchmarks.measure import THREADS, print_header, print_row
from unity_ggml.audio import SAMPLE_RATE, read_audio

ROOT = Path(__file__).parents[1]
RATE = 48000
FRAMES_PER_SECOND = 60
PIECE_SECONDS = 20


def write_piece(path: Path) -> None:
    """Writes the test clips as stereo AAC, beside a small moving picture."""
    clips = [read_audio(each, 10) for each in sorted((ROOT / "tests/goldens/audio").iterdir())]
    speech = np.resize(np.concatenate(clips), PIECE_SECONDS * SAMPLE_RATE)
    stereo = np.stack([soxr.resample(speech, SAMPLE_RATE, RATE)] * 2)
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", FRAMES_PER_SECOND, width=320, height=180)
        sound = container.add_stream("aac", RATE, layout="stereo")
        for number in range(PIECE_SECONDS * FRAMES_PER_SECOND):
            picture = av.VideoFrame.from_ndarray(np.full((180, 320, 3), number % 256, np.uint8))
            picture.pts = number
            container.mux(video.encode(picture))
        frame = av.AudioFrame.from_ndarray(stereo, "fltp", "stereo")
        frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), 0
        container.mux([*sound.encode(frame), *sound.encode(None), *video.encode(None)])


def write_repeated(piece: Path, path: Path, minutes: int) -> None:
    """Copies the piece's packets over and over, which is far quicker than encoding them."""
    with av.open(str(path), "w") as container:
        with av.open(str(piece)) as source:
            tracks = [container.add_stream_from_template(each) for each in source.streams]
        for start in range(0, 60 * minutes, PIECE_SECONDS):
            with av.open(str(piece)) as source:
                for packet in source.demux():
                    if packet.dts is None or packet.dts < 0:
                        continue
                    shift = int(start / packet.time_base)
                    packet.pts += shift
                    packet.dts += shift
                    packet.stream = tracks[packet.stream.index]
                    container.mux(packet)


def main() -> None:
    rounds = measure.rounds_option(__doc__, 3)
    print(f"{measure.cpu_name()}, {THREADS} threads, PyAV {av.__version__}, medians of {rounds}")
    print_header("MP4", "File", "Cues", "Peak memory", "Against 5 minutes")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = unity_ggml.convert_model(ROOT / "examples/unity_tiny", folder / "tiny.gguf").path
        piece, video, subtitles = folder / "piece.mp4", folder / "video.mp4", folder / "video.srt"
        write_piece(piece)
        command = [sys.executable, "-m", "unity_ggml", "translate", model, f"--threads={THREADS}"]
        command += ["--audio", video, "--to=fra", "-o", subtitles]
        peaks = {}
        for minutes in 5, 60:
            write_repeated(piece, video, minutes)
            runs = [measure.run(command) for _ in range(rounds)]
            peaks[minutes] = statistics.median(each.peak_bytes for each in runs)
            print_row(
                f"{minutes} minutes",
                f"{video.stat().st_size / 1e6:.0f} MB",
                subtitles.read_text().count("-->"),
                f"{peaks[minutes] / 1e6:.0f} MB",
                f"{peaks[minutes] / peaks[5]:.2f}",
            )


if __name__ == "__main__":
    main()
