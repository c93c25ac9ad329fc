"""Shares a translation out over the lines or cues that its source had."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate

import regex

from unity_ggml.media.documents.pieces import UNSPACED, Kind, Piece, is_unspaced, partners

# One character of an unspaced script, or a run of others. Thai and Lao write some vowels first.
_SMALLEST_TEXT = regex.compile(rf"[\u0e40-\u0e44\u0ec0-\u0ec4]?(?=[{UNSPACED}])\X|[^{UNSPACED}]+")
_ENDS_CLAUSE = regex.compile(r"[\p{Terminal_Punctuation}…—][\p{Pe}\p{Pf}\"']*$")
_CANNOT_START_LINE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}\p{Lm}»…\u0e30\u0e32\u0e33]+")
_CANNOT_END_LINE = regex.compile(r"[\p{Ps}«\u17d2\u1039]$")
# How far a cut moves to reach a better place, as a fraction of the shorter part beside it.
_CLAUSE_REACH, _SPACE_REACH = 0.35, 0.15
_PLACES_CONSIDERED = 16


def length(pieces: Sequence[Piece]) -> int:
    """Returns roughly how many characters a reader sees."""
    return sum(map(_width, pieces))


def smallest_pieces(text: str) -> list[Piece]:
    """Returns a word as one piece or, in an unspaced script, a piece for each character."""
    return [Piece(Kind.TEXT, each) for each in _SMALLEST_TEXT.findall(text)]


def share(pieces: list[Piece], weights: list[int]) -> list[list[Piece]] | None:
    """Returns a balanced part for each weight, or None if there are too few words for that."""
    cuts = _choose(pieces, _gaps(pieces), weights)
    if len(cuts) < len(weights) - 1:
        return None
    closings = partners(pieces)
    parts = []
    unclosed: list[int] = []
    for start, end in zip([0, *cuts], [*cuts, len(pieces)], strict=True):
        part = [pieces[index] for index in unclosed]
        for index in range(start, end):
            if pieces[index].kind is Kind.OPEN:
                unclosed.append(index)
            elif pieces[index].kind is Kind.CLOSE:
                unclosed.pop()
            if index > start or not pieces[index].is_blank:
                part.append(pieces[index])
        parts.append(part + [pieces[closings[index]] for index in reversed(unclosed)])
    return parts


def rewrap(
    pieces: list[Piece], source: list[Piece], can_start_line: Callable[[Piece], bool] | None = None
) -> list[Piece]:
    """Returns `pieces` with the line breaks of `source`, or as many as there is room for.

    With `can_start_line`, lines break only at a space before a piece that it accepts.
    """
    wraps, weights = [], [0]
    for piece in source:
        if piece.kind is Kind.WRAP:
            wraps.append(piece)
            weights.append(0)
        else:
            weights[-1] += _width(piece)
    if not wraps:
        return pieces
    gaps = _gaps(pieces)
    if can_start_line:
        gaps = [gap for gap in gaps if pieces[gap].is_blank and can_start_line(pieces[gap + 1])]
    wrap_at = dict(zip(_choose(pieces, gaps, weights), wraps, strict=False))
    result = []
    for index, piece in enumerate(pieces):
        if index in wrap_at:
            result.append(wrap_at[index])
        if index not in wrap_at or not piece.is_blank:
            result.append(piece)
    return result


def restore_marks(pieces: list[Piece], source: list[Piece]) -> list[Piece]:
    """Returns `pieces` with the marks of `source`, each about as far along as it was."""
    if not any(piece.kind is Kind.MARK for piece in source):
        return pieces
    starts = [0]  # The index at which each word starts, and then the end.
    for gap in _gaps(pieces):
        starts.append(gap + 1 if pieces[gap].is_blank else gap)
    starts.append(len(pieces))
    offsets = _offsets(pieces)
    positions = [offsets[start] for start in starts]
    scale = offsets[-1] / max(length(source), 1)
    marks_at: dict[int, list[Piece]] = {}
    for piece, offset in zip(source, _offsets(source), strict=False):
        if piece.kind is Kind.MARK:
            ideal = offset * scale
            nearest = min(bisect_left(positions, ideal), len(starts) - 1)
            if nearest and ideal - positions[nearest - 1] < positions[nearest] - ideal:
                nearest -= 1
            marks_at.setdefault(starts[nearest], []).append(piece)
    result = []
    for index, piece in enumerate(pieces):
        result += [*marks_at.get(index, []), piece]
    return result + marks_at.get(len(pieces), [])


def _width(piece: Piece) -> int:
    return len(piece.text) if piece.is_spoken else int(piece.is_blank)


def _offsets(pieces: list[Piece]) -> list[int]:
    return [0, *accumulate(map(_width, pieces))]


def _gaps(pieces: list[Piece]) -> list[int]:
    """Returns the indices before which a line may end: at most one between any two words."""
    gaps = []
    previous: int | None = None
    for index, piece in enumerate(pieces):
        if not piece.is_spoken:
            continue
        if previous is not None:
            before, between = pieces[previous].text, range(previous + 1, index)
            can_start_line = not _CANNOT_START_LINE.fullmatch(piece.text)
            if can_start_line and not _CANNOT_END_LINE.match(before[-1:]):
                blanks = [each for each in between if pieces[each].is_blank]
                openings = [each for each in between if pieces[each].kind is Kind.OPEN]
                if blanks:
                    gaps.append(blanks[0])
                elif is_unspaced(before[-1:]) or is_unspaced(piece.text[:1]):
                    gaps.append(openings[0] if openings else index)
        previous = index
    return gaps


def _choose(pieces: list[Piece], gaps: list[int], weights: list[int]) -> list[int]:
    """Returns the gaps that divide the pieces most nearly as the weights do."""
    if len(gaps) < len(weights):
        return gaps
    offsets = _offsets(pieces)
    positions = [offsets[gap] for gap in gaps]
    scale = offsets[-1] / max(sum(weights), 1)

    def cost(gap: int, ideal: float, shorter_part: float) -> float:
        before = "".join(piece.text for piece in pieces[max(gap - 3, 0) : gap] if piece.is_spoken)
        reach = _SPACE_REACH if pieces[gap].is_blank else 0.0
        if _ENDS_CLAUSE.search(before[-4:]):
            reach += _CLAUSE_REACH
        return abs(offsets[gap] - ideal) - reach * shorter_part

    cuts, lowest = [], 0
    for number, weight_so_far in enumerate(accumulate(weights[:-1]), 1):
        ideal = weight_so_far * scale
        highest = len(gaps) - (len(weights) - number)  # Leaves a gap for each later cut.
        nearest = min(max(bisect_left(positions, ideal), lowest), highest)
        first = max(nearest - _PLACES_CONSIDERED, lowest)
        last = min(nearest + _PLACES_CONSIDERED, highest)
        shorter_part = min(weights[number - 1], weights[number]) * scale
        _, best = min(
            (cost(gaps[each], ideal, shorter_part), each) for each in range(first, last + 1)
        )
        cuts.append(gaps[best])
        lowest = best + 1
    return cuts
