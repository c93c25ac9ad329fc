"""`--ban` and `--glossary`, which become the options `ban` and `glossary`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.shared import F
from unity_ggml.cli.streams import check_not_standard_output
from unity_ggml.formats import UnityError

_GLOSSARY_PATH = "unity_ggml.glossary_path"


def term_options(command: F) -> F:
    """Gives the command `ban`, a list or None, and `glossary`, a dict or None."""
    ban = click.option(
        "--ban",
        metavar="WORD",
        multiple=True,
        callback=_words,
        help="Never write this word or phrase. Can be repeated.",
    )
    glossary = click.option(
        "--glossary",
        metavar="FILE",
        callback=_glossary,
        help="Terms and the translations that they must get, as TSV or CSV.",
    )
    return ban(glossary(command))


def glossary_path() -> str | None:
    """Returns the file that the running command's glossary came from, to keep outputs off it."""
    path: str | None = click.get_current_context().meta.get(_GLOSSARY_PATH)
    return path


def _words(_context: click.Context, _option: Any, words: Sequence[str]) -> list[str] | None:
    return list(words) or None


def _glossary(context: click.Context, _option: Any, name: str | None) -> dict[str, str] | None:
    if name is None or context.resilient_parsing:
        return None
    from unity_ggml.corpus.glossary_file import read_glossary  # Most runs have no glossary.

    context.meta[_GLOSSARY_PATH] = name
    # A callback runs before the command, which would otherwise report these errors.
    try:
        check_not_standard_output(Path(name))
        return read_glossary(name, lambda message: click.echo(f"Warning: {message}", err=True))
    except UnityError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"{name}: {error.strerror}") from None
