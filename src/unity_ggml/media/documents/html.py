"""HTML and XHTML. The parser finds the tags, and the text between them is rewritten."""

from __future__ import annotations

import html
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from html.entities import html5
from html.parser import HTMLParser
from itertools import groupby

from unity_ggml.formats import UnityError
from unity_ggml.media.documents.html_attributes import (
    declared_language,
    relabelled,
    with_option_values,
)
from unity_ggml.media.documents.languages import are_different
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.pieces import (
    ADDRESS,
    PRICE,
    TEMPLATE,
    Kind,
    Piece,
    text_pattern,
    text_pieces,
    write,
)
from unity_ggml.media.documents.prose import Lines, Prose
from unity_ggml.media.documents.templates import with_fixed_templates


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLOCKS = _names(
    "address article aside base blockquote body button caption center col colgroup datalist dd"
    " details dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3"
    " h4 h5 h6 head header hgroup hr html legend li link listing main menu meta nav noembed"
    " noframes noscript ol optgroup option p plaintext pre search section select summary table"
    " tbody td template tfoot th thead title tr ul xmp audio video canvas object"
)
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_RAW_TEXT = _names("script style textarea xmp iframe noembed noframes")
_SILENT = _names("script style rt rp")
_UNTRANSLATED = _RAW_TEXT | _SILENT | _names("pre listing plaintext code kbd samp tt var svg math")
# An end tag may be left out before these start tags.
_ENDED_BY = {
    "p": _BLOCKS - _names("button select option noscript template audio video canvas object"),
    "li": {"li"},
    "option": {"option", "optgroup"},
    "head": {"body"},
    "tr": {"tr", "tbody", "tfoot"},
    **dict.fromkeys(["dd", "dt"], _names("dd dt")),
    **dict.fromkeys(["rt", "rp"], _names("rt rp rb")),
    **dict.fromkeys(["td", "th"], _names("td th tr tbody tfoot")),
    **dict.fromkeys(["thead", "tbody", "caption"], _names("thead tbody tfoot")),
}
# A page about HTML has tags as words. Unescaped, they would be taken for markup.
_QUOTED_TAG = r"&lt;/?[a-zA-Z][a-zA-Z\d-]*/?(?:&gt;|>)"
_TEXT = text_pattern(f"{ADDRESS}|{PRICE}|{TEMPLATE}|</>|<%[^%]*%>|{_QUOTED_TAG}")
_ENTITY = re.compile(r"(&\w+;)")
_OTHER_CHARSET = re.compile(
    r"""(<(?:meta|\?xml)[^<>]*(?:charset|encoding)\s*=\s*["']?)(?!utf-?8)\w[\w.:-]*""",
    re.IGNORECASE,
)
_WIDE_CHARSET = re.compile(r"utf-?(?:16|32)|unicode|ucs-", re.IGNORECASE)
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\xa0": "&#160;"})


@dataclass
class Token:
    kind: str
    """`start`, `end`, `empty` for a tag that closes itself, `text`, or `other`."""
    start: int
    name: str = ""
    attributes: dict[str, str | None] = field(default_factory=dict)
    source: str = ""
    end: int = 0


class _Tokenizer(HTMLParser):
    CDATA_CONTENT_ELEMENTS = tuple(_RAW_TEXT)  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self._lines = Lines(text + "\n")

    def position(self) -> int:
        line, column = self.getpos()
        return self._lines.starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        kind = "empty" if tag in _VOID else "start"
        self.tokens.append(Token(kind, self.position(), tag, dict(attrs)))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tokens.append(Token("empty", self.position(), tag, dict(attrs)))

    def handle_endtag(self, tag: str) -> None:
        self.tokens.append(Token("end", self.position(), tag))

    def handle_data(self, data: str) -> None:
        if not self.tokens or self.tokens[-1].kind != "text":
            self.tokens.append(Token("text", self.position()))

    def handle_comment(self, data: str) -> None:
        self.tokens.append(Token("other", self.position()))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokenize(text: str, first_line: int = 1) -> list[Token]:
    """Returns tokens that cover the text. An unfinished tag and all after it are `unfinished`."""
    tokenizer = _Tokenizer(text)
    try:
        # Without a blank, the last word may be held back. `close` would take quadratic time.
        tokenizer.feed(text + "\n")
    except AssertionError:
        line = first_line + tokenizer.getpos()[0] - 1
        raise UnityError(f"line {line}: `<![` starts no known section; write `&lt;![`") from None
    tokens = tokenizer.tokens
    if tokenizer.position() < len(text):
        tokens.append(Token("unfinished", tokenizer.position()))
    ends = [*(token.start for token in tokens[1:]), len(text)]
    for token, end in zip(tokens, ends, strict=False):
        token.source, token.end = text[token.start : end], end
    return [token for token in tokens if token.source]


