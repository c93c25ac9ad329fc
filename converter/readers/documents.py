"""Reads the JSON and YAML files that describe a model."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import yaml

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import note_input


class _Loader(yaml.SafeLoader):
    """Also takes `1e-05` for a number, as fairseq2 does. PyYAML alone wants a point in it."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-\d+$"), None)


def read_mappings(path: Path) -> list[dict[str, Any]]:
    """Returns every document in the file. JSON has one, and YAML may have several."""
    note_input(path)
    data = path.read_bytes()
    try:
        is_json = path.suffix.lower() == ".json"
        parsed = [json.loads(data)] if is_json else filter(None, yaml.load_all(data, _Loader))
        documents = list(parsed)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UnityError(f"{path}: not valid {'JSON' if is_json else 'YAML'}: {reason}") from None
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise UnityError(f"{path}: expected keys and values")
    return documents


def read_mapping(path: Path) -> dict[str, Any]:
    return read_mappings(path)[0]
