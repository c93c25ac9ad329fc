"""What `quantize` and `convert` say of a file's quality."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from unity_ggml.formats import Model, Role, TensorType, read_file
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.quantize.plan import role_of
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH, TEXT
from unity_ggml.toolkit.conversion import Summary
from unity_ggml.toolkit.conversion.quality import KL, RUINOUS, reads_english

# The widest type whose levels have under five bits. Its scales take the fifth.
_FOUR_BITS = TensorType.Q4_1.bits
_MIN_COARSE_SHARE = 0.25
_COST = "Below five bits, a file loses two to five times as much without calibration."


def print_quality(summary: Summary) -> None:
    for each in summary.qualities:
        unit = "tokens" if each.figure == KL else "positions"
        click.echo(
            f"The loss is {each.loss}: {each.figure} {each.value:.3g},"
            f" on {each.num_positions:,} {unit} of {each.sample}."
        )
    if summary.unmeasured:
        click.echo(f"Not measured: {summary.unmeasured}.")
    if any(each.loss == RUINOUS for each in summary.qualities):
        name = click.format_filename(summary.path)
        click.echo(f"Warning: {name} is ruined. Do not use it; give it more bits.", err=True)


def advise_calibration(summary: Summary, source: Path, arguments: Sequence[str]) -> None:
    """Gives the commands that calibrate `source` and repeat `arguments`, if that would pay."""
    if not _coarse_tensors(summary):
        return  # This saves reading the file again.
    model = read_file(source).model
    if not _wants_calibration(summary, model):
        return
    has_text, has_speech = _takes_text(model), _takes_speech(model)
    statistics = summary.path.with_name(source.with_suffix(".calibration").name)
    commands = [["quantize", "--calibration", _argument(statistics), *arguments]]
    if not statistics.exists():  # One that does may have been made from the user's own data.
        inputs = ["--input", "TEXT"] if has_text and not reads_english(model.protocol) else []
        inputs += ["--audio", "RECORDINGS"] if has_speech else []
        output = [] if statistics.parent == source.parent else ["-o", _argument(statistics)]
        commands.insert(0, ["unity-ggml", "calibrate", _argument(source), *inputs, *output])
    line = click.format_filename(" && ".join(map(shlex.join, commands)))
    click.echo(f"{_COST} Run: {line}")


def advise_converting_first(summary: Summary) -> None:
    """`convert` has no file of its source, and so can neither calibrate nor measure."""
    if _coarse_tensors(summary) and _wants_calibration(summary, read_file(summary.path).model):
        click.echo(f"{_COST} Convert to f16, and then use `calibrate` and `quantize`.")


def _takes_text(model: Model) -> bool:
    reader = DECODER if model.protocol.role == LANGUAGE_MODEL else TEXT
    return model.vocabulary is not None and f"{reader}_frontend" in model.layers


def _takes_speech(model: Model) -> bool:
    return f"{SPEECH}_frontend" in model.layers


def _coarse_tensors(summary: Summary) -> set[str]:
    types = summary.types
    return {name for name in types if TensorType[types[name].upper()].bits <= _FOUR_BITS}


def _wants_calibration(summary: Summary, model: Model) -> bool:
    """Returns whether it can be run, and a good part of its weights have fewer than five bits."""
    if not (_takes_text(model) or _takes_speech(model)):
        return False
    matrices = [n for n in summary.types if n in model.specs and role_of(model, n) is Role.MATRIX]
    coarse = _coarse_tensors(summary).intersection(matrices)
    sizes = [sum(model.tensor(name).size for name in names) for names in (coarse, matrices)]
    return sizes[0] > _MIN_COARSE_SHARE * sizes[1]


def _argument(path: Path) -> str:
    """Returns a path in a form that is not taken for an option."""
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)
