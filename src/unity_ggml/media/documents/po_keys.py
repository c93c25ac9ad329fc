"""The keys that labels underline, as in `&File` for Qt and Windows, and `_File` for GTK."""

from __future__ import annotations

from dataclasses import dataclass, replace

import regex

from unity_ggml.media.documents.pieces import Kind, Piece

_MARKED_WORD = regex.compile(
    r"(?<![\p{L}\p{N}])(?P<before>[\p{L}\p{N}]*+)(?P<mark>[&_])(?P<after>[\p{L}\p{N}]+)"
)
_ENTITY = regex.compile(r"&\w+;")
_ADDRESS = regex.compile(r"://|@|=|\w\.\w|\w/\w|^--")
_ENDS_SENTENCE = regex.compile(r"(?<!\.)[.!?]\s*$|\\n")
_MAX_LABEL_WORDS = 8
_ENDING = regex.compile(r"(?<![\s.…:：])[\s.…:：]*+$")
_LETTER = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]")


@dataclass(frozen=True)
class Key:
    mark: str
    letter: str
    is_certain: bool
    """If not, the mark may be part of a name, as in `Invalid user_name`."""


def find_key(pieces: list[Piece]) -> tuple[list[Piece], Key | None]:
    """Returns a message's key if it has one, and its pieces without the mark of a certain key."""
    texts = {i: piece.text for i, piece in enumerate(pieces) if piece.kind is Kind.TEXT}
    message = "".join(piece.text for piece in pieces)
    is_label = (
        len(texts) <= _MAX_LABEL_WORDS
        and message.lstrip("&_")[:1].isupper()
        and not _ENDS_SENTENCE.search(message)
    )
    found = []
    for index, text in texts.items():
        if text.count("&") + text.count("_") != 1 or _ENTITY.search(text) or _ADDRESS.search(text):
            continue
        if (match := _MARKED_WORD.search(text)) and (key := _key(match, is_label)):
            found.append((index, key))
    if not found:
        return pieces, None
    index, key = found[0]
    if len(found) > 1 or not key.is_certain:
        return pieces, replace(key, is_certain=False)
    plain = Piece(Kind.TEXT, texts[index].replace(key.mark, ""))
    return [*pieces[:index], plain, *pieces[index + 1 :]], key


def _key(match: regex.Match[str], is_label: bool) -> Key | None:
    before, mark, after = match.group("before", "mark", "after")
    word = before + after
    if before and not after.islower():  # As in `R&D`, `LC_ALL` and `Content_Type`.
        is_in_capitals = is_label and mark == "&" and len(word) > 3
        return Key(mark, after[0], is_certain=False) if is_in_capitals else None
    is_certain = mark == "&" or word.istitle() or (is_label and not before)
    return Key(mark, after[0], is_certain) if is_certain or is_label or not before else None


def with_key(pieces: list[Piece], key: Key) -> list[Piece]:
    """Returns a translation with the key marked: the same letter if it has that, or its first."""
    texts = {i: piece.text for i, piece in enumerate(pieces) if piece.kind is Kind.TEXT}
    letter = regex.escape(key.letter)
    for wanted in rf"(?i)\b{letter}", f"(?i){letter}", _LETTER:
        for index, text in texts.items():
            if match := regex.search(wanted, text):
                marked = text[: match.start()] + key.mark + text[match.start() :]
                return [*pieces[:index], Piece(Kind.TEXT, marked), *pieces[index + 1 :]]
    # Scripts such as Han show the key after the words, as in `ファイル(&F)...`.
    index = max((i for i, text in texts.items() if not _ENDING.match(text)), default=max(texts))
    words = _ENDING.sub("", texts[index])
    marked = f"{words}({key.mark}{key.letter.upper()}){texts[index][len(words) :]}"
    return [*pieces[:index], Piece(Kind.TEXT, marked), *pieces[index + 1 :]]
