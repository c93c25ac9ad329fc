"""The options that several commands have."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click

from unity_ggml.cli.command import PATH

if TYPE_CHECKING:
    from unity_ggml.formats import Value

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Returns a decorator that adds these options to a command, in this order."""
    return lambda command: reduce(lambda found, option: option(found), reversed(options), command)


def _parse_hparams(_context: Any, _option: Any, pairs: Sequence[str]) -> dict[str, Any]:
    def parse(text: str) -> Value | None:
        try:
            value = json.loads(text.lower())
        except ValueError:
            return text
        return text if isinstance(value, str | list | dict) else value

    if len(pairs) == 1 and pairs[0].lstrip().startswith("{"):
        import yaml  # Slow to import.

        try:
            return dict(yaml.safe_load(pairs[0]))
        except (yaml.YAMLError, ValueError, TypeError):
            raise click.BadParameter(f"{pairs[0]!r} is not a JSON object") from None
    hparams = {}
    for pair in pairs:
        key, equals_sign, value = pair.partition("=")
        if not key or not equals_sign:
            raise click.BadParameter(f"expected KEY=VALUE, not {pair!r}")
        hparams[key.strip()] = parse(value.strip())
    return hparams


loading_options = together(
    click.option("--card", metavar="NAME|FILE", help="The card of a local checkpoint."),
    click.option(
        "--tokenizer",
        type=PATH,
        help="A SentencePiece model, tokenizer.json, folder or hub id.",
    ),
    click.option(
        "--hparams",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_hparams,
        help="Override an hparam. Can be repeated, or be one JSON object.",
    ),
    click.option("--base", metavar="SOURCE", help="What a fine-tune or an adapter started from."),
    click.option(
        "--vocoder", metavar="SOURCE", help="A vocoder's card or checkpoint, to speak with."
    ),
    click.option(
        "--direction",
        "directions",
        metavar="FROM:TO[:WORDS]",
        multiple=True,
        help="A direction that a fine-tune learned, with T5's task. Can be repeated.",
    ),
    click.option("--revision", help="A branch, tag or commit on the hub."),
)
source_options = together(
    loading_options,
    click.option("--audio", type=PATH, help="Speech to verify on, instead of a made-up sound."),
)


threads_option = click.option(
    "-t", "--threads", type=click.IntRange(1, 512), help="[default: every core]"
)
_device_option = click.option(
    "--device",
    default="cpu",
    show_default=True,
    metavar="NAME",
    help="cpu, cuda, vulkan or metal, a GPU such as cuda:1, or auto.",
)
runtime_options = together(threads_option, _device_option)
recordings_option = click.option(
    "--audio", type=PATH, multiple=True, help="A recording. Can be repeated."
)
recordings_or_folders_option = click.option(
    "--audio", type=PATH, multiple=True, help="A recording, or a folder of them. Can be repeated."
)
track_option = click.option(
    "--track",
    type=click.IntRange(1),
    metavar="N",
    help="The sound track to read, counted from 1.",
)
model_defaults_option = click.option(
    "--model-defaults/--no-model-defaults",
    default=True,
    help="Whether to start from the settings that came with the model. Default: yes.",
)
resume_option = click.option(
    "--resume", is_flag=True, help="Continue the job that writes this output."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def check_early_stop(options: Mapping[str, Any]) -> None:
    if options["early_stop_threshold"] is not None and not options["early_stop_window"]:
        raise click.UsageError("--early-stop-threshold needs --early-stop-window")
