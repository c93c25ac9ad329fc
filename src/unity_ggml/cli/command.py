"""The class of every command: it finds its models, and shows an error as one message."""

from __future__ import annotations

import copy
import errno
import io
import logging
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.base.parallel import NO_THREAD
from unity_ggml.cli.streams import (
    abandon_failed_output,
    abandon_stalled_output,
    check_not_standard_output,
)
from unity_ggml.locating import locate_model

ARGUMENTS = "unity_ggml.arguments"  # The key in `Context.meta` of a command's own arguments.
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
        ctx.meta[ARGUMENTS] = tuple(given)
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


def output_for(name: str, file: Path, out: str | None) -> str | None:
    """Returns `--out` for a command that by default writes beside its model's file.

    If `name` is a release, the default is the current folder, and not the release or the cache.
    """
    if out is None and file != Path(name):
        return "./"
    return out
