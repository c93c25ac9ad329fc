"""Finds where neighbouring elements hold texts of their own, and not one sentence.

A page's style sheet may show any element apart, so a row of prices or a menu can look like running
text. Translated as a sentence, its words would move from one element to another.
"""

from __future__ import annotations

from itertools import pairwise

import regex

from unity_ggml.media.documents.pieces import Kind, Piece, has_language, partners, peel

_LINKS = {"a", ".a", "label"}
# These change the look of words within a sentence. A dot starts the names of Markdown's own.
_LOOKS = {"b", "i", "u", "s", "em", "strong", "mark", "font", "del", "ins", "q", "cite", "abbr"}
_LOOKS |= {".em", ".strong", ".s"}
_PARTS_OF_WORDS = {"sub", "sup", "ruby", "rb", "wbr"}
_STARTS_ANEW = regex.compile(r"[\p{Lu}\p{Nd}\p{Sc}]")
_STARTS_WORD = regex.compile(r"[\p{L}\p{Nd}\p{Sc}]")
_LEADS_ON = regex.compile(r"[\p{Ps}\p{Pi}\p{Sc}'’/-]$")
_GOES_ON = regex.compile(r"\W*\p{Ll}")
_ENDS_SENTENCE = regex.compile(r"\p{Sentence_Terminal}\W{0,3}$")
_MAX_DEPTH = 4

SEAM = Piece(Kind.STOP, "")


def with_seams(pieces: list[Piece]) -> list[Piece]:
    """Returns balanced pieces with a SEAM between any two texts that are no part of each other."""
    if not any(piece.kind is Kind.OPEN for piece in pieces):
        return pieces
    spoken = [index for index, piece in enumerate(pieces) if piece.is_spoken]
    is_sentence = bool(spoken and _ENDS_SENTENCE.search(pieces[spoken[-1]].text))
    seams = set(_between_items(pieces, is_sentence, _MAX_DEPTH))
    for before, after in pairwise(spoken):
        between = pieces[before + 1 : after]
        if _is_seam(pieces[before].text, between, pieces[after].text, is_sentence):
            openings = (i for i in range(before + 1, after) if pieces[i].kind is Kind.OPEN)
            seams.add(next(openings, after))
    result = []
    for index, piece in enumerate(pieces):
        result += [SEAM, piece] if index in seams else [piece]
    return result


def _is_seam(before: str, between: list[Piece], after: str, is_sentence: bool) -> bool:
    """Returns whether two words belong to different texts, judging by what is between them."""
    tags = [piece for piece in between if piece.kind in (Kind.OPEN, Kind.CLOSE)]
    names = {piece.name for piece in tags}
    if not tags or any(piece.name in _PARTS_OF_WORDS for piece in between):
        return False
    are_neighbours = tags[0].kind is Kind.CLOSE and tags[-1].kind is Kind.OPEN
    has_box = bool(names - _LOOKS - _LINKS)
    starts_anew = bool(_STARTS_ANEW.match(after))
    if any(piece.is_blank or piece.kind is Kind.BREAK for piece in between):
        return are_neighbours and has_box and starts_anew and not is_sentence
    if not _STARTS_WORD.match(after) or _LEADS_ON.search(before) or _is_initial(before, after):
        return False
    if are_neighbours:
        # Editors cut words into runs of one look, but seldom change the look within a word.
        return starts_anew or not names <= _LOOKS or (len(names) > 1 and not is_sentence)
    # As in `Inbox<span>4</span>`. In a sentence, a number there is the mark of a note.
    return has_box and starts_anew and (after[0].isupper() or not is_sentence)


def _is_initial(before: str, after: str) -> bool:
    """Returns whether a word's first letter was set apart from the rest of it."""
    return len(before) == 1 and before.isalpha() and after[:1].islower()


def _between_items(pieces: list[Piece], is_sentence: bool, depth: int) -> list[int]:
    """Returns the indices around each element, if no words stand outside the elements."""
    head, words, _ = peel(pieces)
    closings = partners(words)
    items, index = [], 0
    while index < len(words):
        if index in closings:
            items.append((index, closings[index] + 1))
            index = closings[index] + 1
        elif has_language([words[index]]):
            return []
        else:
            index += 1
    names = {words[start].name for start, _ in items}
    if not names <= _LINKS:
        # Editors that export pages cut a sentence into spans wherever its look changes.
        texts = ["".join(p.text for p in words[start:end] if p.is_spoken) for start, end in items]
        goes_on = is_sentence and any(_GOES_ON.match(text) for text in texts[1:])
        has_initial = any(map(_is_initial, texts, texts[1:]))
        if names & _PARTS_OF_WORDS or goes_on or has_initial or (len(items) < 2 and is_sentence):
            return []
        is_row = len(items) > 1 and not is_sentence and all(map(_STARTS_ANEW.match, texts[1:]))
        if names <= _LOOKS | _LINKS and not is_row:
            return []
    seams = []
    for start, end in items:
        inner = _between_items(words[start + 1 : end - 1], is_sentence, depth - 1) if depth else []
        seams += [start, *(start + 1 + index for index in inner), end]
    return [len(head) + index for index in seams]
