"""The released import path of `unity_ggml.media.captions`."""

from unity_ggml.media.captions import to_srt, to_vtt

__all__ = ["to_srt", "to_vtt"]
