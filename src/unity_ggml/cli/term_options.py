"""`--ban` and `--glossary`, which become the options `ban` and `glossary`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click

from unity_ggml.cli.reading_options import checked_encoding
from unity_ggml.cli.shared import F, only_value
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError


def term_options(command: F) -> F:
    """Gives the command `ban`, a list or None, and the options of `GlossaryFile`."""
    ban = click.option(
        "--ban",
        metavar="WORD",
        multiple=True,
        callback=_words,
        help="Never write this word or phrase. Can be repeated.",
    )
    glossary = click.option(
        "--glossary",
        type=click.Path(readable=False),
        metavar="FILE",
        multiple=True,
        callback=only_value,
        help="Terms and the translations that they must get, as TSV or CSV.",
    )
    encoding = click.option(
        "--glossary-encoding",
        metavar="NAME",
        callback=checked_encoding,
        help="Default: --encoding.",
    )
    return ban(glossary(encoding(command)))


@dataclass(frozen=True)
class GlossaryFile:
    path: str | None
    encoding: str | None

    @classmethod
    def take_from(cls, options: dict[str, Any], encoding: str | None) -> GlossaryFile:
        return cls(options.pop("glossary"), options.pop("glossary_encoding") or encoding)

    def read(self, model: LoadedModel, options: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the option `glossary`. The model says which language the terms are in."""
        if self.path is None:
            return None
        from unity_ggml.corpus.glossary_file import read_glossary  # Most runs have no glossary.

        src_lang = options["src_lang"] or _default_source(model, options["model_defaults"])
        return read_glossary(self.path, src_lang=src_lang, encoding=self.encoding)


def _default_source(model: LoadedModel, model_defaults: bool) -> str | None:
    for target in model.languages:
        with suppress(NativeError):  # T5 does not translate into each of its languages.
            found = model.resolve_options("text", tgt_lang=target, model_defaults=model_defaults)
            return found.src_lang
    return None


def _words(_context: click.Context, _option: Any, words: Sequence[str]) -> list[str] | None:
    return list(words) or None
