"""The text that quality is measured on, and the other text that calibration gets.

NTREX-128 is by Christian Federmann, Tom Kocmi and Ying Xin, under CC BY-SA 4.0.
"""

from __future__ import annotations

import itertools
import json

from benchmarks.measure import SHARED

TEXT = SHARED / "real" / "text"


def news(language: str) -> list[str]:
    """The 603 lines of NTREX-128."""
    return (SHARED / "real" / "ntrex" / f"{language}.txt").read_text(encoding="utf-8").splitlines()


def passages() -> list[str]:
    """The same English lines, cut into passages of about a hundred words within each article."""
    found = []
    lines = zip(news("document_ids"), news("eng"), strict=True)
    for _, article in itertools.groupby(lines, lambda pair: pair[0]):
        words: list[str] = []
        for _, line in article:
            words += line.split()
            if len(words) >= 90:
                found.append(" ".join(words))
                words = []
    return found


def factbook() -> list[str]:
    """Twenty passages of the World Factbook."""
    lines = (TEXT / "factbook_passages.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["text"] for line in lines]


def calibration_text() -> list[str]:
    """The Factbook's passages, and forty of The Time Machine."""
    novel = (TEXT / "time_machine_ch1-7.txt").read_text(encoding="utf-8").split("\n\n")
    paragraphs = [" ".join(each.split()) for each in novel if len(each) > 600]
    return [*factbook(), *paragraphs[:40]]
