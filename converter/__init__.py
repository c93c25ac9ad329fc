"""Turns a checkpoint into a `Model`."""

from unity_ggml.converter.loading import load_source
from unity_ggml.converter.readers.live_module import read_layer_config
from unity_ggml.converter.source import Source

__all__ = ["Source", "load_source", "read_layer_config"]
