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
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from unity_ggml.base.parallel import NO_THREAD
from unity_ggml.cli.streams import (
    abandon_failed_output,
    abandon_stalled_output,
    check_not_standard_output,
)
from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress
from unity_ggml.locating import locate_model

if TYPE_CHECKING:
    from unity_ggml.formats import Value

F = TypeVar("F", bound=Callable[..., Any])

HELP = {"help_option_names": ["-h", "--help"]}
# Not checked by click, for which a missing file is a usage error.
PATH = click.Path(path_type=Path, readable=False)
TEXT_FILE = click.Path(readable=False, allow_dash=True)
# A model's file or a release, here or on the hub. `Command` passes on the `Path` of the file.
MODEL = click.Path(readable=False)
# The same as it was typed, for a command that calls `locate_model` itself.
MODEL_NAME = click.Path(readable=False)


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

    def get_short_help_str(self, limit: int = 45) -> str:
        """Returns the whole first paragraph, which the list of commands wraps and never cuts."""
        return " ".join((self.help or "").partition("\n\n")[0].split())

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

    def _locate_models(self, ctx: click.Context) -> None:
        for param in self.params:
            if param.type is MODEL and param.name and ctx.params[param.name] is not None:
                ctx.params[param.name] = locate_model(ctx.params[param.name])

    def invoke(self, ctx: click.Context) -> Any:
        log, notes = logging.getLogger("unity_ggml"), logging.StreamHandler()
        notes.setFormatter(logging.Formatter("Warning: %(message)s"))
        log.addHandler(notes)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit its encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        # Being terminated then unwinds like Ctrl-C, which removes a partial file.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            self._locate_models(ctx)
            for name in self._named_files(ctx):
                check_not_standard_output(name)
            return super().invoke(ctx)
        except UnityError as error:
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


source_options = together(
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


def note(message: str) -> None:
    click.echo(message, err=True)


def check_early_stop(options: Mapping[str, Any]) -> None:
    if options["early_stop_threshold"] is not None and not options["early_stop_window"]:
        raise click.UsageError("--early-stop-threshold needs --early-stop-window")


def output_for(name: str, file: Path, out: str | None) -> str | None:
    """Returns `--out` for a command that by default writes beside its model's file.

    If `name` is a release, the default is the current folder, and not the release or the cache.
    """
    if out is None and file != Path(name):
        return "./"
    return out


@contextmanager
def progress_bar(label: str, unit: str) -> Iterator[Progress | None]:
    """Yields a function that moves a bar, or None off a terminal. The first call shows it."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bar: tqdm[Any] | None = None

    def update(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(desc=label, total=total or None, unit=unit, unit_scale=True, leave=False)
        bar.total = total or None
        bar.update(done - bar.n)

    try:
        yield update
    finally:
        if bar is not None:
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
    """Prints rows in columns. `align` has `<` (left) or `>` (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
