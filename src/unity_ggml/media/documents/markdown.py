"""CommonMark, with front matter and the extensions of `markdown_rules`."""

from __future__ import annotations

import re
from array import array
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token

from unity_ggml.media.documents import html
from unity_ggml.media.documents.anchors import anchors_of, linked_anchors, slug
from unity_ggml.media.documents.html_attributes import with_option_values
from unity_ggml.media.documents.long_paragraphs import parts
from unity_ggml.media.documents.markdown_blocks import Block, Blocks
from unity_ggml.media.documents.markdown_rules import markup_spans, new_parser
from unity_ggml.media.documents.passages import Edit, Passage, Task
from unity_ggml.media.documents.pieces import (
    ADDRESS,
    PRICE,
    TEMPLATE,
    Kind,
    Piece,
    lines_of,
    plain_text,
    text_pattern,
    text_pieces,
    write,
)
from unity_ggml.media.documents.prose import Lines, Prose
from unity_ggml.media.documents.templates import with_fixed_templates

_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(?!\n).*?^(?:---|\.\.\.)[ \t]*$|\+\+\+[ \t]*\n.*?^\+\+\+[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
# Common extensions, which the parser takes for text.
_WIKI_LINK, _EMOJI_NAME = r"\[\[[^\[\]\n]+\]\]", r"(?<![\w:]):[a-z][a-z0-9_+-]*:(?!\w)"
_CITATION = r"\[\d+\]"
_TASK_OR_ALERT = re.compile(r"\[[ xX]\](?=\s)|\[![A-Za-z]+\][+-]?|\[TOC\]$")
_ATTRIBUTES = re.compile(r"(\{ ?[#.:][^{}\n]*\})")
_TEXT = text_pattern(
    f"(?<!\\\\)(?:{ADDRESS}|{PRICE}|{TEMPLATE}|{_WIKI_LINK}|{_EMOJI_NAME}|{_CITATION})"
)

_INLINE_MARKUP = re.compile(
    r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?![\d ])|(?<![^ ])#(?=#* *$)"
)
_BLOCK_MARKUP = re.compile(
    r"^[ \t]*(?:\d+(?=[.)](?: |$))|(?=[>#]|[-+=:][-=: ]*$|[-+:] ))", re.MULTILINE
)
_DASHES_BELOW = re.compile(r"[ \t]*\n[ \t>]*--")
_TERM_AND_MARK = re.compile(r"[^\s:~].*\n {0,3}[:~][ \t]")
_MAY_HAVE_LETTERS = re.compile(r"[^\W\d_]|&#")
_CELLS = ("th_open", "td_open")
_HEADING_TAG = re.compile(r"<h[1-6]\b[^<>]*>\Z", re.IGNORECASE)
_EMPHASIS = ("em", "strong", "s")

_Span = tuple[int, int, list[str]]
_Locate = Callable[[int, int], _Span | None]
"""Gives the start, end and margins in the file of a span of a block's content."""


def _source(token: Token) -> str:
    if token.type in ("text", "html_inline"):
        return token.content
    if token.type.startswith("math_inline"):
        return token.markup + token.content + token.markup
    return "[" if token.type == "link_open" else str(token.meta.get("source", token.markup))


def _without_autolink_text(tokens: list[Token]) -> Iterator[Token]:
    """Yields the tokens, with only the last of an autolink's three."""
    is_inside = False
    for token in tokens:
        if token.markup == "autolink":
            is_inside = token.type == "link_open"
        if not is_inside:
            yield token


def _is_text(token: Token) -> bool:
    return token.type in ("text", "text_special", "softbreak")


