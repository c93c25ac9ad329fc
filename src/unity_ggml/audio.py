"""The released import path of `unity_ggml.media.recordings`."""

from unity_ggml.media.recordings import SAMPLE_RATE, read_audio, stream_array, stream_file

__all__ = ["SAMPLE_RATE", "read_audio", "stream_array", "stream_file"]
