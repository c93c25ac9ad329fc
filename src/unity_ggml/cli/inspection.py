"""`inspect`."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.shared import PATH, Command, format_bytes, json_option, print_json, print_table
from unity_ggml.inspection import inspect_model


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.option("--tensors", "show_tensors", is_flag=True, help="List every tensor too.")
@json_option
def inspect(file: Path, show_tensors: bool, as_json: bool) -> None:
    """Show a model file's config, languages, defaults, and sizes by part and type."""
    info = inspect_model(file)
    if as_json:
        print_json(info)
        return
    version = info["format_version"]
    origin = f"format version {version}" if version else "no checksums"
    recipe = info["recipe"]["name"] if info["recipe"] else ""
    if recipe and info["calibrated"]:
        recipe += ", calibrated"
    facts = {
        "file": f"{click.format_filename(file)} ({info['container']}, {origin})",
        "name": info["name"],
        "architecture": info["architecture"],
        "licence": info["license"],
        "size": f"{format_bytes(info['bytes'])}, {info['bits_per_weight']:.2f} bits per weight",
        "recipe": recipe,
        "parameters": f"{info['parameters']:,}",
        "vocabulary": f"{info['vocabulary_size']:,} tokens" if info["vocabulary_size"] else "",
        "trimmed": _describe_trimming(info["trimming"]) if info["trimming"] else "",
        "default language": info["default_language"],
        "speakers": f"0 to {info['speakers'] - 1}" if info["speakers"] else "",
    }
    print_table([(key, value) for key, value in facts.items() if value], "<<")
    for kind in "languages", "spoken_languages":
        if codes := info[kind]:
            line = f"{len(codes)} {kind.replace('_', ' ')}: {' '.join(codes)}"
            click.echo("\n" + textwrap.fill(line, 100))
    for title, groups in ("part", info["parts"]), ("type", info["types"]):
        rows = [
            (name, f"{size['tensors']:,}", f"{size['elements']:,}", format_bytes(size["bytes"]))
            for name, size in groups.items()
        ]
        click.echo()
        print_table([(title, "tensors", "elements", "size"), *rows], "<>>>")
    if settings := info["generation"]:
        click.echo()
        defaults = [(key, str(value)) for key, value in settings.items()]
        print_table([("generation default", "value"), *defaults], "<<")
    click.echo()
    print_table([("hparam", "value"), *((k, str(v)) for k, v in info["hparams"].items())], "<<")
    if show_tensors:
        click.echo()
        print_table([(t["name"], t["type"], str(t["shape"])) for t in info["tensors"]], "<<<")


def _describe_trimming(trimming: Mapping[str, Any]) -> str:
    languages = f", to {' '.join(trimming['languages'])}" if trimming["languages"] else ""
    return f"from {trimming['source_tokens']:,} tokens{languages}"
