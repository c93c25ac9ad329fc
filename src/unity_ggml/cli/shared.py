"""What the commands share: options, progress bars, tables, and errors as one message."""

from __future__ import annotations

import copy
import errno
import io
import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from unity_ggml.cli.streams import (
    abandon_failed_output,
    abandon_stalled_output,
    check_not_standard_output,
)
from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import NO_THREAD, Progress
from unity_ggml.native_loader import NativeError

if TYPE_CHECKING:
    from unity_ggml.formats import Value

F = TypeVar("F", bound=Callable[..., Any])

HELP = {"help_option_names": ["-h", "--help"]}
# Not checked by click, for which a missing file is a usage error.
PATH = click.Path(path_type=Path, readable=False)
TEXT_FILE = click.Path(readable=False, allow_dash=True)


class _Program(click.Command):
    """Reports the system's errors around all of a run, as even `--help` can meet a full disk."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            if not kwargs.get("standalone_mode", True):
                raise
            click.ClickException(_describe(error)).show()
            sys.exit(1)


class Group(_Program, click.Group):
    pass


class Command(_Program):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("context_settings", HELP)
        super().__init__(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)  # Parsing empties `args`.
        remaining = super().parse_args(ctx, args)
        if not ctx.resilient_parsing:
            self._warn_of_repeats(ctx, given)
        return remaining

    def _warn_of_repeats(self, ctx: click.Context, args: list[str]) -> None:
        """click keeps an option's last value in silence, so this parses again and keeps all."""
        params = [copy.copy(param) for param in self.params]
        single = [
            p for p in params if isinstance(p, click.Option) and not (p.multiple or p.is_flag)
        ]
        for option in single:
            option.multiple = True
        found, _, _ = click.Command(self.name, params=params).make_parser(ctx).parse_args(args)
        for option in single:
            values = found.get(option.name or "", [])
            if len(set(values)) > 1:
                flag = next(name for name in option.opts if name.startswith("--"))
                message = f"Warning: {flag} is given more than once; using {values[-1]!r}"
                click.echo(message, err=True)

    def _named_files(self, ctx: click.Context) -> Iterator[str | Path]:
        for param in self.params:
            value = ctx.params.get(param.name or "")
            if value and isinstance(param.type, click.Path):
                yield from value if isinstance(value, tuple) else [value]

    def invoke(self, ctx: click.Context) -> Any:
        log, notes = logging.getLogger("unity_ggml"), logging.StreamHandler()
        notes.setFormatter(logging.Formatter("Warning: %(message)s"))
        log.addHandler(notes)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit its encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        # Being terminated then unwinds like Ctrl-C, which removes a partial file.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for name in self._named_files(ctx):
                check_not_standard_output(name)
            return super().invoke(ctx)
        except (UnityError, NativeError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            abandon_stalled_output()
            raise
        except BrokenPipeError:
            raise  # click exits quietly.
        except OSError as error:
            raise click.ClickException(_describe(error)) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None
        except ImportError as error:  # A limit on memory can keep a large library from loading.
            raise click.ClickException(f"cannot load a library: {error}") from None
        except RuntimeError as error:
            if str(error) == "can't start new thread":  # Python has no class for this error.
                raise click.ClickException(NO_THREAD) from None
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
            log.removeHandler(notes)


def _describe(error: OSError) -> str:
    if abandon_failed_output():
        return f"cannot write to standard output: {error.strerror}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full"
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}"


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
    if wrong := [pair for pair in pairs if not pair.partition("=")[0] or "=" not in pair]:
        raise click.BadParameter(f"expected KEY=VALUE, not {wrong[0]!r}")
    return {
        key.strip(): parse(value.strip()) for key, _, value in (p.partition("=") for p in pairs)
    }


def source_options(command: F) -> F:
    options = [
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
        click.option(
            "--base", metavar="SOURCE", help="What a fine-tune or an adapter started from."
        ),
        click.option(
            "--vocoder", metavar="SOURCE", help="A vocoder's card or checkpoint, to speak with."
        ),
        click.option("--revision", help="A branch, tag or commit on the hub."),
        click.option("--audio", type=PATH, help="Speech to verify on, instead of a made-up sound."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


threads_option = click.option(
    "-t", "--threads", type=click.IntRange(1, 512), help="[default: every core]"
)
device_option = click.option(
    "--device",
    default="cpu",
    show_default=True,
    metavar="NAME",
    help="cpu, cuda, vulkan or metal, a GPU such as cuda:1, or auto.",
)
texts_option = click.option(
    "--input",
    "inputs",
    type=TEXT_FILE,
    metavar="FILE|-",
    multiple=True,
    help="Text, a line at a time. Can be repeated.",
)
recordings_option = click.option(
    "--audio", type=PATH, multiple=True, help="A recording. Can be repeated."
)
model_defaults_option = click.option(
    "--model-defaults/--no-model-defaults",
    default=True,
    help="Whether to start from the settings that came with the model. Default: yes.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def check_early_stop(options: Mapping[str, Any]) -> None:
    if options["early_stop_threshold"] is not None and not options["early_stop_window"]:
        raise click.UsageError("--early-stop-threshold needs --early-stop-window")


@contextmanager
def progress_bar(label: str, unit: str) -> Iterator[Progress | None]:
    """A bar that appears with the first progress, and only on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bars: list[tqdm[Any]] = []

    def update(done: int, total: int) -> None:
        if not bars:
            bars.append(
                tqdm(desc=label, total=total or None, unit=unit, unit_scale=True, leave=False)
            )
        bars[0].total = total or None
        bars[0].update(done - bars[0].n)

    try:
        yield update
    finally:
        for bar in bars:
            bar.close()


def format_bytes(count: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count} B"


def format_names(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def print_table(rows: Sequence[Sequence[str]], align: str) -> None:
    """`align` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
