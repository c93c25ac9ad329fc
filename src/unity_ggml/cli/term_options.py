"""`--ban` and `--glossary`, which become the options `ban` and `glossary`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from unity_ggml.cli.options import together
from unity_ggml.cli.printing import format_names
from unity_ggml.cli.reading_options import checked_encoding
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError


def _only_value(_context: Any, _option: Any, values: Sequence[str]) -> str | None:
    """The callback of an option that is declared `multiple` only so that no value is dropped."""
    if len(set(values)) > 1:
        raise click.BadParameter(f"it takes one value, and was given {format_names(values)}")
    return values[0] if values else None


term_options = together(
    click.option(
        "--ban",
        metavar="WORD",
        multiple=True,
        help="Never write this word or phrase. Can be repeated.",
    ),
    click.option(
        "--glossary",
        type=click.Path(readable=False),
        metavar="FILE",
        multiple=True,
        callback=_only_value,
        help="Terms and the translations that they must get, as TSV or CSV.",
    ),
    click.option(
        "--glossary-encoding",
        metavar="NAME",
        callback=checked_encoding,
        help="Default: --encoding.",
    ),
)


def read_terms(
    path: str, encoding: str | None, model: LoadedModel, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the option `glossary`. The model says which language the terms are in."""
    from unity_ggml.corpus.glossary_file import read_glossary  # Most runs have no glossary.

    src_lang = options["src_lang"] or _default_source(model, options["model_defaults"])
    return read_glossary(path, src_lang=src_lang, encoding=encoding)


def _default_source(model: LoadedModel, model_defaults: bool) -> str | None:
    for target in model.languages:
        with suppress(NativeError):  # T5 does not translate into each of its languages.
            found = model.resolve_options("text", tgt_lang=target, model_defaults=model_defaults)
            return found.src_lang
    return None
