"""The command line."""

import click

from unity_ggml.cli.calibration import calibrate
from unity_ggml.cli.comparison import compare
from unity_ggml.cli.conversion import convert, quantize
from unity_ggml.cli.devices import devices
from unity_ggml.cli.generation import generate, perplexity
from unity_ggml.cli.inspection import inspect
from unity_ggml.cli.publishing import check, gather, release
from unity_ggml.cli.shared import HELP, Group
from unity_ggml.cli.translation import translate
from unity_ggml.cli.verification import verify

__all__ = ["convert", "main", "quantize"]


@click.group(
    cls=Group,
    commands=[
        convert,
        quantize,
        verify,
        inspect,
        translate,
        calibrate,
        compare,
        release,
        gather,
        check,
        generate,
        perplexity,
        devices,
    ],
    context_settings=HELP,
)
@click.version_option(package_name="unity-ggml")
def main() -> None:
    """Convert, quantize, verify and run SeamlessM4T, NLLB and MPT as ggml files."""
