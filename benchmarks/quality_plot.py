"""Draws `docs/quantization.svg` from the tables of `docs/quantization.md`. It measures nothing.

A row belongs to another maker if its type starts as in "llama.cpp's q4_0", and so does a column
such as "KL, whisper.cpp's". A type or a column that says "tuned" has a colour of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from unity_ggml.toolkit.comparison.plot import Panel, Point, side_by_side
from unity_ggml.toolkit.comparison.results import Estimate

PAGE = Path(__file__).parents[1] / "docs" / "quantization.md"
PLOT = PAGE.with_suffix(".svg")
OURS, TUNED = "unity-ggml", "unity-ggml, tuned"
COLOURS = {
    OURS: "#0072b2",
    TUNED: "#00865f",
    "llama.cpp": "#d55e00",
    "whisper.cpp": "#b5508a",
    "CTranslate2": "#595959",
}


def table_under(heading: str, page: str) -> list[dict[str, str]]:
    """Returns the rows of the first table after a heading, each by the columns' titles."""
    table = re.search(rf"^#+ {re.escape(heading)}\n(?:.*\n)*?((?:\|.*\n)+)", page, re.MULTILINE)
    if not table:
        raise SystemExit(f"{PAGE} has no table under the heading {heading!r}")
    titles, _, *rows = (
        [cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table[1].splitlines()
    )
    return [dict(zip(titles, row, strict=True)) for row in rows]


def point(row: dict[str, str], column: str, error: float) -> Point:
    words = f"{row['Type']} {column}"
    ours = TUNED if "tuned" in words else OURS
    maker = next((name for name in COLOURS if f"{name}'s" in words), ours)
    label = re.sub(r", (calibrated and )?tuned.*", "", row["Type"].removeprefix(f"{maker}'s "))
    label = label.replace(", calibrated", "*")
    return Point(label, float(row["MB"]), Estimate(error, error, error), COLOURS[maker])


def translation_points(page: str) -> Iterator[Point]:
    base, *rows = table_under("Translations", page)
    for row in rows:
        yield point(row, "chrF", float(base["chrF"]) - float(row["chrF"]))


def whisper_points(page: str) -> Iterator[Point]:
    for row in table_under("Whisper in whisper.cpp", page):
        for column, cell in row.items():
            if column.startswith("KL") and cell:
                yield point(row, column, float(cell))


def draw(page: str) -> str:
    panels = [
        Panel([*translation_points(page)], "t5-small: chrF lost (* calibrated)", False),
        Panel([*whisper_points(page)], "whisper-base: mean KL (ours all calibrated)"),
    ]
    used = {each.colour for panel in panels for each in panel.points}
    return side_by_side(panels, {name: each for name, each in COLOURS.items() if each in used})


if __name__ == "__main__":
    PLOT.write_text(draw(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
