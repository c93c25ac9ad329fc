"""Describes all that decides a job's output, so that it is not resumed with anything else."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from zlib_ng import zlib_ng

from unity_ggml.jobs.inputs import files_of_model
from unity_ggml.jobs.plan import JobPlan
from unity_ggml.packages import installed_version

Fingerprint = dict[str, Any]


def fingerprint_of(plan: JobPlan) -> Fingerprint:
    options = dict(plan.options)
    # It changes no translation, and a job that ran out of memory needs a smaller one.
    options.pop("batch_size", None)
    fingerprint = {
        "program": installed_version(),
        "model": model_digests(plan.model),
        "inputs": [[str(each.relative), each.kind, _digest(each.path)] for each in plan.sources],
        "options": options,
    }
    # Through JSON and back, so that it compares equal to one that was read from a file.
    return dict(json.loads(json.dumps(fingerprint, default=_spell_option)))


def model_digests(model: Path) -> list[str | None]:
    return [_digest(path) for path in files_of_model(model)]


def describe_change(earlier: Fingerprint, now: Fingerprint) -> str | None:
    """Returns the first difference between two fingerprints, if there is one."""
    if earlier["program"] != now["program"]:
        return f"it was started by unity-ggml {earlier['program']}, and this is {now['program']}"
    if earlier["model"] != now["model"]:
        return "the model has changed"
    if len(earlier["inputs"]) != len(now["inputs"]):
        return f"the number of inputs changed from {len(earlier['inputs'])} to {len(now['inputs'])}"
    for before, after in zip(earlier["inputs"], now["inputs"], strict=True):
        if before != after:
            return f"the input {before[0]} has changed"
    for name in sorted({*earlier["options"], *now["options"]}):
        before, after = earlier["options"].get(name), now["options"].get(name)
        if before != after:
            values = f" from {_spell(before)} to {_spell(after)}"
            return f"the option {name} has changed{values if len(values) <= 100 else ''}"
    return None


def _spell(value: Any) -> str:
    return "its default" if value is None else json.dumps(value, ensure_ascii=False)


def _spell_option(value: Any) -> Any:
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def _digest(path: Path) -> str | None:
    """Returns a file's size and CRC-32, or None if it cannot be read.

    This guards against accidents only, and a CRC reads a model several times faster than SHA-256.
    """
    size = checksum = 0
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                size += len(block)
                checksum = zlib_ng.crc32(block, checksum)
    except OSError:
        return None
    return f"{size}:{checksum:08x}"
