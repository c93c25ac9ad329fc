"""Finds the examples in a page of the manual.

A `console` block has commands after `$ `, and a `pycon` block statements after `>>> `, each
followed by what it prints. An `sh` or a `python` block shows no output. A block that cannot run in
a test follows a comment with the reason, `<!-- not run: needs a GPU -->`. One for which the
tiny model cannot stand in follows `<!-- real weights only -->`.
"""

import doctest
import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

NUMBER = r"-?\d[\d,.]*(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Example:
    source: str
    output: str | None
    is_python: bool
    can_run: bool
    needs_real_weights: bool


def examples_in(page):
    examples, previous = [], ""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence":
            is_python = token.info in ("python", "pycon")
            can_run = not previous.startswith("<!-- not run: ")
            needs_real_weights = previous.startswith("<!-- real weights only -->")
            for source, output in split_block(token.info, token.content):
                examples.append(Example(source, output, is_python, can_run, needs_real_weights))
        previous = token.content
    return examples


def split_block(language, text):
    """Yields each command of a block with its output, which is None if the block shows none."""
    if language == "python":
        yield text, None
    elif language == "pycon":
        for each in doctest.DocTestParser().get_examples(text):
            yield each.source, each.want
    elif language == "sh":
        for line in text.replace("\\\n", "").splitlines():
            if line.strip():
                yield line, None
    elif language == "console":
        for part in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, _, output = part.partition("\n")
            yield command, output


def matches(shown, printed):
    """Numbers and spacing may differ, as they do between CPUs, and `...` stands for any text."""

    def plain(text):
        return " ".join(re.sub(NUMBER, "0", text).split())

    parts = (re.escape(plain(part)) for part in shown.split("..."))
    return re.fullmatch(".*".join(parts), plain(printed)) is not None
