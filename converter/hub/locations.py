"""Tells the name of a file from a hub id, which has the same form as `folder/file`."""

from __future__ import annotations

from pathlib import Path

from unity_ggml.converter.hub import cards
from unity_ggml.converter.hub.repository import has_form_of_hub_id
from unity_ggml.converter.supported import CHECKPOINT_SUFFIXES

_FILE_SUFFIXES = (*CHECKPOINT_SUFFIXES, *cards.SUFFIXES, ".ggml", ".gguf")


def has_file_suffix(location: str) -> bool:
    """Returns whether `location` ends as a checkpoint, a card or a model file does."""
    return Path(location).suffix.lower() in _FILE_SUFFIXES


def is_hub_id(location: str) -> bool:
    """Returns whether a `location` that is not on disk should be looked for on the hub."""
    return has_form_of_hub_id(location) and not has_file_suffix(location)
