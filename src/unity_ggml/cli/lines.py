"""The released import path of `unity_ggml.text_files`."""

from unity_ggml.text_files import read_batches, read_lines, read_text

__all__ = ["read_batches", "read_lines", "read_text"]
