"""`--input`, and `--encoding` and `--plain-lines`, which say how text files are read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.cli.command import TEXT_FILE
from unity_ggml.cli.options import together
from unity_ggml.file_kinds import (
    LANGUAGE_SUFFIXES,
    check_not_binary,
    check_not_structured,
    suffix_of,
)
from unity_ggml.media.documents import is_document
from unity_ggml.media.tables import table_format
from unity_ggml.text_encodings import find_encoding


def checked_encoding(_context: click.Context, _option: Any, name: str | None) -> str | None:
    try:
        return None if name is None else str(find_encoding(name).name)
    except UnityError as error:
        raise click.BadParameter(str(error)) from None


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=checked_encoding,
    help="Of text files without a byte-order mark, as in windows-1252. Default: UTF-8.",
)
_plain_lines_option = click.option(
    "--plain-lines", is_flag=True, help="Read text files line by line, whatever their suffixes."
)
reading_options = together(encoding_option, _plain_lines_option)
input_option = click.option(
    "--input",
    "inputs",
    type=TEXT_FILE,
    metavar="FILE|-",
    multiple=True,
    help="Text, a line at a time. Can be repeated.",
)
input_options = together(input_option, reading_options)


def check_are_lines(names: Iterable[str | None], plain_lines: bool) -> None:
    """Refuses a file whose name says that it is not plain text, for a command that reads lines."""
    for name in filter(None, names):
        check_not_binary(name)
        if table_format(name) == "Parquet":
            raise click.UsageError(f"{name} is a table; give its column as a text file")
        if plain_lines or suffix_of(name) in LANGUAGE_SUFFIXES:
            continue
        check_not_structured(name)
        if table_format(name):
            raise click.UsageError(
                f"{name} is a table; give its column as a text file, or add --plain-lines"
            )
        if is_document(name):
            raise click.UsageError(
                f"{name} is a document; give its text in a .txt file, or add --plain-lines"
            )