def _inline_pieces(
    inline: list[Token], elements: html.OpenElements, ends_in_term: bool
) -> list[Piece]:
    pieces: list[Piece] = []
    for is_text, tokens in groupby(_without_autolink_text(inline), _is_text):
        if is_text:
            source = "".join(map(_source, tokens))
            if elements.is_kept:
                elements.keep(source)
            else:
                pieces += _text(source, is_first=not pieces)
            continue
        for token in tokens:
            source = _source(token)
            if token.type == "html_inline":
                tag = next(iter(html.Tokens(source)))
                pieces += elements.read(replace(tag, source=source))
            elif elements.is_kept:
                elements.keep(source)
            else:
                pieces.append(_markup(token, source))
    return with_fixed_templates(_with_terms_apart(pieces + elements.flush(), ends_in_term))


def _with_terms_apart(pieces: list[Piece], ends_in_term: bool) -> list[Piece]:
    """Returns the pieces with a STOP before each term that the parser took for a wrapped line.

    It knows only lists with one term to a definition, and an empty line before each term.
    """
    has_terms = any(piece.name == "definition_mark" for piece in pieces)
    if not has_terms and not ends_in_term:
        return pieces
    result, *lines = lines_of(pieces)
    for line in lines:
        is_term = line[0].text.endswith("\n") if has_terms else line is lines[-1]
        result += [replace(line[0], kind=Kind.STOP), *line[1:]] if is_term else line
    return result


def _text(source: str, is_first: bool) -> list[Piece]:
    pieces = []
    if is_first and (match := _TASK_OR_ALERT.match(source)):
        pieces.append(Piece(Kind.STOP, match[0]))
        source = source[match.end() :]
    for index, part in enumerate(_ATTRIBUTES.split(source)):
        is_fixed = index % 2 == 1
        if is_fixed:
            pieces.append(Piece(Kind.STOP, part))
        else:
            pieces += text_pieces(part, _TEXT, unescapeAll)
    return [replace(piece, kind=Kind.MARK) if _is_citation(piece) else piece for piece in pieces]


def _is_citation(piece: Piece) -> bool:
    return piece.kind is Kind.WORD and bool(re.fullmatch(_CITATION, piece.text))


def _markup(token: Token, source: str) -> Piece:
    if token.nesting and token.markup != "autolink":
        # The dot keeps these from pairing with HTML's tags.
        return Piece(Kind.OPEN if token.nesting > 0 else Kind.CLOSE, source, f".{token.tag}")
    if token.type in ("directive", "definition_mark"):
        return Piece(Kind.STOP, source, token.type)
    kinds = {"hardbreak": Kind.BREAK, "footnote_ref": Kind.MARK}
    return Piece(kinds.get(token.type, Kind.WORD), source)


def _write(pieces: list[Piece]) -> str:
    # What must be escaped depends on the neighbours, so each run of text is first put between
    # NULs, which no document has.
    def escape(text: str) -> str:
        return "\0" + _INLINE_MARKUP.sub(r"\\\g<0>", text) + "\0" if text else ""

    lines = write(pieces, escape).replace("!\0[", "\\!\0[").split("\n")
    for index, line in enumerate(lines):
        if line.lstrip(" \t").startswith("\0"):
            lines[index] = _BLOCK_MARKUP.sub(r"\g<0>\\", line.replace("\0", ""), count=1)
    return "\n".join(lines).replace("\0", "")


def _in_safest_spelling(piece: Piece) -> Piece:
    if piece.kind is Kind.BREAK and piece.text.isspace():
        return replace(piece, text="\\\n")
    if piece.kind is Kind.MARK or not piece.name.startswith(".") or piece.name[1:] not in _EMPHASIS:
        return piece
    slash = "/" if piece.kind is Kind.CLOSE else ""
    return Piece(piece.kind, f"<{slash}{piece.name[1:]}>")


def _markup_counts(tokens: list[Token]) -> Counter[str]:
    """Returns how often each kind of markup occurs. Emphasis counts as its HTML tags."""
    return Counter(
        "html_inline" if token.tag in _EMPHASIS else token.type
        for token in tokens
        if not _is_text(token)
    )


