"""CommonMark, with tables, strikethrough, footnotes, mathematics and front matter."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.dollarmath.index import math_block_dollar
from mdit_py_plugins.footnote import footnote_plugin

from unity_ggml.media.documents import html
from unity_ggml.media.documents.passages import Edit, Job
from unity_ggml.media.documents.pieces import (
    ADDRESS,
    TEMPLATE,
    Kind,
    Piece,
    text_pattern,
    text_pieces,
    write,
)
from unity_ggml.media.documents.prose import Lines, Prose

_InlineRule = Callable[[StateInline, bool], bool]

_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(?!\n).*?^(?:---|\.\.\.)[ \t]*$|\+\+\+[ \t]*\n.*?^\+\+\+[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
# Common extensions, which the parser takes for text.
_WIKI_LINK, _EMOJI_NAME = r"\[\[[^\[\]\n]+\]\]", r"(?<![\w:]):[a-z][a-z0-9_+-]*:(?!\w)"
_CITATION = r"\[\d+\]"
_TASK_OR_ALERT = re.compile(r"\[[ xX]\](?=\s)|\[![A-Za-z]+\][+-]?|\[TOC\]$")
_DIRECTIVE_LINE = r"(?<![^\n])(?::::|!!!|\?\?\?)[^\n]*"
_ATTRIBUTES = r"\{[#.:][^{}\n]*\}"
_TEXT = text_pattern(f"(?<!\\\\)(?:{ADDRESS}|{TEMPLATE}|{_WIKI_LINK}|{_EMOJI_NAME}|{_CITATION})")
_FIXED = re.compile(f"(\n?{_DIRECTIVE_LINE}\n?|{_ATTRIBUTES})")

_INLINE_MARKUP = re.compile(
    r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?![\d ])|(?<![^ ])#(?=#* *$)"
)
_BLOCK_MARKUP = re.compile(
    r"^[ \t]*(?:\d+(?=[.)](?: |$))|(?=[>#]|[-+=:][-=: ]*$|[-+] ))", re.MULTILINE
)
_DASHES_BELOW = re.compile(r"[ \t]*\n[ \t>]*--")
_CELLS = ("th_open", "td_open")
_MAX_FORMULA_LINES = 100
_EMPHASIS = ("em", "strong", "s")


def _with_source(rule: _InlineRule) -> _InlineRule:
    """Returns a rule that also records how its token was spelled, which markdown-it forgets."""

    def recording_rule(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > count:
            source = state.src[start : state.pos]
            if rule is rules_inline.link:
                label_end = state.md.helpers.parseLinkLabel(state, start, True)
                source = state.src[label_end : state.pos]
                if source in ("]", "][]"):  # The text was the reference's name as well.
                    source = "]" + state.src[start : label_end + 1]
            elif rule is rules_inline.newline and state.tokens[-1].type == "hardbreak":
                source = "  " + source
            state.tokens[-1].meta["source"] = source
        return True

    return recording_rule


def _math_block(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Runs the plugin's rule on a limited number of lines.

    Without the limit, it would read to the end of the file for each `$$` that is never closed.
    """
    rule = math_block_dollar(allow_blank_lines=False)
    return rule(state, start_line, min(end_line, start_line + _MAX_FORMULA_LINES), silent)


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.disable("text_join")  # It would merge escapes into the text around them.
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(
        dollarmath_plugin,
        allow_space=False,
        allow_digits=False,
        double_inline=True,
    )
    parser.block.ruler.at("math_block", _math_block)
    parser.inline.ruler.at("backticks", _with_source(rules_inline.backtick))
    for name in "link", "image", "autolink", "newline", "escape":
        parser.inline.ruler.at(name, _with_source(getattr(rules_inline, name)))
    return parser


def _source(token: Token) -> str:
    if token.type in ("text", "html_inline"):
        return token.content
    if token.type.startswith("math_inline"):
        return token.markup + token.content + token.markup
    if token.type == "footnote_ref":
        return f"[^{token.meta['label']}]"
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


def _inline_pieces(inline: Token, elements: html.OpenElements) -> list[Piece]:
    pieces: list[Piece] = []
    depth = elements.depth
    for is_text, tokens in groupby(_without_autolink_text(inline.children or []), _is_text):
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
                tags = html.tokenize(source)
                pieces += elements.read(replace(tags[0], source=source))
            elif elements.is_kept:
                elements.keep(source)
            else:
                pieces.append(_markup(token, source))
    elements.close_to(depth)
    return pieces + elements.flush()


