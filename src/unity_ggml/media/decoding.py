"""Decodes the sound of a recording or a video with PyAV, and reports what is missing from it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import IO, Any, cast

import av
import numpy as np
from av.container import InputContainer

from unity_ggml.base.errors import UnityError
from unity_ggml.media import damage, mp4
from unity_ggml.media.byte_source import ByteSource, open_source
from unity_ggml.media.chunked import ChunkedFile, is_chunked
from unity_ggml.media.sound import Loss, Sound, TrackChoice, Warn, clock_time
from unity_ggml.media.tracks import choose_track
from unity_ggml.native_loader.options import Samples

# FFmpeg's names for the containers that hold their own sound. Playlists, such as hls, concat, dash
# and sdp, are left out, because they name other files and addresses.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dss,dts,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,pvf,rm,sds,sox,truehd,tta,voc,w64,wav,wv,wve"
)
# The containers that declare a true duration or none, even when they are written to a pipe.
_WITH_DURATION = {"ape", "asf", "au", "flac", "flv", "matroska", "tta", "wv"}
_AVI_OPEN_LENGTH = 1 << 30  # The count of frames that FFmpeg writes to a pipe.
# Old tags are often not UTF-8. PyAV 19 takes any bytes, and no longer has this argument.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)

_SLACK_SECONDS = 0.25  # Encoders pad the sound, and a declared duration may count that.
_MIN_GAP_SECONDS = 0.1  # Timestamps jitter by less.
_MAX_SILENCE_SECONDS = 3600  # In all. A damaged timestamp could ask for years.
_MAX_DAMAGE_WARNINGS = 5
_MAX_MP3_FRAME_BYTES = 2881


def decode(file: IO[bytes], name: str, choice: TrackChoice, warn: Warn) -> Iterator[Sound]:
    """Yields all the sound that can be decoded, and raises `UnityError` if there is none."""
    decoder = _Decoder(name, choice, warn)
    with open_source(file) as source:
        if is_chunked(source.head):
            yield from decoder.sounds_of_chunks(source)
        else:
            yield from decoder.sounds(source)
    if decoder.is_cut_short:
        if not decoder.seconds:
            raise UnityError(f"{name}: cut short or damaged; none of its sound can be decoded")
        end = clock_time(decoder.seconds)
        warn(Loss(f"the recording is cut short or damaged, and was read only up to {end}"))


class _Decoder:
    """Decodes a recording, which may be several files that were joined."""

    def __init__(self, name: str, choice: TrackChoice, warn: Warn) -> None:
        self._name, self._choice, self._warn = name, choice, warn
        self.seconds = 0.0
        self.is_cut_short = False

    def sounds(self, source: ByteSource) -> Iterator[Sound]:
        with _open_container(source, self._name) as container:
            track = choose_track(container.streams.audio, self._choice, self._name, self._warn)
            if track.codec_context is None:
                message = "its sound is in an encoding that cannot be decoded"
                raise UnityError(f"{self._name}: {message}")
            reader = _TrackReader(container, track, source, self._warn)
            yield from reader.sounds()
            if source.error:
                raise source.error
            self.seconds += reader.seconds
            self.is_cut_short |= reader.is_cut_short()

    def sounds_of_chunks(self, source: ByteSource) -> Iterator[Sound]:
        def read(size: int) -> bytes:
            data = source.read(size)
            if source.error:
                raise source.error
            return data

        file = ChunkedFile(read)
        if not file.next_part():
            if not source.seekable():
                self.is_cut_short = True
                return
            source.seek(0, os.SEEK_SET)  # AIFF may have the format after the sound.
            yield from self.sounds(source)
            return
        has_part = True
        while has_part:
            yield from self.sounds(ByteSource(cast("IO[bytes]", file)))
            has_part = file.next_part()
        self.is_cut_short |= file.is_cut_short


def _open_container(source: ByteSource, name: str) -> InputContainer:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    if source.head.startswith(b"RIFF\xff\xff\xff\xffWAVE"):
        options["ignore_length"] = "1"
    try:
        container = av.open(source, "r", container_options=options, **_ANY_METADATA)
        return cast("InputContainer", container)
    except av.FFmpegError:
        if source.error:
            raise source.error from None
    if not source.head:
        raise UnityError(f"{name} is empty")
    if mp4.is_mp4(source.head):
        raise UnityError(
            f"{name}: cut short or damaged; the index of this MP4 or M4A file is missing or"
            " unreadable, and no sound can be decoded without it; copy or download it again"
        )
    raise UnityError(
        f"{name}: damaged, or not a recording (playlists are not followed); if it plays elsewhere,"
        " convert it with `ffmpeg -i INPUT output.wav`"
    )


class _TrackReader:
    """Decodes one track past any damage. Gaps become silence, so that later times stay right."""

    def __init__(
        self, container: InputContainer, track: av.AudioStream, source: ByteSource, warn: Warn
    ) -> None:
        self._container, self._track, self._source, self._warn = container, track, source, warn
        self._format = container.format.name.split(",")[0]
        self._is_mp3 = self._format == "mp3" and track.codec_context.name.startswith("mp3")
        if track.codec_context.name in ("flac", "wavpack"):
            # Their checksums are otherwise ignored, and damage is decoded as noise.
            track.codec_context.options = {"err_detect": "crccheck+explode"}
        self._converter = _FrameConverter()
        self.seconds = 0.0
        """How much sound has been yielded."""
        # Times count from the start of the picture, which in MP4 is 0.
        start_time = 0 if source.hidden_tracks else container.start_time or 0
        self._next_timestamp = start_time / av.time_base
        self._last_timestamp = 0.0  # Where the last packet of any track ends.
        self._silence_seconds = 0.0
        self._mp3_tags_end = 0
        self._is_in_damage = False
        self._damage_times: list[float] = []

    def sounds(self) -> Iterator[Sound]:
        for packet in self._packets():
            for frame in self._frames(packet):
                gap_seconds = self._gap_before(frame)
                # A gap is no loss at the start, as sound may begin after the picture. Nor is it in
                # MP4, which lists every packet.
                is_lost = gap_seconds > 0 and self.seconds > 0 and self._format != "mov"
                if self._is_in_damage or is_lost:
                    self._report_damage()
                sound = Sound(self._converter.to_floats(frame), frame.sample_rate)
                yield from self._silence(gap_seconds, sound)
                self.seconds += frame.samples / frame.sample_rate
                yield sound

    def is_cut_short(self) -> bool:
        """Returns whether the file should have gone on, once `sounds` has ended."""
        head, tail = self._source.head, self._source.tail
        if self._is_in_damage and not damage.ends_with_tag(tail):
            return True
        if end := damage.caf_end(head):
            is_too_short = self._source.bytes_reached < end
            return is_too_short or damage.is_more_sound(self._source.bytes_at(end, 4096))
        if self._format == "ogg":
            return not damage.ogg_is_finished(tail)
        return self._seconds_missing() > _SLACK_SECONDS

    def _seconds_missing(self) -> float:
        """Returns how far the end falls short of the duration that the file declares."""
        if self._is_mp3:
            # Damage has been reported already, and how much time it took is not known.
            return 0 if self._damage_times else damage.mp3_seconds(self._source.head) - self.seconds
        if self._format == "mov":
            declared = float((self._track.duration or 0) * (self._track.time_base or 0))
            return declared - self._next_timestamp
        is_closed_avi = self._format == "avi" and self._track.frames != _AVI_OPEN_LENGTH
        if self._format in _WITH_DURATION or is_closed_avi:
            declared = (self._container.duration or 0) / av.time_base
            return declared - max(self.seconds, self._last_timestamp)
        return 0

    def _packets(self) -> Iterator[Any]:
        """Yields the track's packets. After an error it goes on, for as long as that reads more."""
        while True:
            bytes_reached = self._source.bytes_reached
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                        self._last_timestamp = max(self._last_timestamp, end)
                    if packet.stream.index == self._track.index and packet.size:
                        yield packet
                break
            except av.FFmpegError:
                self._is_in_damage = True
                if self._source.bytes_reached == bytes_reached:
                    break
            except IndexError:  # PyAV raises it at the end, if a track appeared on the way.
                break
        yield None  # This drains the decoder.

    def _frames(self, packet: Any) -> list[av.AudioFrame]:
        if packet is not None and not self._is_sound(packet):
            return []
        try:
            return self._track.codec_context.decode(packet)
        except av.FFmpegError:
            self._is_in_damage = True
            return []

    def _is_sound(self, packet: Any) -> bool:
        """Returns whether to decode a packet, and takes note of one that is damaged."""
        if self._is_mp3:
            return self._is_mp3_sound(bytes(packet), packet.pos or 0)
        # Plain samples are read in packets of any size, so a short last one proves nothing.
        if not packet.is_corrupt or self._format in ("aiff", "au", "caf", "sox", "w64", "wav"):
            return True
        self._is_in_damage = True
        return False

    def _is_mp3_sound(self, data: bytes, offset: int) -> bool:
        tags_end = self._mp3_tags_end
        if offset < tags_end:
            return False
        if damage.is_whole_mp3_frame(data):
            return True
        # A picture's last bytes can look like a frame, which then cuts into the first true one.
        is_after_tag = tags_end > 0 and offset < tags_end + _MAX_MP3_FRAME_BYTES
        if filler_bytes := damage.mp3_filler_bytes(data):
            self._mp3_tags_end = offset + filler_bytes
        elif not is_after_tag:
            self._is_in_damage = True
        return False

    def _gap_before(self, frame: av.AudioFrame) -> float:
        """Returns the seconds that the timestamps skip between the last frame and this one."""
        timestamp = self._next_timestamp
        if frame.pts is not None and self._track.time_base and not self._is_mp3:
            timestamp = float(frame.pts * self._track.time_base)
        gap = timestamp - self._next_timestamp
        self._next_timestamp = timestamp + frame.samples / frame.sample_rate
        return gap if gap > _MIN_GAP_SECONDS else 0

    def _silence(self, seconds: float, like: Sound) -> Iterator[Sound]:
        if self._silence_seconds + seconds > _MAX_SILENCE_SECONDS:
            return
        self._silence_seconds += seconds
        self.seconds += seconds
        for remaining in range(round(seconds * like.rate), 0, -like.rate):
            shape = min(remaining, like.rate), like.num_channels
            yield Sound(np.zeros(shape, np.float32), like.rate)

    def _report_damage(self) -> None:
        self._is_in_damage = False
        times = self._damage_times
        if len(times) > _MAX_DAMAGE_WARNINGS or (times and self.seconds - times[-1] < 1):
            return
        times.append(self.seconds)
        time = clock_time(self.seconds)
        if len(times) > _MAX_DAMAGE_WARNINGS:
            self._warn(Loss(f"from {time} on, further damage is not listed"))
        else:
            self._warn(Loss(f"sound is missing or damaged at {time}; the rest was read"))


class _FrameConverter:
    """Turns frames of any sample type into floats of the shape (time, channels)."""

    def __init__(self) -> None:
        self._interleaver = av.AudioResampler()
        self._kind: tuple[str, str, int] | None = None

    def to_floats(self, frame: av.AudioFrame) -> Samples:
        kind = frame.format.name, frame.layout.name, frame.sample_rate
        if kind != self._kind:
            # PyAV's own arrays cannot be trusted with eight or more planes.
            self._kind, self._interleaver = kind, av.AudioResampler(frame.format.packed)
        (interleaved,) = self._interleaver.resample(frame)
        samples = interleaved.to_ndarray().reshape(frame.samples, -1)
        floats: Samples = samples.astype(np.float32)
        if samples.dtype.kind == "u":
            floats -= 128
        if samples.dtype.kind != "f":
            floats /= 2 ** (8 * samples.itemsize - 1)
        return floats