@dataclass(frozen=True)
class _Place:
    """Where prose stands in the file."""

    start: int
    end: int
    margins: list[str]
    """What starts each further line: the marks of quotations, and lists' indentation."""
    prose: Prose
    block: str
    """The type of its block."""
    inline: list[Token]
    """Empty in a block of HTML."""

    def with_margins(self, text: str) -> str:
        first, *others = text.split("\n")
        margins = self.margins
        if len(margins) != len(others):
            margins = [margins[0] if margins else ""] * len(others)
        return "\n".join([first, *map(str.__add__, margins, others)])


def _in_cell(offset: int, content: str, start: int, end: int) -> _Span:
    """Locates a span of a cell that starts at `offset`. The file has a backslash before a bar."""
    start, end = (offset + each + content.count("|", 0, each) for each in (start, end))
    return start, end, []


class _Document:
    def __init__(self, text: str) -> None:
        self._parser = new_parser()
        self._env: dict[str, Any] = {}
        self._text = text
        self._lines = Lines(text)
        if front_matter := _FRONT_MATTER.match(text):
            text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
        self._blocks = Blocks(text, self._parser, self._env)

    def places(self) -> Iterator[_Place]:
        """Yields the places that have something to translate."""
        elements = html.OpenElements()
        cell_end = 0
        for block in self._blocks:
            line, content = block.first_line, block.content
            if block.type == "html_block":
                yield from self._html_places(block, elements)
            elif block.type in _CELLS:
                cell = content.replace("|", "\\|")
                start = self._text.index(cell, max(cell_end, self._lines.starts[line]))
                cell_end = start + len(cell)
                yield from self._inline_places(block, elements, partial(_in_cell, start, content))
            else:
                yield from self._inline_places(block, elements, self._locator(block))

    def _inline_places(
        self, block: Block, elements: html.OpenElements, locate: _Locate
    ) -> Iterator[_Place]:
        if not _MAY_HAVE_LETTERS.search(block.content):
            return
        depth, line, content = elements.depth, block.first_line + 1, block.content
        for start, end in parts(content, partial(markup_spans, self._parser, self._env)):
            part = content[start:end].rstrip(" \t\n")
            inline = self._parser.inline.parse(part, self._parser, self._env, [])
            ends_in_term = "\n" in part and end == len(content) and self._ends_in_term(block)
            prose = Prose(_inline_pieces(inline, elements, ends_in_term), line)
            if prose.passages and (span := locate(start, start + len(part))):
                yield _Place(*span, prose, block.type, inline)
            line += content.count("\n", start, end)
        elements.close_to(depth)

    def _ends_in_term(self, block: Block) -> bool:
        rows = range(block.end_line - 1, min(block.end_line + 1, len(self._lines.starts)))
        return bool(_TERM_AND_MARK.match("\n".join(self._lines[row] for row in rows)))

    def _html_places(self, block: Block, elements: html.OpenElements) -> Iterator[_Place]:
        block = block._replace(content=block.content.rstrip("\n"))
        tokens, locate = html.Tokens(block.content, block.first_line + 1), self._locator(block)
        found = html.find_prose(tokens, tokens.lines, elements, block.first_line + 1)
        for start, end, prose in found:
            if span := locate(start, end):
                yield _Place(*span, prose, block.type, [])

    def _locator(self, block: Block) -> _Locate:
        first_line, lines = block.first_line, Lines(block.content)
        if block.type == "admonition_title_open":
            # Without quotes it may be the admonition's type, which a style sheet reads.
            column = self._lines[first_line].rfind(f'"{block.content}"') + 1
            offset = self._lines.starts[first_line] + column
            return lambda start, end: (offset + start, offset + end, []) if column else None
        # Where each line of the content starts in the file's line. Leading tabs became spaces.
        columns = array("i")
        for row in range(len(lines.starts)):
            stripped = lines[row].lstrip(" ")
            indent = len(lines[row]) - len(stripped)
            columns.append(self._lines[first_line + row].rindex(stripped) - indent)

        def in_file(offset: int) -> int:
            row = lines.number_at(offset) - 1
            column = columns[row] + offset - lines.starts[row]
            return self._lines.starts[first_line + row] + max(column, 0)

        def locate(start: int, end: int) -> _Span:
            rows = range(lines.number_at(start), lines.number_at(end))
            margins = [self._lines[first_line + row][: max(columns[row], 0)] for row in rows]
            return in_file(start), in_file(end), margins

        return locate

    def is_heading(self, place: _Place) -> bool:
        if place.inline:
            return place.block == "heading_open"
        return bool(_HEADING_TAG.search(self._text, max(place.start - 300, 0), place.start))

    def written(self, place: _Place) -> str | None:
        """Returns the translation in Markdown, or None if it would have other markup."""
        if not place.inline:
            return html.written(place.prose)
        pieces = with_option_values(place.prose.translation(), place.prose.pieces, html.escape)
        # Stars and underscores mean nothing in some places, such as between a letter and a quote.
        for attempt in pieces, list(map(_in_safest_spelling, pieces)):
            text = _write(attempt)
            if not self._reads_back(text, attempt, place.inline, place.block):
                continue
            if place.block in _CELLS:
                return re.sub(r"(?<!\\)\|", r"\\|", text)
            # Even an escaped bar makes a table of a line that has dashes under it.
            if _DASHES_BELOW.match(self._text, place.end):
                return text.replace("\\|", "&#124;")
            return text
        return None

    def _reads_back(self, text: str, pieces: list[Piece], source: list[Token], block: str) -> bool:
        """Returns whether the text has the markup of `source`, nested as in `pieces`."""
        # A translation may define a reference, which must not reach the places after it.
        env = {"references": ChainMap({}, self._env.get("references", {}))}
        if block == "paragraph_open" and not any(p.name == "definition_mark" for p in pieces):
            tokens = self._parser.parse(text, env)
            if [token.type for token in tokens] != [block, "inline", "paragraph_close"]:
                return False
            found = tokens[1].children or []
        else:
            found = self._parser.parseInline(text, env)[0].children or []
        pairs = [token for token in found if token.nesting and token.markup != "autolink"]
        wanted = [piece for piece in pieces if piece.name.startswith(".")]
        is_nested_alike = len(pairs) == len(wanted) and all(map(_is_same_tag, pairs, wanted))
        return is_nested_alike and _markup_counts(found) == _markup_counts(source)


