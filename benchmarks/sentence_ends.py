"""How well the splitter and sentencex find the line ends of news articles that were joined up.

The rules were tuned on NTREX-128's first 20 articles, and the next 20 are the test. Nearly all the
missed ends are of lines that have no stop, as is common in Amharic, Oromo and Sindhi. Precision
counts every cut inside a line as wrong, although translators often make two sentences of one.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import regex

import unity_ggml
from benchmarks.measure import print_row
from benchmarks.news import news

# NTREX's name for each file, and the two-letter code.
LANGUAGES = {
    "amh": "am", "arb": "ar", "bod": "bo", "deu": "de", "ell": "el", "eng": "en", "fra": "fr",
    "hin": "hi", "hye": "hy", "jpn": "ja", "kor": "ko", "mya": "my", "orm": "om", "pan": "pa",
    "pol": "pl", "pus": "ps", "ron": "ro", "rus": "ru", "snd-Arab": "sd", "spa": "es", "tha": "th",
    "tur": "tr", "zho-CN": "zh",
}  # fmt: skip
UNSPACED = {"jpn", "zho-CN"}
ARTICLES = {"tuning": slice(0, 20), "held-out": slice(20, 40), "all": slice(0, 40)}
ENDS_IN_STOP = regex.compile(
    r"([\p{Sentence_Terminal}…།ག|]|[፡:]{2}|(?<=\p{Greek}.*);|(?<=\p{Armenian}.*):)"
    r"[\s\p{SB=Close}\p{Cf}]*$"
)

Splitter = Callable[[str], Iterable[str]]
# An article's number, and how many letters and digits come before the end. Spaces and quotation
# marks may then fall on either side of it.
End = tuple[int, int]


class Score(NamedTuple):
    recall: float
    precision: float


def articles(name: str, which: str, headlines: bool = False) -> list[list[str]]:
    """Returns the lines of each article."""
    lines = zip(news("document_ids"), news(name), strict=True)
    groups = itertools.groupby(lines, lambda pair: pair[0])
    every = [[line.strip() for _, line in group] for _, group in groups]
    return [article if headlines else article[1:] for article in every[ARTICLES[which]]]


def inner_ends(split_articles: Iterable[Iterable[str]]) -> set[End]:
    """Returns the ends of the pieces, less each article's last, which cannot be missed."""
    ends = set()
    for number, pieces in enumerate(split_articles):
        counts = list(itertools.accumulate(sum(map(str.isalnum, piece)) for piece in pieces))
        ends |= {(number, count) for count in counts if 0 < count < counts[-1]}
    return ends


def found_ends(split: Splitter, name: str, lines: list[list[str]]) -> set[End]:
    separator = "" if name in UNSPACED else " "
    return inner_ends(split(separator.join(article)) for article in lines)


def score(found: set[End], expected: set[End]) -> Score:
    num_right = len(found & expected)
    return Score(num_right / len(expected), num_right / len(found) if found else 0.0)


def measure(name: str, which: str, headlines: bool, lang: str | None) -> list[float]:
    """Returns one row of the table."""
    import sentencex

    lines = articles(name, which, headlines)
    expected = inner_ends(lines)
    split = partial(unity_ggml.split_sentences, lang=lang or LANGUAGES[name])
    ours = found_ends(split, name, lines)
    theirs = found_ends(partial(sentencex.segment, LANGUAGES[name]), name, lines)
    inner_lines = [line for article in lines for line in article[:-1]]
    no_stop = statistics.mean(not ENDS_IN_STOP.search(line) for line in inner_lines)
    # Translators often turn one sentence into two, which the line ends do not show.
    agreed = score(ours - (theirs - expected), expected).precision
    return [no_stop, *score(ours, expected), agreed, *score(theirs, expected)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", choices=ARTICLES, default="held-out")
    parser.add_argument("--headlines", action="store_true", help="join the headlines on too")
    parser.add_argument("--lang", help="tell our splitter this language instead of the true one")
    options = parser.parse_args()
    columns = ["No stop", "Recall", "Precision", "Precision, less shared cuts"]
    columns += ["sentencex recall", "sentencex precision"]
    print_row("Language", *columns)
    print_row("---", *["---:"] * len(columns))
    rows = []
    for name in LANGUAGES:
        rows.append(measure(name, options.articles, options.headlines, options.lang))
        print_row(name, *(f"{value:.3f}" for value in rows[-1]))
    medians = map(statistics.median, zip(*rows, strict=True))
    print_row("**Median**", *(f"{value:.3f}" for value in medians))


if __name__ == "__main__":
    main()