@dataclass(frozen=True)
class _Element:
    name: str
    is_kept: bool
    is_silent: bool


class OpenElements:
    """Follows the tags of a document, to know which text is to be translated."""

    def __init__(self) -> None:
        self._stack = [_Element("", is_kept=False, is_silent=False)]
        self._counts: Counter[str] = Counter()
        self._kept: list[str] = []

    @property
    def is_kept(self) -> bool:
        return self._stack[-1].is_kept

    @property
    def depth(self) -> int:
        return len(self._stack)

    def close_to(self, depth: int) -> None:
        while len(self._stack) > depth:
            self._counts[self._stack.pop().name] -= 1

    def keep(self, source: str) -> None:
        """Adds to the content of the element that is not being translated."""
        self._kept.append(source)

    def flush(self, kind: Kind = Kind.STOP) -> list[Piece]:
        """Returns what was kept as one piece. By default it is unfinished, and cannot move."""
        source, self._kept = "".join(self._kept), []
        return [Piece(kind, source)] if source else []

    def read(self, token: Token) -> list[Piece]:
        """Returns the pieces that are complete after this token."""
        before = self._stack[-1]
        self.follow(token)
        after = self._stack[-1]
        if token.name in _BLOCKS or token.kind == "unfinished":
            name = token.name if token.kind == "start" else ""
            return [*self.flush(), Piece(Kind.STOP, token.source, name)]
        if after.is_kept:
            self.keep(token.source)
            return []
        if not before.is_kept:
            return _pieces(token)
        kind = Kind.MARK if before.is_silent else Kind.WORD
        if token.kind == "end" and token.name == "ruby":
            return [*self.flush(kind), *_pieces(token)]
        is_whole = bool(self._kept) and self._kept[0].lower().startswith(f"<{token.name}")
        self.keep(token.source)
        return self.flush(kind if is_whole and token.kind == "end" else Kind.STOP)

    def follow(self, token: Token) -> None:
        """Opens or closes elements as this token does."""
        if token.kind == "end" and self._counts[token.name]:
            while self._stack[-1].name != token.name:
                self.close_to(self.depth - 1)
            self.close_to(self.depth - 1)
        elif token.kind == "start":
            while token.name in _ENDED_BY.get(self._stack[-1].name, ()):
                self.close_to(self.depth - 1)
            parent = self._stack[-1]
            setting = token.attributes.get("translate", "inherit") or "yes"
            is_kept = (
                token.name in _UNTRANSLATED
                or setting.lower() == "no"
                or "notranslate" in (token.attributes.get("class") or "").split()
                or (parent.is_kept and setting.lower() != "yes")
            )
            self._stack.append(_Element(token.name, is_kept, token.name in _SILENT))
            self._counts[token.name] += 1


def _pieces(token: Token) -> list[Piece]:
    if token.kind == "text":
        return _text(token.source)
    if token.name in ("br", "img", "input"):
        return [Piece(Kind.BREAK, token.source)]
    kind = {"start": Kind.OPEN, "end": Kind.CLOSE}.get(token.kind, Kind.MARK)
    return [Piece(kind, token.source, token.name)]


def _text(source: str) -> list[Piece]:
    """Returns the pieces of a run of text. Unknown entities stay, as XHTML may declare its own."""
    pieces = []
    for is_unknown, parts in groupby(_ENTITY.split(source), _is_unknown_entity):
        text = "".join(parts)
        if is_unknown:
            pieces.append(Piece(Kind.WORD, text))
        else:
            pieces += text_pieces(text, _TEXT, html.unescape)
    return pieces


