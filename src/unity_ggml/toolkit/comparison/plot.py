"""Plots of size against error, as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from unity_ggml.toolkit.comparison.results import Estimate

_WIDTH, _HEIGHT = 720, 400
_PANEL_WIDTH, _LEGEND_HEIGHT = 480, 28
_LEFT, _TOP, _BOTTOM = 84, 16, 350
_CHARACTER_WIDTH, _LINE_HEIGHT, _GAP = 7, 12, 8
# A logarithmic axis has no zero, so errors below this get a line of their own at the bottom.
NEGLIGIBLE = 1e-9


class Point(NamedTuple):
    label: str
    megabytes: float
    error: Estimate
    colour: str = "#2563eb"


class Panel(NamedTuple):
    points: Sequence[Point]
    title: str
    """Of the error's axis."""
    is_logarithmic: bool = True


def size_against_error(points: Sequence[Point], title: str) -> str:
    """Returns the plot. The error's axis is logarithmic, and a bar shows each point's interval."""
    return _svg(_WIDTH, _HEIGHT, title, _panel(Panel(points, title), _WIDTH, margin=130))


def side_by_side(panels: Sequence[Panel], legend: Mapping[str, str]) -> str:
    """Returns small plots in a row. `legend` gives the colour that each name stands for."""
    lines, x = [], _LEFT
    for name, colour in legend.items():
        lines.append(f'<circle cx="{x}" cy="16" r="4" fill="{colour}"/>')
        lines.append(_text(x + _GAP, 20, "start", name))
        x += _CHARACTER_WIDTH * len(name) + 4 * _GAP
    for index, panel in enumerate(panels):
        start = f'<g transform="translate({index * _PANEL_WIDTH} {_LEGEND_HEIGHT})">'
        lines += [start, *_panel(panel, _PANEL_WIDTH, margin=20), "</g>"]
    title = " and ".join(panel.title for panel in panels)
    return _svg(len(panels) * _PANEL_WIDTH, _HEIGHT + _LEGEND_HEIGHT, title, lines)


def _svg(width: int, height: int, title: str, lines: Sequence[str]) -> str:
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img"'
        f' aria-label="{escape(title)} against size" font-family="sans-serif" font-size="12">'
    )
    background = f'<rect width="{width}" height="{height}" fill="#fff"/>'
    return "\n".join([start, background, *lines, "</svg>\n"])


def _panel(panel: Panel, width: int, margin: int) -> list[str]:
    """`margin` is the room for labels on the right of the grid."""
    errors = [number for point in panel.points for number in point.error]
    sizes = [point.megabytes for point in panel.points]
    scale = _Logarithmic(errors) if panel.is_logarithmic else _Linear(errors)
    axes = _Axes(_Linear(sizes), scale, width - margin)
    return [
        *axes.grid(),
        _text((_LEFT + axes.right) / 2, _HEIGHT - 8, "middle", "Size (MB)"),
        _text(-(_TOP + _BOTTOM) / 2, 24, "middle", panel.title, ' transform="rotate(-90)"'),
        *_dots(panel.points, axes),
        *_labels(panel.points, axes, width),
    ]


class _Linear:
    """A range that holds all the values, and ends on round numbers."""

    def __init__(self, values: Sequence[float]) -> None:
        step = _round_up((max(max(values) - min(values), 0.1 * max(values)) or 1) / 6)
        first, last = math.ceil(min(values) / step) - 1, math.floor(max(values) / step) + 1
        self._low, self._high = first * step, last * step
        self.ticks = {tick * step: f"{tick * step:g}" for tick in range(first, last + 1)}

    def share(self, value: float) -> float:
        return (value - self._low) / (self._high - self._low)


class _Logarithmic:
    """A range that holds all the values, and ends on powers of ten."""

    def __init__(self, values: Sequence[float]) -> None:
        powers = [math.floor(math.log10(each)) for each in values if each >= NEGLIGIBLE] or [-9]
        self._low, self._high = min(powers), max(powers) + 1
        self.ticks = {10.0**power: f"{10.0**power:g}" for power in range(self._low, self._high + 1)}
        if min(values) < NEGLIGIBLE:
            self._low -= 1
            self.ticks[0] = "≈ 0"

    def share(self, value: float) -> float:
        power = math.log10(value) if value >= NEGLIGIBLE else self._low
        return (power - self._low) / (self._high - self._low)


class _Axes(NamedTuple):
    sizes: _Linear
    errors: _Linear | _Logarithmic
    right: int

    def x(self, megabytes: float) -> float:
        return round(_LEFT + self.sizes.share(megabytes) * (self.right - _LEFT), 1)

    def y(self, error: float) -> float:
        return round(_BOTTOM - self.errors.share(error) * (_BOTTOM - _TOP), 1)

    def grid(self) -> Iterator[str]:
        for error, label in self.errors.ticks.items():
            yield f'<path d="M{_LEFT} {self.y(error)}H{self.right}" stroke="#ddd"/>'
            yield _text(_LEFT - _GAP, self.y(error) + 4, "end", label)
        for size, label in self.sizes.ticks.items():
            yield f'<path d="M{self.x(size)} {_TOP}V{_BOTTOM}" stroke="#eee"/>'
            yield _text(self.x(size), _BOTTOM + 20, "middle", label)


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


def _labels(points: Sequence[Point], axes: _Axes, width: int) -> Iterator[str]:
    """Yields each point's label: on its right if there is room, and moved clear of the others."""
    centres = [(axes.x(point.megabytes), axes.y(point.error.value)) for point in points]
    taken: list[_Place] = []
    for point in sorted(points, key=lambda point: -point.error.value):
        x, y = axes.x(point.megabytes), axes.y(point.error.value)
        reach = _GAP + _CHARACTER_WIDTH * len(point.label)
        covers_a_dot = any(x < at_x < x + reach and abs(at_y - y) < 10 for at_x, at_y in centres)
        goes_left = (covers_a_dot or x + reach > width) and x - reach > 0
        left, right = (x - reach, x - _GAP) if goes_left else (x + _GAP, x + reach)

        place = _Place(left, right, min(y + 4, _BOTTOM - 4))
        # Moving down keeps the labels in the order of their points, but near the axis is no room.
        step = -3 if y > _BOTTOM - 3 * _LINE_HEIGHT else 3
        while any(place.overlaps(other) for other in taken):
            place = place._replace(baseline=place.baseline + step)
        taken.append(place)
        edge, anchor = (right, "end") if goes_left else (left, "start")
        yield _text(edge, place.baseline, anchor, point.label, f' fill="{point.colour}"')
