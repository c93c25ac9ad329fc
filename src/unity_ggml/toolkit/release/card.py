"""The model card of a release: its `README.md`, with metadata for the hub at the top."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

import yaml

from unity_ggml.converter.licenses import is_non_commercial
from unity_ggml.locating.choice import choose_variant, default_type, types_of
from unity_ggml.toolkit.release.card_files import (
    files_section,
    programs_of,
    programs_section,
    quality_section,
)
from unity_ggml.toolkit.release.markdown import code, text
from unity_ggml.toolkit.release.web_page import page_section
from unity_ggml.toolkit.trimming.summary import OWN_TEXT

Manifest = Mapping[str, Any]

CARD = "README.md"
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


def model_card(manifest: Manifest) -> str:
    """Returns the card's text."""
    variants = manifest["variants"]
    type = default_type(variants) or types_of(variants)[-1]
    metadata = yaml.safe_dump(_metadata(manifest), allow_unicode=True, sort_keys=False)
    paragraphs = [
        f"---\n{metadata}---",
        f"# {text(manifest['model']['name'])}",
        *_introduction(manifest),
        "## Running",
        *_instructions(manifest, type),
        *page_section(manifest),
        *files_section(variants),
        *quality_section(variants),
        *programs_section(variants, type),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _metadata(manifest: Manifest) -> dict[str, Any]:
    license = manifest["model"]["license"].lower() or "unknown"
    metadata: dict[str, Any] = {"license": license}
    if license not in _HUB_LICENSES:
        name = re.sub(r"[^a-z0-9.]+", "-", license).strip("-")
        metadata = {"license": "other", "license_name": name or "custom"}
    fields = manifest.get("card", {})  # The first releases have none.
    metadata |= {key: fields[key] for key in _HUB_FIELDS if key in fields}
    formats = {variant["format"] for variant in manifest["variants"]}
    if any("whisper.cpp" in programs_of(variant) for variant in manifest["variants"]):
        formats.add("whisper.cpp")
    return metadata | {"tags": sorted({"unity-ggml", *formats})}


def _introduction(manifest: Manifest) -> list[str]:
    model, fields = manifest["model"], manifest.get("card", {})
    paragraphs = [
        f"This is {text(manifest['source']['name'])} ({model['parameters']:,} weights), converted"
        f" by unity-ggml {text(manifest['tool']['version'])} to run without PyTorch."
    ]
    commit = fields.get("base_model_revision")
    if fields.get("base_model_relation") == "finetune":
        version = f", at commit {text(commit)}" if commit else ""
        paragraphs.append(f"It is a fine-tune of {text(fields['base_model'])}{version}.")
    elif commit:
        paragraphs.append(
            f"It was made from commit {text(commit)} of {text(fields['base_model'])}."
        )
    paragraphs.append(_license_terms(model["license"]))
    if base_license := model.get("base_license"):
        paragraphs[-1] += (
            f" They come from a model under {text(base_license)}, which does not allow"
            " commercial use."
        )
    if trimming := model.get("trimming"):
        sizes = f"{trimming['tokens']:,} of {trimming['source_tokens']:,} tokens"
        languages = text(", ".join(trimming["languages"]))
        purpose = f", for {languages}" if languages else ""
        paragraphs.append(f"The vocabulary is trimmed to {sizes}{purpose}.")
        for sample in manifest.get("trimming_effect", {}).get("samples", ()):
            step = "The last trimming" if trimming.get("earlier_tokens") else "That"
            kind = "the texts that chose its tokens" if sample["name"] == OWN_TEXT else "a sample"
            counts = f"{sample['changed']:,} of {sample['translations']:,}"
            paragraphs[-1] += f" {step} changed {counts} translations of {kind}."
    if spoken := model.get("spoken_languages"):
        paragraphs.append(f"Only GGUF holds the vocoder, which speaks {text(', '.join(spoken))}.")
    return paragraphs


def _license_terms(license: str) -> str:
    if not license:
        return "The source does not state a licence. Find it out before you use these weights."
    terms = f"The weights keep their source's licence, {text(license)}."
    if is_non_commercial(license):
        terms += " It does not allow commercial use."
    return terms


def _instructions(manifest: Manifest, type: str) -> list[str]:
    variant = choose_variant(manifest["variants"], type, "the release")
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
        code(["pip install ./lite"]),
        f"{how} `check` tests that the file is whole, and that each layer runs right on your CPU.",
        code(lines),
        "In Python:",
        code(["import unity_ggml", "", f"model = unity_ggml.load({model_name!r})"]),
    ]


def _speaking_usage(model: Mapping[str, Any]) -> list[list[str]]:
    """Returns the model's last command, changed to speak, if the model can."""
    spoken, command = model.get("spoken_languages"), model["usage"][-1]
    if not spoken or "--to" not in command:
        return []
    language = "fra" if "fra" in spoken else spoken[0]
    return [[*command[:-1], language, "--speak", "out.wav"]]