def _is_unknown_entity(text: str) -> bool:
    return bool(_ENTITY.fullmatch(text)) and text[1:] not in html5


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _escape_to_ascii(text: str) -> str:
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()


def find_prose(
    text: str, tokens: list[Token], elements: OpenElements, first_line: int = 1
) -> list[tuple[int, int, Prose]]:
    """Returns the start, the end and the prose of each run of text between blocks' tags."""
    lines = Lines(text)
    found = []
    pieces: list[Piece] = []
    start = 0
    for token in [*tokens, Token("unfinished", len(text))]:
        pieces += elements.read(token)
        if token.name in _BLOCKS or token.kind == "unfinished":
            line = first_line + lines.number_at(start) - 1
            prose = Prose(with_fixed_templates(pieces[:-1]), line)
            if prose.passages:
                found.append((start, token.start, prose))
            # An option's start tag changes with its text.
            is_option = pieces[-1].name == "option"
            pieces, start = (pieces[-1:], token.start) if is_option else ([], token.end)
    return found


def written(prose: Prose, escape_text: Callable[[str], str] = escape) -> str:
    """Returns the translation of prose in HTML."""
    return write(with_option_values(prose.translation(), prose.pieces, escape_text), escape_text)


def _relabel(tokens: list[Token], lines: Lines, task: Task) -> None:
    """Gives the tags the target's language, or keeps their text if it is in a third language."""
    root = next((token for token in tokens if token.name == "html"), Token("start", 0))
    sources = list(filter(None, [task.src_lang, declared_language(root.attributes)]))
    elements = OpenElements()
    for token in tokens:
        is_root = token.name in ("html", "body")
        was_kept = elements.is_kept
        language = declared_language(token.attributes)
        if not is_root and sources and all(are_different(language, each) for each in sources):
            token.attributes.setdefault("translate", "no")
            is_text = token.kind == "start" and not was_kept
            if is_text and are_different(language, task.tgt_lang):
                message = f'the text with lang="{language}" was left as it is'
                task.warn(lines.number_at(token.start), message)
        elements.follow(token)
        if elements.is_kept or token.attributes.get("translate") == "no":
            if is_root and token.kind == "start" and not was_kept:
                message = f"<{token.name}> forbids translation, so its text was left as it is"
                task.warn(lines.number_at(token.start), message)
        elif task.tgt_lang and (token.attributes or token is root):
            source = sources[0] if sources else None
            token.source = relabelled(
                token.source, token.name, token.attributes, source, task.tgt_lang
            )


def _settle_encoding(text: str, tokens: list[Token]) -> Callable[[str], str]:
    """Keeps the page's declared encoding true of its UTF-8, and returns how to escape new text."""
    declarations = [t for t in tokens if t.kind != "text" and _OTHER_CHARSET.match(t.source)]
    # ASCII with character references is valid in the declared encoding, so a server may go on
    # sending that one.
    if text.isascii() and not any(_WIDE_CHARSET.search(token.source) for token in declarations):
        return _escape_to_ascii if declarations else escape
    for token in declarations:
        token.source = _OTHER_CHARSET.sub(r"\1utf-8", token.source)
    return escape


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that translate an HTML or XHTML page."""
    tokens = tokenize(text)
    lines = Lines(text)
    if tokens and tokens[-1].kind == "unfinished":
        line = lines.number_at(tokens[-1].start)
        task.warn(line, "a tag, comment or script never ends, so the rest was left as it is")
    _relabel(tokens, lines, task)
    escape_text = _settle_encoding(text, tokens)
    found = find_prose(text, tokens, OpenElements())
    task.translate([passage for _, _, prose in found for passage in prose.passages])
    edits = [
        Edit(start, end, written(prose, escape_text))
        for start, end, prose in found
        if prose.is_changed
    ]
    # A changed tag within changed prose was written with it.
    starts, ends = [edit.start for edit in edits], [0, *(edit.end for edit in edits)]
    for token in tokens:
        is_changed = token.source != text[token.start : token.end]
        if is_changed and token.start >= ends[bisect_right(starts, token.start)]:
            edits.append(Edit(token.start, token.end, token.source))
    return edits
