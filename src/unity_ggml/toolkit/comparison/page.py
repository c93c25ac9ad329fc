"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable, Sequence
from html import escape

from unity_ggml.toolkit.comparison.plot import NEGLIGIBLE, Point, size_against_error
from unity_ggml.toolkit.comparison.report import Comparison
from unity_ggml.toolkit.comparison.results import FIGURES, Change, Estimate, FileResult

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
small, p { color: #595959; font-weight: normal }
h2 { margin: 2rem 0 0 }
.figures :is(th, td) { text-align: right; white-space: nowrap }
.figures :is(th, td):first-child { text-align: left; white-space: normal; min-width: 16rem }
.figures td, .figures th[scope], .changes td { border-top: 1px solid #ddd }
.figures small { display: block }
.map :is(th, td) { padding: 0 .6rem; font-size: 13px }
.changes { width: 100%; table-layout: fixed; overflow-wrap: anywhere }
.changes th:last-child { width: 3rem }
del { background: #ffd7d5; text-decoration: none }
ins { background: #ccf2d4; text-decoration: none }
</style>
<h1>Model comparison</h1>
"""


_SUFFIXES = ("gguf", "ggml", "bin")
_MEANINGS = {
    "kl": (
        "Mean KL divergence",
        "How far the probabilities of each next token are from the base's, in nats. 0 is best.",
    ),
    "kl_p99": ("KL divergence, 99th percentile", "Only one token in a hundred is further."),
    "top1_agreement": ("Top-1 agreement", "How often the likeliest next token is the base's."),
    "coverage": ("Coverage", "The share of the base's output tokens that this vocabulary has."),
    "frame_error": (
        "Median frame error",
        "The distance of each output vector from the base's, over that one's length. 0 is best.",
    ),
    "identical": ("Identical outputs", "The share of inputs that get exactly the base's text."),
    "chrf": ("chrF", "Runs of characters shared with {reference}, from 0 to 100."),
    "bleu": ("BLEU", "Runs of words shared with {reference}, from 0 to 100."),
    "wer": (
        "Word error rate",
        "The share of words to add, drop or change to get {reference}. 0% is best.",
    ),
    "unit_agreement": (
        "Speech unit agreement",
        "How much of the base's sequence of speech sounds is kept. 100% is best.",
    ),
    "spectral_distance": (
        "Spectral distance (dB)",
        "How far the vocoder's sound is from the base's, for the same units. 0 is best.",
    ),
}
"""The title of each of `FIGURES` on the page, and a line that explains it."""


def render(comparison: Comparison) -> str:
    """Returns the page's HTML."""
    labels = _short_names([each.path for each in comparison.files])
    sections = {
        "Verdict": _verdict(comparison),
        "Figures": _figures(comparison, labels),
        "Error against size": _plot(comparison, labels),
        "Error by layer": _error_map(comparison, labels),
    }
    if comparison.has_decoder:
        sections["What changed most"] = _all_changes(comparison, labels)
    body = [f"<h2>{title}</h2>\n<section>{html}</section>\n" for title, html in sections.items()]
    return _HEAD + _introduction(comparison) + "".join(body)


def _short_names(paths: Sequence[str]) -> list[str]:
    """Returns the paths without the folders and the model's name that they all start with."""
    shared = ""
    for separator in re.finditer(r"[./\\:]", paths[0]):
        start = paths[0][: separator.end()]
        if all(path.startswith(start) and path[len(start) :] not in _SUFFIXES for path in paths):
            shared = start
    return [path.removeprefix(shared) for path in paths]


def _introduction(comparison: Comparison) -> str:
    inputs = "1 input" if comparison.num_inputs == 1 else f"{comparison.num_inputs:,} inputs"
    into = f", with output in “{escape(comparison.language)}”" if comparison.language else ""
    return (
        f"<p>Each file is measured against the base, {escape(comparison.base.path)}, on {inputs}"
        f"{into}. The base gave {comparison.num_positions:,} {comparison.unit} to compare.</p>\n"
    )


def _verdict(comparison: Comparison) -> str:
    html = ""
    if comparison.judge:
        header, *rows = comparison.verdict_table()
        html = _table("figures", header, ([f"<td>{escape(c)}</td>" for c in row] for row in rows))
    *basis, last = map(escape, comparison.conclusion)
    return html + f"<p>{' '.join([*basis, f'<strong>{last}</strong>'])}</p>"


def _figures(comparison: Comparison, labels: Sequence[str]) -> str:
    """Returns a table with a column for each file, since there can be more figures than files."""
    results = [comparison.base, *comparison.files]
    reference = "your references" if comparison.has_references else "the base's output"

    def row(title: str, meaning: str, cells: Iterable[str]) -> list[str]:
        heading = f'<th scope="row">{title}<small>{escape(meaning)}</small></th>'
        return [heading, *(f"<td>{cell}</td>" for cell in cells)]

    rows = [
        row("Size (MB)", "", (f"{each.bytes / 1e6:,.1f}" for each in results)),
        row(
            "Bits per weight",
            "The whole file, with its tables, over the number of trained weights.",
            (f"{each.bits_per_weight:.2f}" for each in results),
        ),
        row(
            f"Speed ({comparison.unit} a second)",
            "From one run over the inputs, so it is rough. Loading and speaking are not counted.",
            (f"{each.tokens_per_second:,.0f}" for each in results),
        ),
    ]
    for key in comparison.figure_keys:
        title, meaning = _MEANINGS[key]
        cells = (_figure(each, key) for each in results)
        rows.append(row(title, meaning.format(reference=reference), cells))
    return (
        "<p>A range under a figure is its 95% confidence interval, from resampling the inputs.</p>"
        + _table("figures", ["", "Base", *labels], rows)
    )


def _figure(result: FileResult, key: str) -> str:
    if key not in result.figures:
        return "-"
    value, low, high = (format(number, FIGURES[key][1]) for number in result.figures[key])
    return value if low == high else f"{value}<small>{low} to {high}</small>"


def _plot(comparison: Comparison, labels: Sequence[str]) -> str:
    if comparison.has_decoder:
        key, title = "kl", "Mean KL divergence (nats, log scale)"
    else:
        key, title = "frame_error", "Median frame error (log scale)"
    points = [Point("Base", comparison.base.bytes / 1e6, Estimate(0, 0, 0), "#595959")]
    for label, each in zip(labels, comparison.files, strict=True):
        points.append(Point(label, each.bytes / 1e6, each.figures[key]))
    return (
        "<p>Lower and further left is better. A bar is the 95% confidence interval. Errors below"
        f" {NEGLIGIBLE:g} lie on the bottom line.</p>" + size_against_error(points, title)
    )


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

    def cell(error: float | None) -> str:
        if error is None:
            return "<td>-</td>"
        # The colour fades out at a hundredth of the largest error.
        heat = max(0, 1 + math.log10(error / largest) / 2) if error > 0 else 0
        return f'<td style="background: rgb(240 120 40 / {0.8 * heat**2:.2f})">{error:.2g}</td>'

    # A trimmed file cannot read the base's ids, so it has no figure for its embeddings.
    names = max(maps, key=len)
    rows = (
        [f"<td>{escape(name)}</td>", *(cell(each.get(name)) for each in maps)] for name in names
    )
    return (
        "<p>Each block gets the base's input to it, so a figure is the error of that block alone:"
        " the median distance from the base's output, over that output's length. Darker is worse."
        " It covers the encoders and the text decoder that the first few inputs go through.</p>"
        + _table("map", ["Block", *labels], rows)
    )


def _all_changes(comparison: Comparison, labels: Sequence[str]) -> str:
    html = (
        "<p>These are the outputs that are furthest from the base's, with the words that differ"
        " marked. The chrF here compares the two outputs, and is 100 if they are the same.</p>"
    )
    for label, each in zip(labels, comparison.files, strict=True):
        html += f"<h3>{escape(label)}</h3>{_changes(each.changes)}"
    return html


def _changes(changes: Sequence[Change]) -> str:
    if not changes:
        return "<p>Every input gets the same text as from the base.</p>"
    rows = []
    for change in changes:
        cells = escape(change.source), *_marked(change), f"{change.chrf:.1f}"
        rows.append([f'<td dir="auto">{html}</td>' for html in cells])
    return _table("changes", ["Input", "Base", "This file", "chrF"], rows)


def _marked(change: Change) -> tuple[str, str]:
    """Returns both outputs as HTML, with the words that differ marked."""
    old, new = change.base.split(), change.output.split()
    old_html, new_html = [], []
    opcodes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    for action, old_start, old_end, new_start, new_end in opcodes:
        before = escape(" ".join(old[old_start:old_end]))
        after = escape(" ".join(new[new_start:new_end]))
        old_html.append(before if action == "equal" else f"<del>{before}</del>")
        new_html.append(after if action == "equal" else f"<ins>{after}</ins>")
    return " ".join(old_html), " ".join(new_html)
