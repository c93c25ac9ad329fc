"""Recovers what the files of Meta's converter leave unsaid: types, layer kinds and ties."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from pathlib import Path

from unity_ggml.formats import metadata
from unity_ggml.formats.architectures.unity import TIES
from unity_ggml.formats.layer import GROUP, Config, Value, group_by_layer, join
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import same_weights

# The native loader has the same rule, in `ggml_file.cpp`.
_FLOAT_KEY = re.compile(r"(^|[._])(p|eps|scale|momentum)$")


def infer_type(key: str, data: bytes) -> str:
    """Returns the `struct` code of 8 untyped bytes. A boolean is taken for an integer."""
    if data[7] not in (0x00, 0xFF) or _FLOAT_KEY.search(key):
        return "d"
    return "s" if data[:3].isalpha() else "q"


def infer_metadata(hparams: Config, layer_config: Config) -> metadata.Metadata:
    """Returns the keys that a trailer would hold, going by the rules in `meta_layers.txt`."""
    lines = Path(__file__).with_name("meta_layers.txt").read_text(encoding="utf-8").splitlines()
    rows = []
    for line in lines:
        row = line.partition("#")[0].split()
        conditions = [word.removeprefix("if:") for word in row if word.startswith("if:")]
        if row and all(hparams.get(key) for key in conditions):
            rows.append(row)
    options: dict[str, Value] = {}
    for name in group_by_layer(layer_config):
        generic = re.sub(r"(?<=\.)\d+", "N", name)
        for pattern, kind, *words in rows:
            if fnmatchcase(generic, pattern):
                if kind != GROUP:
                    options[join(name, "kind")] = kind
                pairs = (word.split("=") for word in words if "=" in word)
                options |= {join(name, key): value == "1" for key, value in pairs}
                break
    architecture = "unity" if "input_modality" in layer_config else "nllb"
    return {"general.architecture": architecture, **metadata.prefixed("layer_options", options)}


def infer_ties(model: Model) -> dict[str, str]:
    """Returns the ties that the architecture allows and the data bears out."""
    return {
        alias: owner
        for alias, owner in TIES.items()
        if {alias, owner} <= model.tensors.keys()
        and same_weights(model.tensors[alias], model.tensors[owner])
    }