def _text(source: str, is_first: bool) -> list[Piece]:
    pieces = []
    if is_first and (match := _TASK_OR_ALERT.match(source)):
        pieces.append(Piece(Kind.STOP, match[0]))
        source = source[match.end() :]
    for index, part in enumerate(_FIXED.split(source)):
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
    if not piece.name.startswith(".") or piece.name[1:] not in _EMPHASIS:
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
    margin: str
    """What starts each further line: the marks of quotations, and lists' indentation."""
    prose: Prose
    inline: Token | None
    """None in a block of HTML."""
    block: str = ""
    """The type of the token that holds `inline`."""


class _Document:
    def __init__(self, text: str) -> None:
        self._parser = _parser()
        self._definitions: dict[str, object] = {}
        self._text = text
        self._lines = text.split("\n")
        self._starts = Lines(text).starts
        self._elements = html.OpenElements()
        if front_matter := _FRONT_MATTER.match(text):
            text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
        self._tokens = self._parser.parse(text, self._definitions)

    def places(self) -> Iterator[_Place]:
        column = 0
        for index, token in enumerate(self._tokens):
            if token.type == "tr_open":
                column = 0
            if not token.map or not token.content:
                continue
            line = token.map[0]
            if token.type == "html_block":
                yield from self._html_places(token.content, line)
            elif token.type == "inline":
                prose = Prose(_inline_pieces(token, self._elements), line + 1)
                block = self._tokens[index - 1].type
                if block in _CELLS:
                    cell = token.content.replace("|", "\\|")
                    column = self._lines[line].index(cell, column) + len(cell)
                    end = self._starts[line] + column
                    yield _Place(end - len(cell), end, "", prose, token, block)
                elif prose.passages:
                    spans = self._spans(token.content, line, [(0, len(token.content))])
                    yield _Place(*next(spans), prose, token, block)

    def _html_places(self, content: str, line: int) -> Iterator[_Place]:
        tokens = html.tokenize(content, line + 1)
        content = content.rstrip("\n")
        if tokens:
            tokens[-1].source = content[tokens[-1].start :]
        found = html.find_prose(content, [t for t in tokens if t.source], self._elements, line + 1)
        spans = self._spans(content, line, [(start, end) for start, end, _ in found])
        for span, (_, _, prose) in zip(spans, found, strict=True):
            yield _Place(*span, prose, None)

    def _spans(
        self, content: str, first_line: int, spans: list[tuple[int, int]]
    ) -> Iterator[tuple[int, int, str]]:
        """Yields the start, end and margin in the file of spans of a block's content."""
        lines = Lines(content)
        # Where each line of the content starts in the file's line. Leading tabs became spaces.
        columns = []
        for row, line in enumerate(content.split("\n")):
            stripped = line.lstrip(" ")
            indent = len(line) - len(stripped)
            columns.append(self._lines[first_line + row].rindex(stripped) - indent)

        def in_file(offset: int) -> int:
            row = lines.number_at(offset) - 1
            column = columns[row] + offset - lines.starts[row]
            return self._starts[first_line + row] + max(column, 0)

        margin = self._lines[first_line + 1][: max(columns[1], 0)] if len(columns) > 1 else ""
        for start, end in spans:
            yield in_file(start), in_file(end), margin

    def written(self, place: _Place) -> str | None:
        """Returns the translation in Markdown, or None if it would have other markup."""
        pieces = place.prose.translation()
        if place.inline is None:
            return write(pieces, html.escape)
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

    def _reads_back(self, text: str, pieces: list[Piece], source: Token, block: str) -> bool:
        """Returns whether the text has the markup of `source`, nested as in `pieces`."""
        if block == "paragraph_open":
            tokens = self._parser.parse(text, self._definitions)
            if [token.type for token in tokens] != [block, "inline", "paragraph_close"]:
                return False
            found = tokens[1].children or []
        else:
            found = self._parser.parseInline(text, self._definitions)[0].children or []
        pairs = [
            (f".{t.tag}", t.nesting > 0) for t in found if t.nesting and t.markup != "autolink"
        ]
        wanted = [(p.name, p.kind is Kind.OPEN) for p in pieces if p.name.startswith(".")]
        return pairs == wanted and _markup_counts(found) == _markup_counts(source.children or [])


def translate(text: str, job: Job) -> list[Edit]:
    """Returns the edits that translate a Markdown document."""
    document = _Document(text)
    places = list(document.places())
    job.translate([passage for place in places for passage in place.prose.passages])
    edits = []
    for place in places:
        if not place.prose.is_changed:
            continue
        written = document.written(place)
        if written is None:
            job.warn(
                place.prose.line, "the translation would change the markup; the source was kept"
            )
        else:
            edits.append(Edit(place.start, place.end, written.replace("\n", "\n" + place.margin)))
    return edits
