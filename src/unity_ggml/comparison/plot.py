"""A plot of size against error, as SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from unity_ggml.comparison.report import Estimate

_WIDTH, _HEIGHT = 720, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 590, 16, 350
_FLOOR = 1e-9  # A logarithmic axis has no zero.


class Point(NamedTuple):
    label: str
    megabytes: float
    error: Estimate
    colour: str = "#2563eb"


def size_against_error(points: Sequence[Point], title: str) -> str:
    """The error's axis is logarithmic, and a bar shows each point's interval."""
    errors = [math.log10(max(_FLOOR, number)) for point in points for number in point.error]
    bottom, top = math.floor(min(errors)), math.floor(max(errors)) + 1
    sizes = [point.megabytes for point in points]
    span = max(max(sizes) - min(sizes), 0.1 * max(sizes))
    step = next(
        s for n in (1, 2, 5, 10) if (s := n * 10 ** math.floor(math.log10(span / 6))) >= span / 6
    )
    first, last = math.ceil(min(sizes) / step) - 1, math.floor(max(sizes) / step) + 1

    def x(megabytes: float) -> float:
        share: float = (megabytes / step - first) / (last - first)
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(error: float) -> float:
        share = (math.log10(max(_FLOOR, error)) - bottom) / (top - bottom)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    def text(at_x: float, at_y: float, anchor: str, words: str, more: str = "") -> str:
        return (
            f'<text x="{at_x:g}" y="{at_y:g}" text-anchor="{anchor}"{more}>{escape(words)}</text>'
        )

    marks = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>']
    for error in (10.0**power for power in range(bottom, top + 1)):
        marks.append(f'<path d="M{_LEFT} {y(error)}H{_RIGHT}" stroke="#ddd"/>')
        marks.append(text(_LEFT - 8, y(error) + 4, "end", f"{error:g}"))
    for size in (n * step for n in range(first, last + 1)):
        marks.append(f'<path d="M{x(size)} {_TOP}V{_BOTTOM}" stroke="#eee"/>')
        marks.append(text(x(size), _BOTTOM + 18, "middle", f"{size:g}"))
    marks.append(text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "middle", "Size (MB)"))
    marks.append(text(-(_TOP + _BOTTOM) / 2, 16, "middle", title, ' transform="rotate(-90)"'))

    taken: list[tuple[float, float, float]] = []
    for label, size, (value, low, high), colour in sorted(points, key=lambda p: -p.error.value):
        left, line = x(size) + 8, y(value) + 4
        right = left + 7 * len(label)
        dots = ((x(other.megabytes), y(other.error.value)) for other in points)
        is_blocked = any(x(size) < a < right and abs(b - y(value)) < 10 for a, b in dots)
        if is_flipped := is_blocked and x(size) - 7 * len(label) > 0:
            left, right = x(size) - 8 - 7 * len(label), x(size) - 8
        while any(left < b and a < right and abs(line - at) < 12 for a, b, at in taken):
            line += 3
        taken.append((left, right, line))
        marks.append(f'<path d="M{x(size)} {y(low)}V{y(high)}" stroke="{colour}" opacity=".5"/>')
        marks.append(f'<circle cx="{x(size)}" cy="{y(value)}" r="4" fill="{colour}"/>')
        edge, anchor = (right, "end") if is_flipped else (left, "start")
        marks.append(text(edge, line, anchor, label, f' fill="{colour}"'))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
        f' aria-label="{escape(title)} against size" font-family="sans-serif" font-size="12">',
        *marks,
        "</svg>\n",
    ])  # fmt: skip
