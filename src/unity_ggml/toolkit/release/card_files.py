"""The sections of a model card on its files: their quality, and what else runs them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from unity_ggml.locating.choice import Entry
from unity_ggml.toolkit.comparison.results import (
    DIFFERENCE_FORMATS,
    FIGURES,
    Estimate,
    with_interval,
)
from unity_ggml.toolkit.comparison.verdict import PASSES, Judge
from unity_ggml.toolkit.release.markdown import code, table, text

_QUALITY_TITLES = {"mean_kl": "Mean KL", "top1_agreement": "Top-1 agreement"}
_HOW_TO_RUN = {
    "llama.cpp": "In llama.cpp:",
    "whisper.cpp": "In whisper.cpp:",
    "unity.cpp": (
        "Meta's unity.cpp then reads lines such as `speech.wav fra`. For a quantized file, build it"
        " without OpenBLAS."
    ),
    "transformers": (
        "transformers 5, with `gguf` and `accelerate`, widens the weights to f32. Without `config=`"
        " it may write nonsense. The tokenizer that it makes from a GGUF does not normalize text,"
        " so take the ids from unity-ggml's `model.tokenize`."
    ),
}


def programs_of(variant: Entry) -> Mapping[str, Any]:
    if command := variant.get("whisper_cpp"):  # The only one that the first releases record.
        return {"whisper.cpp": command}
    return dict(variant.get("programs", {}))


def _name(variant: Entry) -> str:
    return str(variant["files"][0]["name"])


def files_section(variants: Sequence[Entry]) -> list[str]:
    measures = list(dict.fromkeys(key for variant in variants for key in variant["quality"]))
    header = ["File", "Type", "MB", "Bits per weight", *map(_quality_title, measures)]
    rows = [_row(variant, measures) for variant in variants]
    if any(map(programs_of, variants)):
        header.append("Also runs in")
        for row, variant in zip(rows, variants, strict=True):
            row.append(", ".join(programs_of(variant)) or "-")
    return ["## Files", table(header, rows), " ".join(_notes(variants))]


def _quality_title(key: str) -> str:
    words = key.replace("_median_frame", "").replace("_", " ")
    return _QUALITY_TITLES.get(key) or words.capitalize()


def _row(variant: Entry, measures: Sequence[str]) -> list[str]:
    name, type = _name(variant), variant["type"]
    if len(variant["files"]) > 1:
        name += f" ({len(variant['files'])} parts)"
    if variant["calibration"] or variant.get("calibrated"):
        type += ", calibrated"
    if variant.get("tuned"):
        type += ", tuned"
    sizes = f"{variant['bytes'] / 1e6:.1f}", f"{variant['bits_per_weight']:.2f}"
    return [name, type, *sizes, *(variant["quality"].get(key, "-") for key in measures)]


def _notes(variants: Sequence[Entry]) -> list[str]:
    notes = ["Each file was verified against the source, layer by layer."]
    if any(variant.get("tuned") for variant in variants):
        notes.append(
            "A tuned file was trained, after rounding, to give the source's output, so its weights"
            " were verified within wider limits."
        )
    if all("sample" in variant for variant in variants):
        sample = variants[0]["sample"]
        notes.append(
            f"The figures for text compare it with the source on {sample['positions']:,} tokens,"
            f" from {text(sample['name'])}: an error or a KL divergence is best at 0, and an"
            " agreement at 1."
        )
    elif any(variant["quality"] for variant in variants):
        notes.append(
            "The figures compare it with the source on one short input, which may not tell the"
            " types apart: an error or a KL divergence is best at 0, and an agreement at 1."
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
    return notes


def _heard_no_speech(variant: Entry) -> bool:
    has_figure = any(key.startswith("speech_encoder") for key in variant["quality"])
    return has_figure and not variant.get("audio")


def quality_section(variants: Sequence[Entry]) -> list[str]:
    """Returns a table for each test set. Releases that were gathered may have several."""
    by_test: dict[str, list[Entry]] = {}
    for variant in variants:
        if test := variant.get("test"):
            by_test.setdefault(test["sha256"], []).append(variant)
    paragraphs = [each for measured in by_test.values() for each in _test_results(measured)]
    return ["## Quality", *paragraphs] if paragraphs else []


def _test_results(variants: Sequence[Entry]) -> list[str]:
    test = variants[0]["test"]
    counts = {"line": test["lines"], "recording": test["recordings"]}
    inputs = " and ".join(f"{n:,} {unit}{'s' * (n != 1)}" for unit, n in counts.items() if n)
    into = f", into {text(test['language'])}" if test["language"] else ""
    beam = f", with a beam of {test['beam_size']:d}" if test["beam_size"] else ""
    caption = f"Each file is measured against the source, on the author's {inputs}{into}{beam}."
    if test["source"]:
        caption += " Text is scored against references, and Δ is the paired difference."
    paragraphs = [f"{caption} A range is a 95% confidence interval.", _test_table(variants)]
    if test["judge"]:
        judge = Judge(**test["judge"])
        passing = (variant for variant in variants if variant["test"]["verdict"] in PASSES)
        choice = min(passing, key=lambda variant: variant["bytes"], default=None)
        conclusion = judge.conclusion(_name(choice) if choice else None)
        paragraphs.append(text(f"{judge.basis()} {conclusion}"))
    return paragraphs


def _test_table(variants: Sequence[Entry]) -> str:
    tests = [variant["test"] for variant in variants]
    source, has_verdicts = tests[0]["source"], bool(tests[0]["judge"])
    # Without references, chrF and the like only say how much changed, but would be read as quality.
    left_out = {"kl_p99", *DIFFERENCE_FORMATS}
    keys = [k for k in FIGURES if k not in left_out and any(k in t["figures"] for t in tests)]
    columns: dict[str, list[str]] = {"File": ["The source", *map(_name, variants)]}
    for key in source:
        title, number_format = FIGURES[key]
        scores = [source, *(test["figures"] for test in tests)]
        columns[title] = [format(each[key][0], number_format) for each in scores]
        differences = (Estimate(*test["differences"][key]) for test in tests)
        cells = (with_interval(each, DIFFERENCE_FORMATS[key]) for each in differences)
        columns[f"Δ {title}"] = ["-", *cells]
    for key in keys:
        title, number_format = FIGURES[key]
        found = (test["figures"].get(key) for test in tests)
        cells = (with_interval(Estimate(*each), number_format) if each else "-" for each in found)
        columns[title] = ["-", *cells]
    if has_verdicts:
        columns["Verdict"] = ["-", *(test["verdict"] for test in tests)]
    of_source, *of_files = zip(*columns.values(), strict=True)
    return table(list(columns), [of_source, *of_files] if source else of_files)


def programs_section(variants: Sequence[Entry], type: str) -> list[str]:
    """Returns how each other program runs one of the files, which is of `type` if it can be."""
    paragraphs = []
    for program, introduction in _HOW_TO_RUN.items():
        if not (able := [variant for variant in variants if program in programs_of(variant)]):
            continue
        variant = next((each for each in able if each["type"] == type), able[0])
        how = programs_of(variant)[program]
        lines = _python(_name(variant), how) if program == "transformers" else [shlex.join(how)]
        paragraphs += [introduction, code(lines)]
    return ["## In other programs", *paragraphs] if paragraphs else []


def _python(name: str, config: Mapping[str, Any]) -> list[str]:
    return [
        "from transformers import T5Config, T5ForConditionalGeneration",
        "config = T5Config(",
        *(f"    {key}={value!r}," for key, value in config.items()),
        ")",
        f"t5 = T5ForConditionalGeneration.from_pretrained('.', gguf_file={name!r}, config=config)",
    ]
