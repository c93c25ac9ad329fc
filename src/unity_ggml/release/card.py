"""The model card of a release."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

import yaml


def _text(value: object) -> str:
    """Escapes `value`, so that any Markdown or HTML in it shows as plain text."""
    return re.sub(r"[\\`*\[\]<>&|#!~]|(?<![^\W_])_", r"\\\g<0>", " ".join(str(value).split()))


def _speaking_usage(model: Mapping[str, Any]) -> list[list[str]]:
    if not (spoken := model.get("spoken_languages")):
        return []
    command = model["usage"][-1]
    language = "fra" if "fra" in spoken else spoken[0]
    return [[*command[:-1], language, "--speak", "out.wav"]] if "--to" in command else []


def _abilities(model: Mapping[str, Any]) -> str:
    """A paragraph for each way in which the files do more or less than translate as the source."""
    paragraphs = []
    if trimming := model.get("trimming"):
        languages = _text(", ".join(trimming["languages"]))
        paragraphs.append(
            f"The vocabulary is trimmed to {trimming['tokens']:,} of {trimming['source_tokens']:,}"
            f" tokens{f', for {languages}' if languages else ''}."
        )
    if spoken := model.get("spoken_languages"):
        paragraphs.append(f"Only GGUF holds the vocoder, which speaks {_text(', '.join(spoken))}.")
    return "".join(f"\n\n{paragraph}" for paragraph in paragraphs)


def model_card(manifest: Mapping[str, Any]) -> str:
    model, source, variants = manifest["model"], manifest["source"], manifest["variants"]
    license = model["license"]
    front = {
        "license": license.lower() or "unknown",
        "tags": sorted({"unity-ggml", *(v["format"] for v in variants)}),
    }
    if not license:
        terms = "The source does not state a licence. Find it out before you use these weights."
    else:
        terms = f"The weights keep their source's licence, {_text(license)}."
        if "-nc" in license.lower():
            terms += " It does not allow commercial use."
    measures = list(dict.fromkeys(key for variant in variants for key in variant["quality"]))
    rows = [
        ["File", "Type", "MB", "Bits per weight", *(key.replace("_", " ") for key in measures)],
        ["---"] * (4 + len(measures)),
    ]
    commands = []
    for variant in variants:
        name, num_parts = variant["files"][0]["name"], len(variant["files"])
        parts_note = f" ({num_parts} parts)" if num_parts > 1 else ""
        calibration_note = ", calibrated" if variant["calibration"] else ""
        rows.append([
            _text(name) + parts_note,
            _text(variant["type"]) + calibration_note,
            f"{variant['bytes'] / 1e6:.1f}",
            f"{variant['bits_per_weight']:.2f}",
            *(_text(variant["quality"].get(key, "-")) for key in measures),
        ])  # fmt: skip
        usage = [*model["usage"], *(_speaking_usage(model) if variant["format"] == "gguf" else ())]
        commands += [shlex.join(["unity-ggml", verb, name, *rest]) for verb, *rest in usage]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    script = "".join(
        f"    {' '.join(line.splitlines())}\n" for line in ["unity-ggml check .", *commands]
    )
    has_legacy = any(variant["format"] == "bin" for variant in variants)
    legacy = " A `.bin` has no room for those tests of its layers." if has_legacy else ""
    return f"""---
{yaml.safe_dump(front, allow_unicode=True)}---

# {_text(model["name"])}

{_text(source["name"])} ({model["parameters"]:,} weights), converted by unity-ggml
{_text(manifest["tool"]["version"])}.
{terms}{_abilities(model)}

{table}

Each file was verified against the source, layer by layer. The last columns are its differences
from the source on one short input; `unity-ggml compare` measures a file on yours. `manifest.json`
has the recipes and hashes.

## Running

`check` proves that the download is whole and that each layer runs right on your CPU. A file in
several parts is opened by its first.{legacy}

{script}"""
