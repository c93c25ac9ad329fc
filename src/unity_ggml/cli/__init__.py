"""The command line. A command's module is imported only when that command is wanted."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

import click

from unity_ggml.base.lazy import lazy_attributes
from unity_ggml.cli.command import HELP, Group
from unity_ggml.packages import installed_version

if TYPE_CHECKING:
    from unity_ggml.cli.conversion import convert, quantize
else:
    __getattr__, __dir__ = lazy_attributes(__name__, {"conversion": ["convert", "quantize"]})

__all__ = ["convert", "main", "quantize"]

_MODULE_OF_COMMAND = {
    "calibrate": "calibration",
    "check": "publishing",
    "compare": "comparison",
    "convert": "conversion",
    "devices": "devices",
    "embed": "embedding",
    "gather": "publishing",
    "generate": "generation",
    "inspect": "inspection",
    "perplexity": "generation",
    "quantize": "conversion",
    "release": "publishing",
    "score": "scoring",
    "serve": "serving",
    "translate": "translation",
    "verify": "verification",
}


class _Commands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        module = import_module(f"{__name__}.{_MODULE_OF_COMMAND[name]}")
        command: click.Command = getattr(module, name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULE_OF_COMMAND)

    def __len__(self) -> int:
        return len(_MODULE_OF_COMMAND)


def _print_version(context: click.Context, _option: click.Parameter, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        click.echo(f"{context.info_name}, version {installed_version()}")
        context.exit()


@click.group(cls=Group, commands=_Commands(), context_settings=HELP)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
def main() -> None:
    """Convert, quantize, verify and run translation models as ggml files.

    Where a command takes a model's FILE, it also takes a release: a folder, or a repository on the
    Hugging Face hub, with a type after a colon, as in OWNER/NAME:q8_0.
    """
