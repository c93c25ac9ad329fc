"""GGUF fixes how keys and tensors are stored. A dialect says which ones describe a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.metadata import Metadata
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Tensor


@dataclass(frozen=True)
class Dialect:
    values: Callable[[Model], dict[str, Any]]
    """Returns the header's keys and values."""
    byte_tensors: Callable[[Model], dict[str, bytes]]
    """Returns the data other than weights that is stored as tensors."""
    stored_name: Callable[[Model, str], str]
    """Returns the name that one of the model's tensors has in the file."""
    restore: Callable[[MappedFile, Metadata, Mapping[str, Tensor]], tuple[Model, dict[str, str]]]
    """Returns the model that a file holds, and our name for each tensor that was read."""
    refusal: Callable[[Model], str | None]
    """Returns why the dialect cannot hold a model, or None if it can."""
    is_ours: bool
    """Whether only we read and write it.

    Another program refuses tensors that it does not know, so in its dialect our checksums are not
    a tensor, but follow the last one. The files that it writes have none.
    """
    telling_key: str | None = None
    """A key that every file in this dialect has.

    If it is set, a model that the dialect refuses is written in ours instead, and a reader tells
    the two apart by this key.
    """
