"""A plot of size against error, as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from unity_ggml.toolkit.comparison.results import Estimate

_WIDTH, _HEIGHT = 720, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 590, 16, 350
_CHARACTER_WIDTH, _LINE_HEIGHT, _GAP = 7, 12, 8
# A logarithmic axis has no zero, so errors below this get a line of their own at the bottom.
NEGLIGIBLE = 1e-9


class Point(NamedTuple):
    label: str
    megabytes: float
    error: Estimate
    colour: str = "#2563eb"


def size_against_error(points: Sequence[Point], title: str) -> str:
    """Returns the plot. The error's axis is logarithmic, and a bar shows each point's interval."""
    axes = _Axes(points)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
        f' aria-label="{escape(title)} against size" font-family="sans-serif" font-size="12">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        *axes.grid(),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "middle", "Size (MB)"),
        _text(-(_TOP + _BOTTOM) / 2, 16, "middle", title, ' transform="rotate(-90)"'),
        *_dots(points, axes),
        *_labels(points, axes),
        "</svg>\n",
    ]
    return "\n".join(lines)


class _Axes:
    """Ranges that hold all the points, and end on round numbers."""

    def __init__(self, points: Sequence[Point]) -> None:
        errors = [number for point in points for number in point.error]
        powers = [math.floor(math.log10(each)) for each in errors if each >= NEGLIGIBLE] or [-9]
        self._has_zero_line = min(errors) < NEGLIGIBLE
        self._top_power = max(powers) + 1
        self._bottom_power = min(powers) - 1 if self._has_zero_line else min(powers)

        sizes = [point.megabytes for point in points]
        span = max(max(sizes) - min(sizes), 0.1 * max(sizes))
        self._step = _round_up(span / 6)
        self._first_tick = math.ceil(min(sizes) / self._step) - 1
        self._last_tick = math.floor(max(sizes) / self._step) + 1

    def x(self, megabytes: float) -> float:
        share = (megabytes / self._step - self._first_tick) / (self._last_tick - self._first_tick)
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(self, error: float) -> float:
        return self._y_of_power(math.log10(error) if error >= NEGLIGIBLE else self._bottom_power)

    def _y_of_power(self, power: float) -> float:
        share = (power - self._bottom_power) / (self._top_power - self._bottom_power)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    def grid(self) -> Iterator[str]:
        for power in range(self._bottom_power, self._top_power + 1):
            y = self._y_of_power(power)
            is_zero_line = self._has_zero_line and power == self._bottom_power
            yield f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>'
            yield _text(_LEFT - _GAP, y + 4, "end", "≈ 0" if is_zero_line else f"{10.0**power:g}")
        for tick in range(self._first_tick, self._last_tick + 1):
            size = tick * self._step
            yield f'<path d="M{self.x(size)} {_TOP}V{_BOTTOM}" stroke="#eee"/>'
            yield _text(self.x(size), _BOTTOM + 20, "middle", f"{size:g}")


def _round_up(value: float) -> float:
    """Returns the first of 1, 2, 5, 10, 20 and so on, or of their tenths, that reaches `value`."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= value)


def _text(x: float, y: float, anchor: str, words: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}"{attributes}>{escape(words)}</text>'


def _dots(points: Sequence[Point], axes: _Axes) -> Iterator[str]:
    for _, size, error, colour in points:
        x = axes.x(size)
        bar = f"M{x} {axes.y(error.low)}V{axes.y(error.high)}"
        yield f'<path d="{bar}" stroke="{colour}" stroke-width="2" opacity=".5"/>'
        yield f'<circle cx="{x}" cy="{axes.y(error.value)}" r="4" fill="{colour}"/>'


class _Place(NamedTuple):
    left: float
    right: float
    baseline: float

    def overlaps(self, other: _Place) -> bool:
        is_level = abs(self.baseline - other.baseline) < _LINE_HEIGHT
        return is_level and self.left < other.right and other.left < self.right


def _labels(points: Sequence[Point], axes: _Axes) -> Iterator[str]:
    """Yields each point's label: on its right if there is room, and moved clear of the others."""
    centres = [(axes.x(point.megabytes), axes.y(point.error.value)) for point in points]
    taken: list[_Place] = []
    for point in sorted(points, key=lambda point: -point.error.value):
        x, y = axes.x(point.megabytes), axes.y(point.error.value)
        reach = _GAP + _CHARACTER_WIDTH * len(point.label)
        covers_a_dot = any(x < at_x < x + reach and abs(at_y - y) < 10 for at_x, at_y in centres)
        goes_left = (covers_a_dot or x + reach > _WIDTH) and x - reach > 0
        left, right = (x - reach, x - _GAP) if goes_left else (x + _GAP, x + reach)

        place = _Place(left, right, min(y + 4, _BOTTOM - 4))
        step = -3 if y > (_TOP + _BOTTOM) / 2 else 3  # Towards the middle, to stay on the plot.
        while any(place.overlaps(other) for other in taken):
            place = place._replace(baseline=place.baseline + step)
        taken.append(place)
        edge, anchor = (right, "end") if goes_left else (left, "start")
        yield _text(edge, place.baseline, anchor, point.label, f' fill="{point.colour}"')
