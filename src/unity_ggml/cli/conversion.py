"""`convert` and `quantize`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.output import check_distinct
from unity_ggml.cli.command import ARGUMENTS, MODEL_NAME, PATH, output_for
from unity_ggml.cli.options import runtime_options, source_options, threads_option, together
from unity_ggml.cli.printing import format_bytes, format_names, progress_bar
from unity_ggml.cli.quality import advise_calibration, advise_converting_first, print_quality
from unity_ggml.cli.trimming import TrimmingCommand, print_trimming, trimming_options
from unity_ggml.cli.tuning import StatusPrinter, print_tuning, tuning_options
from unity_ggml.cli.verification import print_report
from unity_ggml.locating import locate_model
from unity_ggml.quantize import RECIPES
from unity_ggml.text_files import file_behind, read_lines
from unity_ggml.toolkit.conversion import Summary, convert_model, quantize_model
from unity_ggml.toolkit.conversion.paths import find_unquantized
from unity_ggml.toolkit.verify import VerificationError

_out_option = click.option(
    "-o",
    "--out",
    metavar="PATH",
    help="A .ggml, .gguf or (for Whisper and MPT) .bin file, or a folder.",
)
_force_option = click.option("--force", is_flag=True, help="Accept a quantized file as input.")
label_options = together(
    click.option("--name", help="The model's name. [default: the source's]"),
    click.option("--license", help="The weights' licence. [default: the source's]"),
)


def _check_type(context: click.Context, _option: Any, name: str | None) -> str | None:
    known = list(RECIPES)
    if context.command.name == "quantize":
        known.append("auto")
    if name is None or name.lower() in known or name.lower().endswith(".json"):
        return name
    raise click.BadParameter(f"{name!r} is not a recipe's .json file, or one of {', '.join(known)}")


@click.command(cls=TrimmingCommand)
@click.argument("source", required=False)
@_out_option
@click.option(
    "--type",
    callback=_check_type,
    help="[default: f32, f16 for whisper.cpp, or a model file's own types]",
)
@click.option("--parts", default="", help="Keep only these of speech,text,t2u,vocoder.")
@click.option(
    "-l", "--layers", default="", metavar="REGEX", help="Keep only the layers that match."
)
@click.option("--verify", is_flag=True, help="Keep the file only if every layer is right.")
@source_options
@label_options
@click.option(
    "-m", "--model_name", "--model-name", metavar="SOURCE", help="As in Meta's converter."
)
@click.option("--model_type", "--model-type", default="auto", help="Check it: unity, nllb, bitext.")
@click.option("-f", "--fp16/--no-fp16", help="As --type f16, but keeps the name NAME.ggml.")
@trimming_options
@_force_option
@runtime_options
def convert(source: str | None, model_name: str | None, out: str | None, **options: Any) -> None:
    """Convert a model to .ggml or GGUF.

    SOURCE is a card name such as seamlessM4T_medium, a hub id, a folder, a checkpoint, or a model
    file to repack.
    """
    if (source is None) == (model_name is None):
        raise click.UsageError("give one SOURCE")
    if model_name and not out and Path(model_name).is_dir():
        # Meta's converter writes beside the folder.
        out = str(Path(model_name).resolve().with_suffix(".ggml"))
    if options["audio"] and not options["verify"]:
        raise click.UsageError("--audio is for --verify")
    if options["device"] != "cpu" and not options["verify"]:
        raise click.UsageError("--device is for --verify")
    try:
        with progress_bar("Converting", "B") as progress:
            summary = convert_model(source or model_name or "", out, progress=progress, **options)
    except VerificationError as error:
        print_report(error.report)
        raise
    if summary.verification:
        print_report(summary.verification)
    _print_summary(summary, "Wrote")
    if options["type"] and summary.errors:  # Otherwise it rounded nothing.
        advise_converting_first(summary)


@click.command(cls=TrimmingCommand, epilog=f"The built-in types are {', '.join(RECIPES)}.")
@click.argument("type", callback=_check_type)
@click.argument("file", type=MODEL_NAME, required=False)
@_out_option
@click.option("--calibration", type=PATH, help="Round with the statistics that `calibrate` saved.")
@click.option("--max-size", metavar="SIZE", help="The budget for `auto`, such as 620MB.")
@click.option(
    "--max-kl", type=float, metavar="X", help="The loss that `auto` may have, such as 0.02."
)
@click.option(
    "--tensor-type",
    "tensor_types",
    metavar="REGEX=TYPE",
    multiple=True,
    help="Give the matrices that match another type. Can be repeated.",
)
@tuning_options
@click.option("--save-recipe", type=PATH, help="Write the recipe as JSON, to use as a TYPE.")
@click.option("--dry-run", is_flag=True, help="Print the size, and write no model.")
@click.option(
    "--measure/--no-measure",
    default=True,
    help="Run a file of under eight bits on a sample, and print its loss. [default: measure]",
)
@trimming_options
@_force_option
@threads_option
def quantize(
    type: str, file: str | None, out: str | None, inputs: Sequence[str], **options: Any
) -> None:
    """Write a model file in a smaller type, as NAME.TYPE.EXT.

    TYPE is a built-in type, a recipe's .json file, or `auto`. FILE defaults to the one unquantized
    model file in this folder.
    """
    if type.lower() == "auto" and not options["max_size"] and options["max_kl"] is None:
        raise click.UsageError("`auto` needs --max-size or --max-kl")
    if file is None:
        model = find_unquantized(Path())
    else:
        model = locate_model(file)
        out = output_for(file, model, out)
    if inputs:
        if out:
            check_distinct(Path(out), map(file_behind, inputs))
        names = dict.fromkeys(inputs)
        options["texts"] = (
            line for name in names for line in read_lines(name, options["encoding"])
        )
    with progress_bar("Quantizing", "B") as progress:
        summary = quantize_model(
            model, type, out, progress=progress, on_tuning=StatusPrinter(), **options
        )
    _print_summary(summary, "Would write" if options["dry_run"] else "Wrote")
    if options["dry_run"]:
        click.echo(f"That is {summary.size_bytes:,} bytes.")
    elif not options["calibration"] and not summary.tuning:
        arguments = click.get_current_context().meta[ARGUMENTS]
        advise_calibration(summary, model, arguments)


def _print_summary(summary: Summary, verb: str) -> None:
    source = f"{format_bytes(summary.input_size_bytes)} -> " if summary.input_size_bytes else ""
    click.echo(
        f"{verb} {click.format_filename(summary.path)}: {source}{format_bytes(summary.size_bytes)},"
        f" {summary.bits_per_weight:.2f} bits per weight"
    )
    if trim := summary.trimming:
        samples = [sample.to_json() for sample in trim.samples]
        before, saved = trim.earlier_tokens or trim.source_tokens, format_bytes(trim.saved_bytes)
        print_trimming(trim.to_record(), before, saved, samples, trim.why_no_samples)
    fallbacks: dict[tuple[str, str], list[str]] = {}
    for name, reason in summary.fallbacks.items():
        fallbacks.setdefault((summary.types[name], reason), []).append(name)
    for (type, reason), names in fallbacks.items():
        click.echo(f"Fell back to {type}, as {reason}: {format_names(names)}")
    if summary.uncalibrated:
        names = list(summary.uncalibrated)
        click.echo(f"Rounded plainly, as the calibration never reached them: {format_names(names)}")
    for part in summary.left_out:
        click.echo(f"Left out the {part}, which only GGUF holds.")
    if summary.tuning:
        print_tuning(summary.tuning)
    print_quality(summary)
    if summary.gguf_size_bytes:
        name = shlex.quote(click.format_filename(summary.path.with_suffix(".gguf")))
        click.echo(f"With -o {name} it would take {format_bytes(summary.gguf_size_bytes)}.")
