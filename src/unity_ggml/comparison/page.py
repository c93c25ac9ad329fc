"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable, Sequence
from html import escape

from unity_ggml.comparison.plot import Point, size_against_error
from unity_ggml.comparison.report import FIGURES, Change, Comparison

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Model comparison</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
section { overflow-x: auto }
svg { max-width: 46rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: left; vertical-align: top }
small, p { color: #595959 }
.figures :is(th, td) { text-align: right; white-space: nowrap }
.figures :is(th, td):first-child { text-align: left }
.figures td, .changes td { border-top: 1px solid #ddd }
.figures small { display: block }
.map :is(th, td) { padding: 0 .6rem; font-size: 13px }
.changes { width: 100%; table-layout: fixed; overflow-wrap: anywhere }
.changes th:last-child { width: 3rem }
del { background: #ffd7d5; text-decoration: none }
ins { background: #ccf2d4; text-decoration: none }
</style>
<h1>Model comparison</h1>
"""


def render(comparison: Comparison) -> str:
    files, labels = comparison.files, _short_names([each.path for each in comparison.files])
    key = "kl" if all("kl" in each.figures for each in files) else "frame_error"
    points = [
        Point(label, each.bytes / 1e6, each.figures[key])
        for label, each in zip(labels, files, strict=True)
    ]
    header, *rows = comparison.table()
    cells = (
        [
            f"<td>{escape(value)}<small>{span}</small></td>"
            for value, span in zip(*pair, strict=True)
        ]
        for pair in zip(rows[::2], rows[1::2], strict=True)
    )
    sections = {
        "Figures": f"<p>The first row is the base. {escape(comparison.caption)}</p>"
        + _table("figures", header, cells),
        "Size against quality": "<p>Lower and further left is better.</p>"
        + size_against_error(points, FIGURES[key][0]),
        "Error by layer": "<p>The median relative error that each block adds, given the base's"
        " input to it.</p>" + _error_map(comparison, labels),
    }
    if key == "kl":
        sections["What changed most"] = "".join(
            f"<h3>{escape(label)}</h3>{_changes(each.changes)}"
            for label, each in zip(labels, files, strict=True)
        )
    body = (f"<h2>{title}</h2>\n<section>{html}</section>\n" for title, html in sections.items())
    return _HEAD + "".join(body)


def _short_names(paths: Sequence[str]) -> list[str]:
    """Without the folders and the model's name that they all start with."""
    starts = [paths[0][: mark.end()] for mark in re.finditer(r"[./\\]", paths[0])][:-1]
    shared = max((s for s in starts if all(p.startswith(s) for p in paths)), key=len, default="")
    return [path.removeprefix(shared) for path in paths]


def _table(name: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[f"<th>{escape(title)}</th>" for title in header], *rows]
    return (
        f'<table class="{name}">'
        + "".join(f"<tr>{''.join(row)}</tr>\n" for row in lines)
        + "</table>"
    )


def _error_map(comparison: Comparison, labels: Sequence[str]) -> str:
    maps = [each.layer_errors for each in comparison.files]
    largest = max((error for errors in maps for error in errors.values()), default=0)

    def cell(error: float) -> str:
        heat = max(0, 1 + math.log10(error / largest) / 2) if error > 0 else 0
        return f'<td style="background: rgb(240 120 40 / {0.8 * heat**2:.2f})">{error:.2g}</td>'

    rows = ([f"<td>{escape(name)}</td>", *(cell(each[name]) for each in maps)] for name in maps[0])
    return _table("map", ["Block", *labels], rows)


def _changes(changes: Sequence[Change]) -> str:
    if not changes:
        return "<p>Every output is the base's.</p>"
    rows = (
        [f'<td dir="auto">{html}</td>' for html in (escape(c.source), *_marked(c), f"{c.chrf:.0f}")]
        for c in changes
    )
    return _table("changes", ["Input", "Base", "This file", "chrF"], rows)


def _marked(change: Change) -> tuple[str, str]:
    """Both outputs, with the words that differ marked."""
    old, new = (re.findall(r"\s*\S+", text) for text in (change.base, change.output))
    left = right = ""
    for action, i, j, k, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        before, after = escape("".join(old[i:j])), escape("".join(new[k:end]))
        left += before if action == "equal" else f"<del>{before}</del>"
        right += after if action == "equal" else f"<ins>{after}</ins>"
    return left, right
