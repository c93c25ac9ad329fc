"""Reads the JSON and YAML files that describe a model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml

from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import note_input


def read_mappings(path: Path) -> list[dict[str, Any]]:
    """Returns every document in the file. JSON has one, and YAML may have several."""
    note_input(path)
    data = path.read_bytes()
    try:
        is_json = path.suffix.lower() == ".json"
        documents = [json.loads(data)] if is_json else list(filter(None, yaml.safe_load_all(data)))
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UnityError(f"{path}: not valid {'JSON' if is_json else 'YAML'}: {reason}") from None
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise UnityError(f"{path}: expected keys and values")
    return documents


def read_mapping(path: Path) -> dict[str, Any]:
    return read_mappings(path)[0]
