"""Rolling captions, where a cue shows again the last lines of the cue before it, or more of one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from unity_ggml.media.documents.pieces import Kind, Piece, balanced, lines_of, peel, plain_text
from unity_ggml.media.documents.sharing import length, restore_marks, share

# Broadcasts roll up to four lines.
_MAX_ROLLED_LINES = 8


@dataclass(eq=False)
class Part:
    """One line of a rolling cue, or the whole of any other cue."""

    line_break: list[Piece]
    """The break before it, unless it is the cue's first."""
    pieces: list[Piece]
    showings: list[Part] = field(default_factory=list)
    """Every cue's part for this line, in order. They share the list."""

    def __post_init__(self) -> None:
        self.text = " ".join(plain_text(self.pieces).split())
        self.showings.append(self)
        self.original = self
        """The showing that is translated: the first that has all of the line's words."""

    def translated_like(self, translation: list[Piece]) -> list[Piece]:
        """Returns this showing's pieces, with words from the translation of the original."""
        if self.pieces == self.original.pieces:
            return translation
        head, words, tail = peel(balanced(self.pieces))
        _, original_words, _ = peel(balanced(self.original.pieces))
        _, new_words, _ = peel(balanced(translation))
        if words == original_words:
            return head + new_words + tail
        new_words = [piece for piece in new_words if piece.is_spoken or piece.is_blank]
        if self.text != self.original.text:
            weights = [length(words), max(length(original_words) - length(words), 1)]
            new_words = (share(new_words, weights) or [new_words])[0]
        # Its own tags, such as a highlight that moves along the line, stay about where they were.
        marked = [p if p.is_spoken or p.is_blank else replace(p, kind=Kind.MARK) for p in words]
        return head + restore_marks(new_words, marked) + tail


def parts_of(cues: list[list[Piece]], follows: list[bool]) -> list[list[Part]]:
    """Returns each cue's parts. `follows` tells which cues come soon after the one before them."""
    lines = [_lines(pieces) for pieces in cues]
    repeats: dict[int, list[tuple[Part, Part]]] = {}
    for index in range(1, len(cues)):
        # Captions that are rolling go on doing so after a pause.
        may_repeat = follows[index] or index - 1 in repeats
        if may_repeat and (pairs := _repeats(lines[index - 1], lines[index])):
            repeats[index] = pairs
    is_rolling = [False] * len(cues)
    # One word over and over is someone's cry or stammer, unless other lines roll too.
    if any(len(set(plain_text(cues[index]).split())) > 1 for index in repeats):
        for index, pairs in repeats.items():
            is_rolling[index - 1] = is_rolling[index] = True
            for earlier, later in pairs:
                later.showings = earlier.showings
                later.showings.append(later)
    for parts in lines:
        for part in parts:
            if part is part.showings[0]:
                original = max(part.showings, key=lambda showing: len(showing.text))
                for showing in part.showings:
                    showing.original = original
    return [
        parts if rolls else [Part([], pieces)]
        for pieces, parts, rolls in zip(cues, lines, is_rolling, strict=True)
    ]


def _lines(pieces: list[Piece]) -> list[Part]:
    first, *others = lines_of(pieces)
    return [Part([], first), *(Part(line[:1], line[1:]) for line in others)]


def _repeats(before: list[Part], after: list[Part]) -> list[tuple[Part, Part]]:
    """Returns the last lines of one cue, each with its repetition at the start of the next."""
    before, after = [p for p in before if p.text], [p for p in after if p.text]
    for count in range(min(len(before), len(after), _MAX_ROLLED_LINES), 0, -1):
        *pairs, (last, again) = zip(before[-count:], after[:count], strict=True)
        if all(a.text == b.text for a, b in pairs) and f"{again.text} ".startswith(f"{last.text} "):
            return [*pairs, (last, again)]
    return []
