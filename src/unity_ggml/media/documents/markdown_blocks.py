"""Finds the blocks of a Markdown document that hold text, in little memory.

markdown-it's tokens take a kilobyte for each cell of a table, so they are dropped as they come.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from unity_ggml.base.errors import UnityError

# A block's lines, the number of its type, and the size of its content, which follows in UTF-8.
_HEADER = struct.Struct("<IIBI")
_BY_LINE = {"bMarks", "eMarks", "tShift", "sCount", "bsCount"}


class Block(NamedTuple):
    type: str
    """`html_block`, or the type of the token that holds inline content."""
    first_line: int
    """Counted from 0."""
    end_line: int
    content: str


class Blocks(StateBlock):
    """The parser's state, which records the blocks. Definitions of links go into `env`."""

    def __init__(self, text: str, parser: MarkdownIt, env: dict[str, Any]) -> None:
        super().__init__(text, parser, env, [])
        self._records = bytearray()
        self._types: dict[str, int] = {}
        self._holder = ""
        parser.block.tokenize(self, 0, self.lineMax)
        self._record_tokens()

    def __setattr__(self, name: str, value: Any) -> None:
        # Lists with a number for each line take five times the memory of arrays.
        super().__setattr__(name, array("i", value) if name in _BY_LINE else value)

    def push(self, ttype: str, tag: str, nesting: Literal[-1, 0, 1]) -> Token:
        self._record_tokens()  # A rule fills each token in before it pushes the next.
        token = super().push(ttype, tag, nesting)
        if self.level >= self.md.options["maxNesting"]:  # The parser would skip the rest.
            raise UnityError(f"line {self.line + 1}: lists or quotations are nested too deeply")
        return token

    def _record_tokens(self) -> None:
        for token in self.tokens:
            if token.type != "inline":
                self._holder = token.type
            if token.type in ("inline", "html_block") and token.map and token.content:
                content = token.content.encode()
                type = self._types.setdefault(self._holder, len(self._types))
                self._records += _HEADER.pack(*token.map, type, len(content)) + content
        self.tokens.clear()

    def __iter__(self) -> Iterator[Block]:
        types, end = list(self._types), 0
        while end < len(self._records):
            first_line, end_line, type, size = _HEADER.unpack_from(self._records, end)
            end += _HEADER.size + size
            yield Block(types[type], first_line, end_line, self._records[end - size : end].decode())
