"""`inspect`."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.command import MODEL, Command
from unity_ggml.cli.options import json_option
from unity_ggml.cli.printing import format_bytes, print_json, print_table
from unity_ggml.toolkit.inspection import inspect_model


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.option("--tensors", "show_tensors", is_flag=True, help="List every tensor too.")
@json_option
def inspect(file: Path, show_tensors: bool, as_json: bool) -> None:
    """Show a model file's settings, languages and sizes."""
    info = inspect_model(file)
    if as_json:
        print_json(info)
        return
    _print_facts(info)
    if info["protocol"]:
        _print_protocol(info["protocol"])
    _print_languages("languages", info["languages"])
    _print_languages("spoken languages", info["spoken_languages"])
    _print_sizes("part", info["parts"])
    _print_sizes("type", info["types"])
    if info["generation"]:
        _print_settings("generation default", info["generation"])
    _print_settings("hparam", info["hparams"])
    if show_tensors:
        click.echo()
        print_table([(t["name"], t["type"], str(t["shape"])) for t in info["tensors"]], "<<<")


def _print_facts(info: Mapping[str, Any]) -> None:
    version = info["format_version"]
    origin = f"format version {version}" if version else "no checksums"
    recipe = info["recipe"]["name"] if info["recipe"] else ""
    if recipe and info["calibrated"]:
        recipe += ", calibrated"
    if recipe and info["tuned"]:
        recipe += ", tuned"
    facts = {
        "file": f"{click.format_filename(info['path'])} ({info['container']}, {origin})",
        "name": info["name"],
        "architecture": info["architecture"],
        "licence": info["license"],
        "base's licence": info["base_license"],
        "size": f"{format_bytes(info['bytes'])}, {info['bits_per_weight']:.2f} bits per weight",
        "recipe": recipe,
        "parameters": f"{info['parameters']:,}",
        "vocabulary": f"{info['vocabulary_size']:,} tokens" if info["vocabulary_size"] else "",
        "trimmed": _describe_trimming(info["trimming"]) if info["trimming"] else "",
        "default language": info["default_language"],
        "speakers": f"0 to {info['speakers'] - 1}" if info["speakers"] else "",
    }
    # A name may hold a line break or a terminal's codes.
    print_table([(k, v if v.isprintable() else repr(v)) for k, v in facts.items() if v], "<<")


def _print_protocol(protocol: Mapping[str, Any]) -> None:
    reads = "a sentence at a time" if protocol["sentence_level"] else "each text whole"
    directions = (f"{d['source'] or 'any'} to {d['target']}" for d in protocol["directions"])
    facts = {
        "role": protocol["role"].replace("_", " "),
        "reads": f"{reads}, or a prompt" if protocol["takes_prompts"] else reads,
        "source": " ".join(protocol["source"]),
        "target starts": " ".join(protocol["target"]),
        "ends with": " or ".join(protocol["ends"]),
        "never writes": textwrap.shorten(" ".join(protocol["never_written"]), 80),
        "directions": textwrap.shorten(", ".join(directions), 80),
    }
    if markers := protocol.get("markers"):
        heads = (f"{layer}.{head}" for layer, head in protocol["alignment_heads"])
        facts |= {
            "reads": "speech, a window at a time",
            "source": "",
            "never starts with": " or ".join(protocol["never_first"]),
            "markers": " ".join(markers.values()),
            "alignment heads": textwrap.shorten(" ".join(heads), 80),
        }
    click.echo()
    print_table([(key, value) for key, value in facts.items() if value], "<<")


def _print_languages(title: str, codes: Sequence[str]) -> None:
    if codes:
        click.echo()
        click.echo(textwrap.fill(f"{len(codes)} {title}: {' '.join(codes)}", 100))


def _print_sizes(title: str, groups: Mapping[str, Mapping[str, int]]) -> None:
    rows = [
        (name, f"{size['tensors']:,}", f"{size['elements']:,}", format_bytes(size["bytes"]))
        for name, size in groups.items()
    ]
    click.echo()
    print_table([(title, "tensors", "elements", "size"), *rows], "<>>>")


def _print_settings(title: str, settings: Mapping[str, Any]) -> None:
    rows = [(key, str(value)) for key, value in settings.items()]
    click.echo()
    print_table([(title, "value"), *rows], "<<")


def _describe_trimming(trimming: Mapping[str, Any]) -> str:
    languages = f", to {' '.join(trimming['languages'])}" if trimming["languages"] else ""
    return f"from {trimming['source_tokens']:,} tokens{languages}"
