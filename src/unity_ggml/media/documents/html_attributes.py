"""The attributes that must change with a page's text, so that the page still means the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby

from unity_ggml.media.documents.languages import are_different, direction, language_tag
from unity_ggml.media.documents.pieces import Kind, Piece, write

Attributes = Mapping[str, str | None]
LANGUAGE_ATTRIBUTES = {"lang", "xml:lang", "dir", "http-equiv", "content"}

_TAG_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
# Templates set it in ways of their own, as in `:value`, `th:value` and `[ngValue]`.
_VALUE = re.compile(r"(?:.*:|\[|\[?ng-?)?value\]?", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\n\f]+")


def _attributes(tag: str) -> list[re.Match[str]]:
    name = _TAG_NAME.match(tag)
    return list(_ATTRIBUTE.finditer(tag, name.end() if name else 0))


def _with_attribute(tag: str, name: str, value: str) -> str:
    """Returns a start tag with this attribute, whose value must be escaped already."""
    found = _attributes(tag)
    for match in found:
        if match[1].lower() == name:
            if match.lastindex is None or match.lastindex == 1:
                return f'{tag[: match.end()]}="{value}"{tag[match.end() :]}'
            start, end = match.span(match.lastindex)
            return tag[:start] + value + tag[end:]
    end = found[-1].end() if found else len(tag.rstrip("/> \t\n"))
    return f'{tag[:end]} {name}="{value}"{tag[end:]}'


def declared_language(attributes: Attributes) -> str | None:
    """Returns the language that an element says it is in, if that is a language's code."""
    language = attributes.get("lang") or attributes.get("xml:lang")
    return language if language_tag(language) else None


def relabelled(tag: str, name: str, attributes: Attributes, source: str | None, target: str) -> str:
    """Returns the start tag of a translated element, with the target's language and direction."""
    code, new_direction = language_tag(target), direction(target)
    if not code or not new_direction:
        return tag
    labels = ["lang", "xml:lang"]
    if name == "meta" and (attributes.get("http-equiv") or "").lower() == "content-language":
        labels.append("content")
    for label in labels:
        if are_different(attributes.get(label), target):
            tag = _with_attribute(tag, label, code)
    old_direction = (attributes.get("dir") or "").lower()
    if name == "html":
        is_wrong = (old_direction or "ltr") not in (new_direction, "auto")
    else:
        # An element that runs against its page does so for a reason of its own.
        is_wrong = name != "bdo" and old_direction == (direction(source) or "ltr") != new_direction
    return _with_attribute(tag, "dir", new_direction) if is_wrong else tag


def with_option_values(
    translation: list[Piece], source: list[Piece], escape: Callable[[str], str]
) -> list[Piece]:
    """Returns `translation` with each changed option's source text as its value.

    A form submits the text of an option that has no value.
    """
    if not any(piece.name == "option" for piece in source):
        return translation
    pieces = list(translation)
    options = zip(_options(source, escape), _options(translation, escape), strict=True)
    for (_, old_text), (index, new_text) in options:
        tag = pieces[index].text
        if old_text != new_text and not any(_VALUE.fullmatch(m[1]) for m in _attributes(tag)):
            value = old_text.replace('"', "&quot;")
            pieces[index] = replace(pieces[index], text=_with_attribute(tag, "value", value))
    return pieces


def _options(pieces: list[Piece], escape: Callable[[str], str]) -> list[tuple[int, str]]:
    """Returns the index of each option's start tag, and the text that a form would submit."""
    options, index = [], 0
    start: int | None = None
    # The end tag may be missing, and an empty STOP only parts two passages.
    for is_tag, run in groupby(pieces, lambda piece: piece.kind is Kind.STOP and bool(piece.text)):
        content = list(run)
        index += len(content)
        if is_tag:
            start = index - 1 if content[-1].name == "option" else None
        elif start is not None:
            text = _TAG.sub("", write((p for p in content if p.is_spoken or p.is_blank), escape))
            options.append((start, _SPACES.sub(" ", text).strip(" ")))
    return options
