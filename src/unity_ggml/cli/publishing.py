"""`release`, `gather` and `check`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.command import MODEL_NAME, PATH, Command
from unity_ggml.cli.comparison import check_test_set, scoring_options
from unity_ggml.cli.conversion import label_options
from unity_ggml.cli.options import json_option, loading_options, runtime_options
from unity_ggml.cli.printing import format_bytes, print_json, print_table, progress_bar
from unity_ggml.cli.reading_options import input_option
from unity_ggml.cli.trimming import TrimmingCommand, print_trimming, trimming_options
from unity_ggml.locating import locate_model
from unity_ggml.text_files import read_lines
from unity_ggml.toolkit.release import check_model, gather_releases, release_model
from unity_ggml.toolkit.release.card_fields import RELATIONS
from unity_ggml.toolkit.release.publish import MAX_FILE_BYTES

_out_option = click.option("-o", "--out", type=PATH, required=True, help="The release's folder.")
_push_option = click.option("--push", metavar="REPO", help="Upload it to the Hugging Face hub.")
_private_option = click.option("--private", is_flag=True, help="If REPO is new, make it private.")


@click.command(cls=TrimmingCommand)
@click.argument("source")
@_out_option
@click.option("--types", default="f16,q8_0", show_default=True, help="Types, or recipes' files.")
@click.option(
    "--formats", "--format", default="gguf", show_default=True, help="Any of gguf,ggml,bin."
)
@click.option(
    "--file",
    "files",
    metavar="[TYPE=]FILE",
    multiple=True,
    help="Add a file that is quantized already, such as a tuned one. Can be repeated.",
)
@click.option("--tuned", is_flag=True, help="Each .bin of --file is tuned, which it cannot say.")
@click.option("--parts", default="", help="Keep only these of speech,text,t2u,vocoder.")
@click.option("--calibration", type=PATH, help="Round with the statistics that `calibrate` saved.")
@click.option(
    "--split-size",
    metavar="SIZE",
    default=str(MAX_FILE_BYTES),
    help="Split a larger GGUF. [default: under 2GiB]",
)
@click.option("--web", is_flag=True, help="Add a static page that runs the model in a browser.")
@label_options
@click.option(
    "--base-model",
    metavar="REPO",
    help="What SOURCE is a fine-tune of, on the hub. [default: what the source says]",
)
@click.option(
    "--base-relation",
    type=click.Choice(RELATIONS),
    help="Give `quantized` if SOURCE is only a copy of that model.",
)
@input_option
@scoring_options
@_push_option
@_private_option
@loading_options
@trimming_options
@runtime_options
def release(
    source: str, out: Path, inputs: Sequence[str], references: str | None, **options: Any
) -> None:
    """Make a folder of verified model files, ready to publish.

    SOURCE is converted, quantized and verified in each type. The files appear only if all pass, and
    are uploaded only with --push. With --input or --audio, the model card gives what `compare`
    measures on them. The first recording is also the one to verify on.
    """
    check_test_set(inputs, references, click.get_current_context().params["plain_lines"])
    encoding = options["encoding"]
    if inputs:
        options["texts"] = (line for name in inputs for line in read_lines(name, encoding))
    if references is not None:
        options["references"] = read_lines(references, encoding)
    with progress_bar("Writing", "B") as progress:
        manifest = release_model(source, out, progress=progress, **options)
    _print_summary(manifest, out, options["push"])


@click.command(cls=Command)
@click.argument("folders", metavar="FOLDER...", type=PATH, nargs=-1, required=True)
@_out_option
@_push_option
@_private_option
def gather(folders: Sequence[Path], out: Path, **options: Any) -> None:
    """Join several releases of one source into one."""
    manifest = gather_releases(folders, out, **options)
    _print_summary(manifest, out, options["push"])


def _print_summary(manifest: Mapping[str, Any], out: Path, repo: str | None) -> None:
    files = (file for variant in manifest["variants"] for file in variant["files"])
    print_table([(file["name"], format_bytes(file["bytes"])) for file in files], "<>")
    if trim := manifest["model"].get("trimming"):
        saved = f"{trim['removed_parameters']:,} weights"
        print_trimming(trim, trim["source_tokens"], saved, **manifest.get("trimming_effect", {}))
    click.echo(f"Wrote the release to {click.format_filename(out)}. Every file was verified.")
    if "page" in manifest:
        click.echo("Put the folder on any static host, and its index.html runs the model.")
    if repo:
        click.echo(f"Published it on the hub as {repo}.")


@click.command(cls=Command)
@click.argument("path", metavar="FILE|DIR", type=MODEL_NAME)
@json_option
@runtime_options
def check(path: str, as_json: bool, threads: int | None, device: str) -> None:
    """Check that a model file or a release is whole, and runs right here."""
    target = Path(path) if Path(path).is_dir() else locate_model(path)
    report = check_model(target, threads=threads, device=device)
    if as_json:
        print_json(report.to_json())
    for finding in report.findings:
        if finding.ok and not as_json:
            click.echo(f"{click.format_filename(finding.path)}: {finding.detail}.")
    report.raise_if_failed()
