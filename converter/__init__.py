"""Turns a checkpoint into a `Model`."""

from unity_ggml.converter.source import Source, load_source

__all__ = ["Source", "load_source"]
