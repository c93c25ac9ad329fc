"""Keeps the best state beside the output, so that tuning resumes after a kill."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.base.output import atomic_output
from unity_ggml.formats.tensor import Bytes

_INDEX = "tuning.json"


@dataclass
class TuningState:
    identity: str
    """A hash of what tuning started from and of its data."""
    changed: dict[str, Bytes]
    """The encoded rows of each tensor that differs from the start, in the best state so far."""
    loss: float
    is_rounded: bool = False
    """Whether the first stage is over."""
    seconds: float = 0
    num_lots: int = 0


def checkpoint_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.tuning")


def save_state(state: TuningState, path: Path) -> None:
    with atomic_output(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_INDEX, json.dumps({**vars(state), "changed": list(state.changed)}))
        for name, data in state.changed.items():
            archive.writestr(name, data.tobytes())


def load_state(path: Path, identity: str, start: Mapping[str, Bytes]) -> TuningState | None:
    """Returns what a killed run saved. It refuses any other file, which a save would destroy."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            state = TuningState(**json.loads(archive.read(_INDEX)))
            if state.identity == identity:
                state.changed = {
                    name: np.frombuffer(archive.read(name), np.uint8).reshape(start[name].shape)
                    for name in state.changed
                }
                return state
    except (zipfile.BadZipFile, EOFError, LookupError, ValueError, TypeError):
        raise UnityError(f"{path} is damaged, or is not a state of --tune; delete it") from None
    raise UnityError(
        f"{path} holds the tuning of another model, type or data;"
        " repeat the command that made it, or delete it"
    )
