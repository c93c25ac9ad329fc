import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.translators import translated
from tests.support import cli, refusal
from unity_ggml import DeviceError, UnityError, translate_document
from unity_ggml.media.documents import is_document, translate_file
from unity_ggml.media.documents.files import MAX_DOCUMENT_BYTES

PO_HEADER = 'msgid ""\nmsgstr "Language: fr\\nContent-Type: text/plain; charset=UTF-8\\n"\n\n'
# For each format, a file with a place for a sentence, and the way to wrap a line there.
LAYOUTS = {
    ".srt": ("1\n00:00:01,000 --> 00:00:02,000\n<i>@</i>\n", "\n"),
    ".vtt": ("WEBVTT\n\na\n00:01.000 --> 00:02.000 line:0\n@\n", "\n"),
    ".ass": ("[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,A,,0,0,0,,@\n", "\\N"),
    ".md": ("---\na: b\n---\n> @\n", "\n> "),
    ".html": ("<div>\n<p>@</p>\n", "\n  "),
}


def document(suffix, sentence):
    layout, line_break = LAYOUTS[suffix]
    return layout.replace("@", sentence.replace("|", line_break))


SAVED_AS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("\n", "\r\n", 1),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_wrapped_sentence_is_translated_whole(model, suffix, save):
    source, output = Path(f"in{suffix.upper()}"), Path(f"out{suffix}")
    source.write_bytes(save(document(suffix, "Three blue|birds sing.")).encode())
    result = translate_document(model, source, output, src_lang="eng", tgt_lang="fra")
    assert output.read_bytes() == save(document(suffix, "Trois oiseaux|bleus chantent.")).encode()
    assert result.warnings == []
    assert translate_file(source, list).text.encode() == source.read_bytes()


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_catalog_is_translated(model, save):
    layout = PO_HEADER + 'msgid "Three blue birds sing."\nmsgstr "{}"\n'
    Path("in.pot").write_bytes(save(layout.format("")).encode())
    translate_document(model, "in.pot", "fr.po", tgt_lang="French")
    expected = save(layout.format("Trois oiseaux bleus chantent."))
    assert Path("fr.po").read_bytes() == expected.encode()


@pytest.mark.parametrize("suffix", [*LAYOUTS, ".po"])
def test_an_empty_file_stays_empty(suffix):
    assert translated("", suffix).text == ""


def test_all_texts_go_in_one_call_and_each_once():
    Path("a.md").write_text("One\n\n<p>Two</p>\n\n- One\n")
    calls = []
    translate_file("a.md", lambda texts: calls.append(texts) or texts)
    assert calls == [["One", "Two"]]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.md", "One\r\ncafé".encode("cp1252"), "a.md: line 2: this is not UTF-8"),
        ("a.srt", "1\n".encode("utf-16-le"), "a.srt: line 1: this is not UTF-8"),
        ("a.srt", b"Birds sing.", "no line is a timing"),
        ("a.vtt", b"Birds sing.", "starts with `WEBVTT`"),
        ("a.ass", b"Birds sing.", "is this SubStation"),
        ("a.po", b'msgid "a"\nmsgstring "b"\n', "line 2: this is not valid PO"),
        ("a.docx", b"", "a word processor's file"),
        ("a.rst", b"", "must end in one of"),
        pytest.param("a.md", b"a" * (MAX_DOCUMENT_BYTES + 1), "at most 10,000,000", id="large"),
    ],
)
def test_bad_files_are_refused_and_nothing_is_written(model, name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(UnityError, match=message):
        translate_document(model, name, "out", tgt_lang="fra")
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("a.md", {}, "is the input"),
        ("b.html", {}, "keeps its format"),
        ("b.md", {"raw": True}, "raw"),
    ],
)
def test_bad_arguments_are_refused(model, output, options, message):
    Path("a.md").write_text("Birds.")
    with pytest.raises(UnityError, match=message):
        translate_document(model, "a.md", output, tgt_lang="fra", **options)


def test_documents_are_known_by_suffix():
    names = ["a.SRT", "a.en.Markdown", "a.txt", "srt", "-"]
    assert list(map(is_document, names)) == [True, True, False, False, False]


def test_the_libraries_are_not_imported_at_start_up():
    script = "import sys, unity_ggml; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"babel", "markdown_it", "polib", "pysubs2"} & set(modules)


def test_the_command(tiny_file):
    Path("in.md").write_bytes(b"- *Three* blue\r\n  birds sing.\r\n\r\n```\r\nsing\r\n```")
    expected = b"- *Trois* oiseaux\r\n  bleus chantent.\r\n\r\n```\r\nsing\r\n```"
    command = "translate", tiny_file(), "--input=in.md", "--from=eng", "--to=fra"
    assert cli(*command, "-o", "out.md").output == ""
    assert Path("out.md").read_bytes() == expected
    assert cli(*command, "-o", "-").stdout_bytes == expected
    assert cli(*command).stdout_bytes == expected
    assert "keeps its format" in refusal(*command, "-o", "out.html")
    assert "would be lost" in refusal(*command, "-o", "in.md")
    assert "is a document" in cli(*command, "--json", "-o", "out.md", status=2).stderr


def test_an_entry_whose_placeholder_the_model_lost_is_fuzzy(tiny_file):
    entries = '#, c-format\nmsgid "Three %s birds sing."\nmsgstr ""\n'
    Path("in.po").write_text(PO_HEADER + entries)
    result = cli("translate", tiny_file(), "--input=in.po", "--to=fra", "-o", "-")
    assert "fuzzy" in result.stdout and result.stdout.count("%s") == 2
    assert "Warning: in.po, line 5: " in result.stderr


def test_a_failure_of_the_model_keeps_its_class():
    def fail(_texts):
        raise DeviceError("the GPU is lost")

    Path("in.md").write_text("Birds")
    with pytest.raises(DeviceError, match=r"^the GPU is lost"):
        translate_file("in.md", fail)
