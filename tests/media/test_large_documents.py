"""Memory and work grow no faster than a document, or a row of cells, whatever its shape."""

import re
import subprocess
import sys
import tracemalloc
from itertools import count
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.helpers.translators import sent, translated
from tests.support import cli
from unity_ggml import UnityError
from unity_ggml.media import brief
from unity_ggml.media.documents import html, long_paragraphs

MAX_BYTES_PER_BYTE = 50
TO_FRENCH = ["--from", "eng", "--to", "fra"]


@pytest.fixture
def short_parts(monkeypatch):
    """Makes a paragraph of a few dozen words count as a long one."""
    monkeypatch.setattr(long_paragraphs, "_ATOMS_IN_A_THIRD", 40)
    for module in long_paragraphs, html:
        monkeypatch.setattr(module, "MAX_ATOMS", 120)


def repeated(start, unit, size):
    """Each `@` becomes a word of its own."""
    numbers = count()
    return start + re.sub("@", lambda _: f"w{next(numbers)}", unit * (size // len(unit)))


@pytest.mark.parametrize(
    ("suffix", "start", "unit"),
    [
        (".md", "|a|b|\n|-|-|\n", "|a|b|\n"),
        (".md", "|a|b|\n|-|-|\n", "| @ | @ |\n"),
        (".md", "", "- a\r\n"),
        (".md", "", "a\n\n"),
        (".md", "", "# a\n"),
        (".md", "", "> Birds\n"),
        (".md", "", "*a* "),
        (".md", "A", "<b>a</b>"),
        (".md", "", "<p>a"),
        (".html", "", "<td>a"),
        (".html", "", "<b>a</b> "),
        (".html", "", "<b>a"),
        (".html", "", "a "),
    ],
)
@pytest.mark.usefixtures("short_parts")
def test_memory_for_each_byte_of_a_document(suffix, start, unit):
    def peak_bytes(text):
        tracemalloc.start()
        try:
            assert translated(text, suffix).text != text
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small, large = repeated(start, unit, 2000), repeated(start, unit, 8000)
    translated(small, suffix)  # Imports the format.
    assert peak_bytes(large) - peak_bytes(small) <= MAX_BYTES_PER_BYTE * (len(large) - len(small))


REPORTS_ITS_PEAK = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("unity_ggml", run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("name", "start", "unit", "size"),
    [
        ("row.txt", "Birds sing.\t", "1\t", 600_000),
        ("bars.txt", "Birds sing. | ", "1 | ", 600_000),
        ("table.md", "|a|b|\n|-|-|\n", "|Birds sing.|1|\n", 200_000),
        ("page.html", "", "<li>Birds sing.", 200_000),
    ],
)
def test_memory_for_each_byte_through_the_command(tiny_file, name, start, unit, size):
    def peak_bytes(size):
        Path(name).write_text(repeated(start, unit, size))
        arguments = ["translate", tiny_file(), "--input", name, *TO_FRENCH, "--threads=1"]
        command = [sys.executable, "-c", REPORTS_ITS_PEAK, *arguments]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "chante" in output
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", output)[1])

    assert peak_bytes(size) - peak_bytes(100) <= MAX_BYTES_PER_BYTE * size


@pytest.mark.parametrize("languages", [["fra"], ["fra", "deu"]])
def test_a_wide_row_gets_the_translation_of_the_whole(model, monkeypatch, languages):
    monkeypatch.setattr(brief, "_MAX_CELLS", 3)
    monkeypatch.setattr(brief, "_CELLS", re.compile(brief._CELLS.pattern.replace("2000", "3")))
    cells = ["", " Three birds sing. ", "12", *[""] * 7, "<b>Four goats sleep.</b>", "", "", " "]
    texts = ["Birds sing.", "\t".join(cells * 2), "\t" * 9, " | ".join(cells * 2)]
    whole = model.translate_to(texts, languages, src_lang="eng")
    rows = brief.Translator(model, {"src_lang": "eng"}, languages).briefly(texts)
    assert list(map(tuple, rows)) == list(zip(*whole.values(), strict=True))


@pytest.mark.parametrize(
    "unit",
    [
        "Three birds sing. They\n> are blue. ",
        "*One **two three** four. Five* ",
        "[One. Two](a 'B. C') `d. E` <i title='F. G'>and</i> ",
        "<code>a. B</code> {{ c. D }} www.e.org/f,g &amp; ~~h. I~~ ",
        "一只*蓝*鸟。",
        "<b>a</b>,*b*,",
    ],
)
@pytest.mark.parametrize("layout", ["> {}end\n", "|a|\n|-|\n|x \\| {}end|\n"])
def test_a_long_paragraph_is_cut_outside_its_markup(unit, layout, request):
    source = layout.format((unit if layout[0] == ">" else unit.replace("\n> ", " ")) * 40)
    whole, num_texts = translated(source, ".md"), len(sent(source, ".md"))
    request.getfixturevalue("short_parts")
    in_parts = translated(source, ".md")
    assert len(sent(source, ".md")) > num_texts
    render = MarkdownIt().enable(["table", "strikethrough"]).render
    assert render(in_parts.text).split() == render(whole.text).split()
    assert in_parts.warnings == []


@pytest.mark.parametrize("suffix", [".md", ".html"])
@pytest.mark.usefixtures("short_parts")
def test_a_long_paragraph_is_cut_between_sentences(suffix):
    source = repeated("", "Three <i>blue</i> birds sing @. ", 3000).strip()
    texts = sent(source, suffix)
    assert len(texts) > 3
    assert all(re.fullmatch(r"Three .* w\d+\.", text) for text in texts[:-1])
    assert translated(source, suffix).text.lower() == source.lower()


def num_steps(text, suffix):
    """Returns how many lines of Python run to translate the text, or to refuse it."""
    steps, earlier_trace = count(), sys.gettrace()

    def trace(*_):
        next(steps)
        return trace

    sys.settrace(trace)
    try:
        translated(text, suffix)
    except UnityError as error:
        assert re.match(r"line \d+: .* quotation", str(error))
    finally:
        sys.settrace(earlier_trace)
    return next(steps)


@pytest.mark.parametrize("opener", ["![", "[^", "[a](", "<a ", "`a``", "$a "])
def test_work_is_linear_in_unclosed_openers(opener):
    num_steps("*a*", ".md")  # Imports the format.
    short, long = (num_steps(f"A {opener * size}", ".md") for size in (300, 600))
    assert long <= 2.2 * short


@pytest.mark.parametrize("suffix", [".md", ".html"])
@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        *((each, "") for each in ["![", "[", "[a ", "![a][", "[a]({{", "{%\n", "*a ", "<a "]),
        *[("[", "]"), ("![", "](a)"), ("*a ", " a*"), ("<b>a ", "</b>"), (">", "\nabcdefgh")],
    ],
)
def test_nesting_costs_little_more_than_flat_text(opener, closer, suffix):
    num_steps("*a*", suffix)  # Imports the format.
    nested = opener * 95 + "a" * 50 + closer * (400 if opener == ">" else 95) + "]\n\n"
    flat = ("*a* " if suffix == ".md" else "<b>a</b> ") * (len(nested) // 4)
    assert num_steps(nested, suffix) <= 2 * num_steps(flat, suffix)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("A\n\n" + "- " * 50 + "a\n\nBirds", "line 3: lists or quotations are nested too deeply"),
        (">" * 90 + "a\n" * 500, r"line \d+: too many lines of a quotation lack their `>`"),
        ("> # a\nb\n" * 500, r"line \d+: too many lines of a quotation lack their `>`"),
    ],
    ids=["lists", "deep quotation", "many quotations"],
)
def test_what_the_parser_would_skip_or_read_endlessly_is_refused(source, message):
    with pytest.raises(UnityError, match=message):
        translated(source, ".md")


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [
        (".html", "<p title='@'>Birds @ sing"),
        (".md", "<p title='@'>Birds @ sing"),
        (".vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nBirds @ sing\n"),
    ],
)
@pytest.mark.parametrize(
    ("digits", "character"),
    [("0" * 5000 + "65", "A"), ("9" * 5000, "\ufffd")],
    ids=["small", "large"],
)
def test_a_reference_of_thousands_of_digits_is_read_as_browsers_do(
    suffix, layout, digits, character
):
    assert sent(layout.replace("@", f"&#{digits};"), suffix) == [f"Birds {character} sing"]


def test_a_job_translates_a_page_with_such_a_reference(tiny_file):
    Path("site").mkdir()
    Path("site/a.html").write_text(f"<p>Three blue birds sing&#{'0' * 5000}46;")
    cli("translate", tiny_file(), "--input", "site", *TO_FRENCH, "-o", "out/")
    assert Path("out/a.html").read_text() == "<p>Trois oiseaux bleus chantent."
