"""HTML and XHTML. The parser finds the tags, and the text between them is rewritten."""

from __future__ import annotations

import re
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from html.entities import html5
from html.parser import HTMLParser
from itertools import groupby
from typing import NamedTuple

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.html_attributes import (
    LANGUAGE_ATTRIBUTES,
    declared_language,
    relabelled,
    with_option_values,
)
from unity_ggml.media.documents.languages import are_different
from unity_ggml.media.documents.long_paragraphs import MAX_ATOMS, parts
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.pieces import (
    ADDRESS,
    PRICE,
    TEMPLATE,
    Kind,
    Piece,
    has_language,
    text_pattern,
    text_pieces,
    unescape_html,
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
_LONG_REFERENCE = re.compile(r"&#(?=[0-9]{100})")
_ATTRIBUTES_READ = {"translate", "class", *LANGUAGE_ATTRIBUTES}
_SENTENCE_END = re.compile(r"[.!?]\s+(?![a-z\s])|[。！？]")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\xa0": "&#160;"})


@dataclass
class Token:
    kind: str
    """`start`, `end`, `empty` for a tag that closes itself, `text`, `other`, or `unfinished`."""
    start: int
    end: int
    source: str = ""
    name: str = ""
    attributes: dict[str, str | None] = field(default_factory=dict)
    """Only those in `_ATTRIBUTES_READ`."""


class _Shape(NamedTuple):
    """What a token may have in common with others."""

    kind: str
    name: str
    attributes: tuple[tuple[str, str | None], ...]


class Tokens(HTMLParser):
    """Tokens that cover a text. An unfinished tag and all after it are one.

    To save memory, they are made anew for each iteration.
    """

    CDATA_CONTENT_ELEMENTS = tuple(_RAW_TEXT)  # type: ignore[misc]

    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__()
        self.text, self.lines = text, Lines(text + "\n")
        self._starts = array("i")
        self._shapes: list[_Shape] = []
        self._shared: dict[_Shape, _Shape] = {}
        try:
            # Without a blank, the last word may be held back. `close` would take quadratic time.
            # The parser would fail on a long reference, whose value we do not need from it.
            self.feed(_LONG_REFERENCE.sub("&_", text) + "\n")
        except AssertionError:
            line = first_line + self.getpos()[0] - 1
            message = f"line {line}: `<![` starts no known section; write `&lt;![`"
            raise UnityError(message) from None
        self._add("unfinished")
        self._starts.append(len(text))

    def __iter__(self) -> Iterator[Token]:
        for index, (kind, name, attributes) in enumerate(self._shapes):
            start, end = self._starts[index], min(self._starts[index + 1], len(self.text))
            if start < end:
                yield Token(kind, start, end, self.text[start:end], name, dict(attributes))

    def _add(self, kind: str, name: str = "", attrs: Iterable[tuple[str, str | None]] = ()) -> None:
        shape = _Shape(kind, name, tuple(each for each in attrs if each[0] in _ATTRIBUTES_READ))
        self._shapes.append(self._shared.setdefault(shape, shape))
        line, column = self.getpos()
        self._starts.append(self.lines.starts[line - 1] + column)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        if not self._shapes or self._shapes[-1].kind != "text":
            self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


class _Element(NamedTuple):
    name: str
    is_kept: bool
    is_silent: bool


_shared_element = lru_cache(_Element)  # A page may leave a million of them open.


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
            self._stack.append(_shared_element(token.name, is_kept, token.name in _SILENT))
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
    for is_unknown, run in groupby(_ENTITY.split(source), _is_unknown_entity):
        text = "".join(run)
        if is_unknown:
            pieces.append(Piece(Kind.WORD, text))
        else:
            pieces += text_pieces(text, _TEXT, unescape_html)
    return pieces


def _is_unknown_entity(text: str) -> bool:
    return bool(_ENTITY.fullmatch(text)) and text[1:] not in html5


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _escape_to_ascii(text: str) -> str:
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()


def find_prose(
    tokens: Iterable[Token], lines: Lines, elements: OpenElements, first_line: int = 1
) -> Iterator[tuple[int, int, Prose]]:
    """Yields the start, the end and the prose of each run of text between blocks' tags."""
    pieces: list[Piece] = []
    start = end = 0

    def finished() -> Iterator[tuple[int, int, Prose]]:
        if has_language(pieces):
            line = first_line + lines.number_at(start) - 1
            yield start, end, Prose(with_fixed_templates(pieces), line)

    for token in (part for each in tokens for part in _in_parts(each, len(pieces))):
        pieces += elements.read(token)
        if token.name in _BLOCKS or token.kind == "unfinished":
            tag = pieces.pop()
            yield from finished()
            # An option's start tag changes with its text.
            pieces, start = ([tag], token.start) if tag.name == "option" else ([], token.end)
        end = token.end
        if _is_time_to_cut(len(pieces), token) and not elements.is_kept:
            yield from finished()
            pieces, start = [], end
    pieces += elements.flush()
    yield from finished()


def _in_parts(token: Token, num_pieces_before: int) -> Iterable[Token]:
    """Returns the token, in parts if it is text in which a long paragraph may have to end."""
    if token.kind != "text" or num_pieces_before + len(token.source) < MAX_ATOMS:
        return [token]
    spans = list(parts(token.source))
    if num_pieces_before >= MAX_ATOMS and (stop := _SENTENCE_END.search(token.source, *spans[0])):
        spans[:1] = (0, stop.end()), (stop.end(), spans[0][1])
    return (
        Token("text", token.start + start, token.start + end, token.source[start:end])
        for start, end in spans
    )


def _is_time_to_cut(num_pieces: int, last: Token) -> bool:
    if num_pieces < MAX_ATOMS:
        return False
    ends = (stop.end() for stop in _SENTENCE_END.finditer(last.source))
    return last.name == "br" or len(last.source) in ends or num_pieces > 1.5 * MAX_ATOMS


def written(prose: Prose, escape_text: Callable[[str], str] = escape) -> str:
    """Returns the translation of prose in HTML."""
    return write(with_option_values(prose.translation(), prose.pieces, escape_text), escape_text)


def _relabelled(tokens: Tokens, task: Task) -> Iterator[Token]:
    """Yields the tokens in the target's language, or marked to be kept if in a third language."""
    root = next((token for token in tokens if token.name == "html"), Token("start", 0, 0))
    sources = list(filter(None, [task.src_lang, declared_language(root.attributes)]))
    elements = OpenElements()
    for token in tokens:
        is_root = token.name in ("html", "body")
        was_kept = elements.is_kept
        language = declared_language(token.attributes)
        is_labelled = language and sources and not is_root
        if is_labelled and all(are_different(language, each) for each in sources):
            token.attributes.setdefault("translate", "no")
            is_text = token.kind == "start" and not was_kept
            if is_text and are_different(language, task.tgt_lang):
                message = f'the text with lang="{language}" was left as it is'
                task.warn(tokens.lines.number_at(token.start), message)
        elements.follow(token)
        if elements.is_kept or token.attributes.get("translate") == "no":
            if is_root and token.kind == "start" and not was_kept:
                message = f"<{token.name}> forbids translation, so its text was left as it is"
                task.warn(tokens.lines.number_at(token.start), message)
        elif task.tgt_lang and (token.attributes or token == root):
            source = sources[0] if sources else None
            token.source = relabelled(
                token.source, token.name, token.attributes, source, task.tgt_lang
            )
        yield token


def _declares_other_charset(token: Token) -> bool:
    return token.kind != "text" and bool(_OTHER_CHARSET.match(token.source))


def translate(text: str, task: Task) -> Iterator[Edit]:
    """Yields the edits that translate an HTML or XHTML page."""
    tokens = Tokens(text)
    declarations = []
    for token in tokens:
        if token.kind == "unfinished":
            line = tokens.lines.number_at(token.start)
            task.warn(line, "a tag, comment or script never ends, so the rest was left as it is")
        if _declares_other_charset(token):
            declarations.append(token.source)
    # ASCII with character references is valid in the declared encoding, so a server may go on
    # sending that one. Any other page must say that it is UTF-8.
    keeps_charset = text.isascii() and not any(map(_WIDE_CHARSET.search, declarations))
    escape_text = _escape_to_ascii if keeps_charset and declarations else escape
    changed_tags: deque[Edit] = deque()

    def new_tokens() -> Iterator[Token]:
        changed_tags.clear()
        for token in _relabelled(tokens, task):
            if not keeps_charset and _declares_other_charset(token):
                token.source = _OTHER_CHARSET.sub(r"\1utf-8", token.source)
            if token.source != text[token.start : token.end]:
                changed_tags.append(Edit(token.start, token.end, token.source))
            yield token

    found = find_prose(new_tokens(), tokens.lines, OpenElements())
    task.ask(passage for _, _, prose in found for passage in prose.passages)
    for start, end, prose in find_prose(new_tokens(), tokens.lines, OpenElements()):
        task.answer(prose.passages)
        if prose.is_changed:
            while changed_tags and changed_tags[0].start < end:
                # A tag within the prose is written with it.
                if (tag := changed_tags.popleft()).start < start:
                    yield tag
            yield Edit(start, end, written(prose, escape_text))
    yield from changed_tags
