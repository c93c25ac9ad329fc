"""What placeholders, links and tags inside a sentence cost t5-small, and where they end up.

On the 300 lines that chose the methods, the model copied `X1` in place of a name 95% of the time, a
number 90%, and `[1]` or `#1` about 72%. Translating a pair's words by themselves placed 70% of
pairs exactly, sending quotes or brackets through the model about 50%, and position alone 30%.
"""

from __future__ import annotations

import random
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import sacrebleu

import unity_ggml
from benchmarks.measure import THREADS, print_header, print_row
from benchmarks.news import news
from benchmarks.word_alignment import Aligner

# The method was chosen on the lines before this one.
FIRST_LINE = 300
NUM_SENTENCES = 200
URL = "https://example.org/news?id=17"
PAIRS = [("<b>", "</b>"), (f'<a href="{URL}">', "</a>"), ("[", f"]({URL})"), ("**", "**")]


@dataclass(frozen=True)
class Case:
    text: str
    marks: dict[str, str]
    """What each mark is replaced by, before the translation is scored."""

    def is_kept(self, translation: str) -> bool:
        return all(translation.count(mark) == self.text.count(mark) for mark in self.marks)

    def unmarked(self, translation: str) -> str:
        for mark in sorted(self.marks, key=len, reverse=True):
            translation = translation.replace(mark, self.marks[mark])
        return translation


def inserted(words: list[str], mark: str, generator: random.Random) -> Case:
    place = generator.randrange(1, len(words))
    return Case(" ".join([*words[:place], mark, *words[place:]]), {mark: ""})


def with_placeholder(words: list[str], reference: str, generator: random.Random) -> Case:
    """It replaces a name or a number that the reference has too. Without one, it is inserted."""
    mark = generator.choice(["{name}", "%s", "%(user)s", "{{ count }}"])
    text = " ".join(words)
    names = re.finditer(r"(?<= )([A-Z][a-z]{2,}( [A-Z][a-z]+)*|\d+)(?=[,.]?( |$))", text)
    shared = [name for name in names if name[0] in reference]
    if not shared:
        return inserted(words, mark, generator)
    name = generator.choice(shared)
    return Case(text[: name.start()] + mark + text[name.end() :], {mark: name[0]})


def with_address(words: list[str], _reference: str, generator: random.Random) -> Case:
    return inserted(words, generator.choice([URL, "keeper@example.org"]), generator)


def enclosed(words: list[str], span: range, opening: str, closing: str) -> str:
    inside = opening + " ".join(words[span.start : span.stop]) + closing
    return " ".join([*words[: span.start], inside, *words[span.stop :]])


def random_span(words: list[str], generator: random.Random) -> range:
    size = generator.choice([1, 1, 2, 3, 4])
    start = generator.randrange(len(words) - size + 1)
    return range(start, start + size)


def with_tags(words: list[str], _reference: str, generator: random.Random) -> Case:
    opening, closing = generator.choice(PAIRS)
    text = enclosed(words, random_span(words, generator), opening, closing)
    return Case(text, {opening: "", closing: ""})


def print_costs(model: unity_ggml.LoadedModel, sources: list[str], references: list[str]) -> None:
    def chrf(outputs: list[str]) -> str:
        return f"{sacrebleu.corpus_chrf(outputs, [references]).score:.2f}"

    print_header("Inside each sentence", "Kept", "Put back", "chrF", "Kept, --raw", "chrF, --raw")
    plain, raw = (model.translate(sources, tgt_lang="deu", raw=raw) for raw in (False, True))
    print_row("Nothing", "", "", chrf(list(plain)), "", chrf(list(raw)))
    kinds: dict[str, Callable[[list[str], str, random.Random], Case]] = {
        "A placeholder": with_placeholder,
        "An address": with_address,
        "A pair of tags, or a link": with_tags,
    }
    for label, make_case in kinds.items():
        generator = random.Random(0)
        pairs = zip(sources, references, strict=True)
        cases = [make_case(source.split(), reference, generator) for source, reference in pairs]
        cells = []
        for is_raw in False, True:
            outputs = model.translate([case.text for case in cases], tgt_lang="deu", raw=is_raw)
            cells.append(str(sum(map(Case.is_kept, cases, outputs))))
            if not is_raw:
                cells.append(str(sum(bool(output.restored) for output in outputs)))
            cells.append(chrf(list(map(Case.unmarked, cases, outputs))))
        print_row(label, *cells)


def aligned_span(alignment: set[tuple[int, int]], span: range) -> range | None:
    """Returns the target's words for `span`, if its ends are aligned and no other word is."""
    if not {span.start, span.stop - 1} <= {source for source, _ in alignment}:
        return None
    targets = [target for source, target in alignment if source in span]
    found = range(min(targets), max(targets) + 1)
    has_other = any(target in found and source not in span for source, target in alignment)
    return None if has_other else found


def print_placement(model: unity_ggml.LoadedModel, sources: list[str]) -> None:
    aligner, generator = Aligner(), random.Random(0)
    texts, expected = [], []
    for source, translation in zip(sources, model.translate(sources, tgt_lang="deu"), strict=True):
        words = source.split()
        alignment = aligner.align(words, translation.split())
        for span in (random_span(words, generator) for _ in range(20)):
            if len(words[span[-1]]) >= 4 and (target := aligned_span(alignment, span)):
                texts.append(enclosed(words, span, "<b>", "</b>"))
                expected.append(set(target))
                break
    num_exact = num_touching = 0
    for output, target in zip(model.translate(texts, tgt_lang="deu"), expected, strict=True):
        words = output.split()
        first, last = ([tag in word for word in words].index(True) for tag in ("<b>", "</b>"))
        found = set(range(first, last + 1))
        num_exact += found == target
        num_touching += bool(found & target)
    print(f"\nOf {len(texts)} pairs, {num_exact} hold just the aligned words, {num_touching} some.")


def main() -> None:
    lines = list(zip(news("eng"), news("deu"), strict=True))[FIRST_LINE:]
    chosen = [pair for pair in lines if len(pair[0].split()) >= 6][:NUM_SENTENCES]
    sources, references = map(list, zip(*chosen, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t5.gguf")
        unity_ggml.convert_model("google-t5/t5-small", path, type="q8_0")
        model = unity_ggml.load(path, THREADS)
        print_costs(model, sources, references)
        print_placement(model, sources)


if __name__ == "__main__":
    main()
