"""The model card of a release: its `README.md`, with metadata for the hub at the top."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from unity_ggml.converter.licenses import is_non_commercial
from unity_ggml.locating.choice import Entry, choose_variant, default_type, types_of
from unity_ggml.toolkit.trimming.summary import OWN_TEXT

Manifest = Mapping[str, Any]

_HUB_FIELDS = (
    *("base_model", "base_model_relation", "base_model_revision"),
    *("pipeline_tag", "language"),
)
# The hub refuses a card with a licence that it does not know. It takes any other one by name.
_HUB_LICENSES = (
    *("apache-2.0", "mit", "bsd", "bsd-2-clause", "bsd-3-clause", "mpl-2.0", "unlicense"),
    *("gpl-2.0", "gpl-3.0", "lgpl-3.0", "agpl-3.0", "openrail", "openrail++"),
    *("cc0-1.0", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0", "cc-by-nd-4.0"),
    *("cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0", "cc-by-nc-nd-4.0"),
    *("unknown", "other"),
)
_QUALITY_TITLES = {"mean_kl": "Mean KL", "top1_agreement": "Top-1 agreement"}


def model_card(manifest: Manifest) -> str:
    """Returns the card's text."""
    metadata = yaml.safe_dump(_metadata(manifest), allow_unicode=True, sort_keys=False)
    paragraphs = [
        f"---\n{metadata}---",
        f"# {_text(manifest['model']['name'])}",
        *_introduction(manifest),
        "## Running",
        *_instructions(manifest),
        "## Files",
        *_files(manifest["variants"]),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _text(value: object) -> str:
    """Escapes `value`, so that any Markdown or HTML in it shows as plain text."""
    return re.sub(r"[\\`*\[\]<>&|#!~]|(?<![^\W_])_", r"\\\g<0>", " ".join(str(value).split()))


def _code(lines: Sequence[str]) -> str:
    """Returns an indented block, which nothing in a line can end, as it could a fenced one."""
    return "\n".join(f"    {' '.join(line.splitlines())}".rstrip() for line in lines)


def _metadata(manifest: Manifest) -> dict[str, Any]:
    license = manifest["model"]["license"].lower() or "unknown"
    metadata: dict[str, Any] = {"license": license}
    if license not in _HUB_LICENSES:
        name = re.sub(r"[^a-z0-9.]+", "-", license).strip("-")
        metadata = {"license": "other", "license_name": name or "custom"}
    fields = manifest.get("card", {})  # The first releases have none.
    metadata |= {key: fields[key] for key in _HUB_FIELDS if key in fields}
    formats = {variant["format"] for variant in manifest["variants"]}
    if any("whisper_cpp" in variant for variant in manifest["variants"]):
        formats.add("whisper.cpp")
    return metadata | {"tags": sorted({"unity-ggml", *formats})}


def _introduction(manifest: Manifest) -> list[str]:
    model, fields = manifest["model"], manifest.get("card", {})
    paragraphs = [
        f"This is {_text(manifest['source']['name'])} ({model['parameters']:,} weights), converted"
        f" by unity-ggml {_text(manifest['tool']['version'])} to run without PyTorch."
    ]
    if commit := fields.get("base_model_revision"):
        paragraphs.append(
            f"It was made from commit {_text(commit)} of {_text(fields['base_model'])}."
        )
    paragraphs.append(_license_terms(model["license"]))
    if base_license := model.get("base_license"):
        paragraphs[-1] += (
            f" They come from a model under {_text(base_license)}, which does not allow"
            " commercial use."
        )
    if trimming := model.get("trimming"):
        sizes = f"{trimming['tokens']:,} of {trimming['source_tokens']:,} tokens"
        languages = _text(", ".join(trimming["languages"]))
        purpose = f", for {languages}" if languages else ""
        paragraphs.append(f"The vocabulary is trimmed to {sizes}{purpose}.")
        for sample in manifest.get("trimming_effect", {}).get("samples", ()):
            step = "The last trimming" if trimming.get("earlier_tokens") else "That"
            kind = "the texts that chose its tokens" if sample["name"] == OWN_TEXT else "a sample"
            counts = f"{sample['changed']:,} of {sample['translations']:,}"
            paragraphs[-1] += f" {step} changed {counts} translations of {kind}."
    if spoken := model.get("spoken_languages"):
        paragraphs.append(f"Only GGUF holds the vocoder, which speaks {_text(', '.join(spoken))}.")
    return paragraphs


def _license_terms(license: str) -> str:
    if not license:
        return "The source does not state a licence. Find it out before you use these weights."
    terms = f"The weights keep their source's licence, {_text(license)}."
    if is_non_commercial(license):
        terms += " It does not allow commercial use."
    return terms


def _instructions(manifest: Manifest) -> list[str]:
    variants = manifest["variants"]
    type = default_type(variants) or types_of(variants)[-1]
    variant = choose_variant(variants, type, "the release")
    if repository := manifest.get("card", {}).get("repository"):
        model_name = f"{repository}:{type}"
        how = (
            "These commands download the model the first time."
            " For another file, change the type after the colon."
        )
    else:
        model_name = variant["files"][0]["name"]
        how = "Run these in the folder that has the files."

    commands = [["check"], *manifest["model"]["usage"]]
    if variant["format"] == "gguf":
        commands += _speaking_usage(manifest["model"])
    lines = [shlex.join(["unity-ggml", verb, model_name, *rest]) for verb, *rest in commands]
    return [
        "unity-ggml is not on PyPI. Install it from a clone of its source, with Python 3.10 or"
        " later and a C++17 compiler:",
        _code(["pip install ./lite"]),
        f"{how} `check` tests that the file is whole, and that each layer runs right on your CPU.",
        _code(lines),
        "In Python:",
        _code(["import unity_ggml", "", f"model = unity_ggml.load({model_name!r})"]),
        *_whisper_cpp_instructions(variants, type),
    ]


def _whisper_cpp_instructions(variants: Sequence[Entry], type: str) -> list[str]:
    commands = {each["type"]: each["whisper_cpp"] for each in variants if "whisper_cpp" in each}
    if not commands:
        return []
    command = commands.get(type) or next(iter(commands.values()))
    return ["Each `.bin` also runs in whisper.cpp:", _code([shlex.join(command)])]


def _speaking_usage(model: Mapping[str, Any]) -> list[list[str]]:
    """Returns the model's last command, changed to speak, if the model can."""
    spoken, command = model.get("spoken_languages"), model["usage"][-1]
    if not spoken or "--to" not in command:
        return []
    language = "fra" if "fra" in spoken else spoken[0]
    return [[*command[:-1], language, "--speak", "out.wav"]]


def _files(variants: Sequence[Entry]) -> list[str]:
    measures = list(dict.fromkeys(key for variant in variants for key in variant["quality"]))
    header = ["File", "Type", "MB", "Bits per weight", *map(_quality_title, measures)]
    rows = [header, ["---"] * len(header), *(_row(variant, measures) for variant in variants)]
    notes = ["Each file was verified against the source, layer by layer."]
    if measures:
        notes.append(
            "The last columns compare it with the source on one short input: an error or a KL"
            " divergence is best at 0, and an agreement at 1."
        )
    if any(map(_heard_no_speech, variants)):
        notes.append("The speech encoder's input was a made-up sound, and not speech.")
    notes.append(
        "`unity-ggml compare` measures a file on your own data, and `manifest.json` has the recipes"
        " and hashes."
    )
    if any(len(variant["files"]) > 1 for variant in variants):
        notes.append("A file in several parts is opened by its first.")
    if any(variant["format"] == "bin" for variant in variants):
        notes.append("A `.bin` has no room for the tests of its layers that `check` runs.")
    return ["\n".join(f"| {' | '.join(row)} |" for row in rows), " ".join(notes)]


def _heard_no_speech(variant: Entry) -> bool:
    has_figure = any(key.startswith("speech_encoder") for key in variant["quality"])
    return has_figure and not variant.get("audio")


def _quality_title(key: str) -> str:
    words = key.replace("_median_frame", "").replace("_", " ")
    return _QUALITY_TITLES.get(key) or _text(words.capitalize())


def _row(variant: Entry, measures: Sequence[str]) -> list[str]:
    name, type = _text(variant["files"][0]["name"]), _text(variant["type"])
    if len(variant["files"]) > 1:
        name += f" ({len(variant['files'])} parts)"
    if variant["calibration"]:
        type += ", calibrated"
    sizes = f"{variant['bytes'] / 1e6:.1f}", f"{variant['bits_per_weight']:.2f}"
    return [name, type, *sizes, *(_text(variant["quality"].get(key, "-")) for key in measures)]
