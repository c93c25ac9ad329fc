"""The tags of templates, which a site's generator reads before the Markdown or HTML around them."""

from __future__ import annotations

import re
from dataclasses import replace

from unity_ggml.media.documents.pieces import Kind, Piece, lines_of

_START = ("{{", "{%", "<%")
# These enclose or choose text, in Jinja, Liquid, Handlebars, Go's templates, Hugo and ERB.
_CONTROL = re.compile(
    r"\{[{%][-~]?\s*(?:if|el(?:se|s?if)|for|range|with|unless|case|when|block|end\w*)\b"
    r"|\{\{[~<%]?\s*[#^/]|<%[^=]"
)
_NAME = re.compile(r"\{(?:%|\{[<%])-?\s*(/|end)?\s*([\w-]+)")


def with_fixed_templates(pieces: list[Piece]) -> list[Piece]:
    """Returns the pieces with those tags as STOPs that are structure, and no words of a sentence.

    Such a tag opens or closes something, or has a line to itself.
    """
    tags = {piece.text for piece in pieces if _is_tag(piece)}
    if not tags:
        return pieces
    names = {tag: match for tag in tags if (match := _NAME.match(tag))}
    closed = {match[2] for match in names.values() if match[1]}
    fixed = {tag for tag, match in names.items() if match[2] in closed}
    fixed.update(filter(_CONTROL.match, tags))
    result = []
    for line in lines_of(pieces):
        is_alone = all(_is_tag(piece) or piece.is_blank for piece in line)
        for piece in line:
            is_fixed = _is_tag(piece) and (is_alone or piece.text in fixed)
            result.append(replace(piece, kind=Kind.STOP) if is_fixed else piece)
    return result


def _is_tag(piece: Piece) -> bool:
    return piece.kind is Kind.WORD and piece.text.startswith(_START)
