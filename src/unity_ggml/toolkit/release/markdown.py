"""The pieces of Markdown that a card is made of. Whatever they are given stays plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence


def text(value: object) -> str:
    """Escapes `value`, so that any Markdown or HTML in it shows as plain text."""
    return re.sub(r"[\\`*\[\]<>&|#!~]|(?<![^\W_])_", r"\\\g<0>", " ".join(str(value).split()))


def code(lines: Sequence[str]) -> str:
    """Returns an indented block, which nothing in a line can end, as it could a fenced one."""
    return "\n".join(f"    {' '.join(line.splitlines())}".rstrip() for line in lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(text, line))} |" for line in lines)