def _is_same_tag(token: Token, piece: Piece) -> bool:
    # A pair that runs over a STOP has become two MARKs.
    kinds = Kind.MARK, Kind.OPEN if token.nesting > 0 else Kind.CLOSE
    return piece.name == f".{token.tag}" and piece.kind in kinds


def _shown(pieces: list[Piece]) -> str:
    """Returns about the text that a reader sees."""
    return plain_text([piece for piece in pieces if not piece.text.startswith("![")])


def translate(text: str, task: Task) -> Iterator[Edit]:
    """Yields the edits that translate a Markdown document."""
    document = _Document(text)
    linked = linked_anchors(text).union(task.linked_anchors)
    headings = []

    def passages() -> Iterator[Passage]:
        for place in document.places():
            if linked and document.is_heading(place):
                headings.append(_shown(place.prose.pieces))
            yield from place.prose.passages

    task.ask(passages())
    anchors = zip(headings, anchors_of(headings, linked, text), strict=True)
    lines_kept = []
    for place in document.places():
        task.answer(place.prose.passages)
        heading, tags = next(anchors) if linked and document.is_heading(place) else ("", "")
        if not place.prose.is_changed:
            continue
        if tags and slug(_shown(place.prose.translation())) == slug(heading):
            tags = ""
        if (written := document.written(place)) is None:
            lines_kept.append(place.prose.line)
        else:
            yield Edit(place.start, place.end, tags + place.with_margins(written))
    for line in lines_kept:
        task.warn(line, "the translation would change the markup; the source was kept")
