"""CommonMark, with front matter and the extensions of `markdown_rules`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token

from unity_ggml.media.documents import html
from unity_ggml.media.documents.anchors import anchors_of, linked_anchors, slug
from unity_ggml.media.documents.html_attributes import with_option_values
from unity_ggml.media.documents.markdown_rules import new_parser
from unity_ggml.media.documents.passages import Edit, Task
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
_CELLS = ("th_open", "td_open")
_HEADING_TAG = re.compile(r"<h[1-6]\b[^<>]*>\Z", re.IGNORECASE)
_EMPHASIS = ("em", "strong", "s")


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


def _inline_pieces(inline: Token, elements: html.OpenElements, ends_in_term: bool) -> list[Piece]:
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
    inline: Token | None
    """None in a block of HTML."""
    block: str = ""
    """The type of the token that holds `inline`."""

    def with_margins(self, text: str) -> str:
        first, *others = text.split("\n")
        margins = self.margins
        if len(margins) != len(others):
            margins = [margins[0] if margins else ""] * len(others)
        return "\n".join([first, *map(str.__add__, margins, others)])


class _Document:
    def __init__(self, text: str) -> None:
        self._parser = new_parser()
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
                last_lines = "\n".join(self._lines[token.map[1] - 1 : token.map[1] + 1])
                ends_in_term = bool(_TERM_AND_MARK.match(last_lines))
                prose = Prose(_inline_pieces(token, self._elements, ends_in_term), line + 1)
                block = self._tokens[index - 1].type
                if block in _CELLS:
                    cell = token.content.replace("|", "\\|")
                    column = self._lines[line].index(cell, column) + len(cell)
                    end = self._starts[line] + column
                    yield _Place(end - len(cell), end, [], prose, token, block)
                elif block == "admonition_title_open":
                    # Without quotes it may be the admonition's type, which a style sheet reads.
                    column = self._lines[line].rfind(f'"{token.content}"') + 1
                    if column:
                        start = self._starts[line] + column
                        yield _Place(start, start + len(token.content), [], prose, token, block)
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
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Yields the start, end and margins in the file of spans of a block's content."""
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

        for start, end in spans:
            rows = range(lines.number_at(start), lines.number_at(end))
            margins = [self._lines[first_line + row][: max(columns[row], 0)] for row in rows]
            yield in_file(start), in_file(end), margins

    def is_heading(self, place: _Place) -> bool:
        if place.inline:
            return place.block == "heading_open"
        return bool(_HEADING_TAG.search(self._text, max(place.start - 300, 0), place.start))

    def written(self, place: _Place) -> str | None:
        """Returns the translation in Markdown, or None if it would have other markup."""
        if place.inline is None:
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

    def _reads_back(self, text: str, pieces: list[Piece], source: Token, block: str) -> bool:
        """Returns whether the text has the markup of `source`, nested as in `pieces`."""
        if block == "paragraph_open" and not any(p.name == "definition_mark" for p in pieces):
            tokens = self._parser.parse(text, self._definitions)
            if [token.type for token in tokens] != [block, "inline", "paragraph_close"]:
                return False
            found = tokens[1].children or []
        else:
            found = self._parser.parseInline(text, self._definitions)[0].children or []
        pairs = [token for token in found if token.nesting and token.markup != "autolink"]
        wanted = [piece for piece in pieces if piece.name.startswith(".")]
        is_nested_alike = len(pairs) == len(wanted) and all(map(_is_same_tag, pairs, wanted))
        return is_nested_alike and _markup_counts(found) == _markup_counts(source.children or [])


def _is_same_tag(token: Token, piece: Piece) -> bool:
    # A pair that runs over a STOP has become two MARKs.
    kinds = Kind.MARK, Kind.OPEN if token.nesting > 0 else Kind.CLOSE
    return piece.name == f".{token.tag}" and piece.kind in kinds


def _shown(pieces: list[Piece]) -> str:
    """Returns about the text that a reader sees."""
    return plain_text([piece for piece in pieces if not piece.text.startswith("![")])


def _anchors(headings: list[_Place], linked: set[str], text: str) -> dict[int, str]:
    """Returns the anchors that translated headings need, by where each heading starts."""
    sources = [_shown(place.prose.pieces) for place in headings]
    anchors = anchors_of(sources, linked, text)
    return {
        place.start: tags
        for place, source, tags in zip(headings, sources, anchors, strict=True)
        if slug(_shown(place.prose.translation())) != slug(source)
    }


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that translate a Markdown document."""
    document = _Document(text)
    places = list(document.places())
    task.translate([passage for place in places for passage in place.prose.passages])
    linked = linked_anchors(text).union(task.linked_anchors)
    anchors = _anchors(list(filter(document.is_heading, places)), linked, text)
    edits = []
    for place in places:
        if not place.prose.is_changed:
            continue
        written = document.written(place)
        if written is None:
            task.warn(
                place.prose.line, "the translation would change the markup; the source was kept"
            )
        else:
            written = anchors.get(place.start, "") + place.with_margins(written)
            edits.append(Edit(place.start, place.end, written))
    return edits
