"""Every reader gives the clean file's result, in whichever encoding Windows saved the file."""

import codecs
import io
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.job_inputs import BIRDS, OISEAUX, files_under, load_table
from tests.support import cli, refusal
from unity_ggml import UnityError, text_files, translate_document
from unity_ggml.corpus.glossary_file import read_glossary
from unity_ggml.jobs.parts import Lines
from unity_ggml.text_encodings import Decoder

# The model copies a text without letters, so each character shows how it was read.
PRICE = "5 € + 6 £"
FILES = {
    "a.txt": f"{BIRDS}\r\n{PRICE}\r\n",
    "a.csv": f"né;text\r\n1;{BIRDS}\r\né;{PRICE}\r\n",
    "a.tsv": f"né\ttext\r\n1\t{BIRDS}\r\né\t{PRICE}\r\n",
    "a.jsonl": f'{{"text": "{BIRDS}"}}\r\n{{"text": "{PRICE}"}}\r\n',
    "a.srt": f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{BIRDS}\r\n\r\n"
    f"2\r\n00:00:08,000 --> 00:00:09,000\r\n{PRICE}\r\n",
    "a.md": f"# {BIRDS}\r\n\r\n{PRICE}\r\n",
    "a.po": f'# {PRICE}\r\nmsgid "{BIRDS}"\r\nmsgstr ""\r\n',
}
# How a text is saved, and the flags that it then needs. A byte-order mark overrules them.
FORMS = {
    "UTF-16": (lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"), []),
    "UTF-16 BE": (lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"), ["--encoding=l1"]),
    "Windows-1252": (lambda text: text.encode("cp1252"), ["--encoding=windows-1252"]),
}
each_form = pytest.mark.parametrize(("save", "flags"), FORMS.values(), ids=FORMS)


@pytest.fixture
def translate(tiny_file):
    return "translate", tiny_file(), "--from=eng", "--to=fra", "--threads=1", "--beam-size=1"


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_clean_result_in_utf8(name, translate):
    Path(name).write_bytes(FILES[name].encode())
    clean = cli(*translate, "--input", name).stdout_bytes
    assert OISEAUX in clean.decode() and PRICE in clean.decode()
    # Excel and video players need a mark to know UTF-8, and other programs trip over one.
    expected = (codecs.BOM_UTF8 if name in ("a.csv", "a.tsv", "a.srt") else b"") + clean
    for index, (save, flags) in enumerate(FORMS.values()):
        Path(name).write_bytes(save(FILES[name]))
        assert cli(*translate, "--input", name, *flags).stdout_bytes == expected
        cli(*translate, "--input", name, *flags, f"-o{index}/")
        assert files_under(str(index)) == {name: expected}


@pytest.mark.parametrize("name", FILES)
def test_windows_1252_gets_one_message(name, translate):
    Path(name).write_bytes((FILES[name] * 3).encode("cp1252"))
    [message] = refusal(*translate, "--input", name, "-o", f"out.{name}").splitlines()
    assert name in message and "--encoding windows-1252" in message
    assert list(files_under(".")) == [name]


@each_form
def test_pipes_scores_and_embeddings(save, flags, translate, tiny_file):
    data = save(FILES["a.txt"])
    assert cli(*translate, "--input=-", *flags, stdin=data).stdout == f"{OISEAUX}\n{PRICE}\n"
    Path("clean").write_bytes(f"{BIRDS}\nTrois vaches âgées.\n".encode())
    Path("saved").write_bytes(save(f"{BIRDS}\r\nTrois vaches âgées.\r\n"))
    score = "score", tiny_file(), "--to=fra", "--threads=1"
    assert cli(*score, "saved", "saved", *flags).stdout == cli(*score, "clean", "clean").stdout
    cli("embed", tiny_file(), "--threads=1", "--input=clean", "-oclean.npy")
    cli("embed", tiny_file(), "--threads=1", "--input=saved", "-osaved.npy", *flags)
    np.testing.assert_array_equal(np.load("saved.npy"), np.load("clean.npy"))


@pytest.mark.parametrize(
    "command",
    [
        "score MODEL a.txt a.txt --to=fra",
        "embed MODEL --input=a.txt -oout.npy",
        "embed MODEL --audio-list=a.txt -oout.npy",
        "calibrate MODEL --input=a.txt -oout",
        "compare MODEL MODEL --input=a.txt",
        "generate MODEL --prompt-file=a.txt",
        "perplexity MODEL a.txt",
    ],
)
def test_every_command_names_the_option_and_has_it(command, tiny_file):
    Path("a.txt").write_bytes("\x81é\né\n".encode("latin-1"))
    words = [tiny_file() if word == "MODEL" else word for word in command.split()]
    assert refusal(*words).count("--encoding") == 1
    assert "a.txt, line 1: this is not WINDOWS-1252" in refusal(*words, "--encoding=cp1252")
    assert list(files_under(".")) == ["a.txt"]


@each_form
def test_a_glossary(save, flags, translate):
    Path("terms.csv").write_bytes(save("birds;bêtes\r\n"))
    assert "bêtes" in cli(*translate, BIRDS, "--glossary=terms.csv", *flags).stdout


def test_a_glossary_may_have_an_encoding_of_its_own(translate):
    Path("terms.csv").write_bytes("birds;bêtes\r\n".encode("cp1252"))
    Path("a.txt").write_bytes(FILES["a.txt"].encode())
    command = *translate, "--input=a.txt", "--glossary=terms.csv"
    assert "--encoding" in refusal(*command)
    output = cli(*command, "--glossary-encoding=cp1252").stdout
    assert "bêtes" in output and PRICE in output


def test_a_job_is_not_resumed_in_another_encoding(translate, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    Path("a.txt").write_bytes(PRICE.encode("cp1252"))
    command = *translate, "--input=a.txt", "-oout", "--resume"
    with monkeypatch.context() as patch:
        patch.setattr(Lines, "write", interrupt)
        cli(*command, "--encoding=cp1252", status=1)
    assert "encoding has changed" in refusal(*command, "--encoding=cp850")
    assert "Resuming after 1" in cli(*command, "--encoding=windows-1252").stderr


def test_from_python(model):
    Path("a.md").write_bytes(FILES["a.md"].encode("cp1252"))
    translate_document(model, "a.md", "b.md", tgt_lang="fra", encoding="cp1252")
    assert Path("b.md").read_bytes() == f"# {OISEAUX}\r\n\r\n{PRICE}\r\n".encode()
    Path("terms.csv").write_bytes("tea,thé\n".encode("cp850"))
    assert read_glossary("terms.csv", encoding="cp850") == {"tea": "thé"}


@pytest.mark.parametrize("name", ["klingon", "base64", "idna", ""])
def test_a_name_that_is_no_encoding(name, translate):
    assert "not the name of" in cli(*translate, BIRDS, "--encoding", name, status=2).stderr


@pytest.mark.parametrize("tail", [b"\0\xd8a\0", b"a"], ids=["half a pair", "cut short"])
def test_damaged_utf16_is_refused_by_its_line(tail):
    Path("a").write_bytes("One\nTwo".encode("utf-16") + tail)
    with pytest.raises(UnityError, match="a, line 2: this is not UTF-16LE text, though"):
        list(text_files.read_lines("a"))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_lines_do_not_depend_on_where_reads_end(size, monkeypatch):
    monkeypatch.setattr(text_files, "_READ_BYTES", size)
    text = f"é😀\r\n\rb\n{'x' * 30}\r\nc\r{'y' * 30}\rd\n{'z' * 30}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    found = text_files.lines_with_endings("-", None, limit=10)
    expected = io.StringIO(text, newline="").readlines()
    assert [line[:11] for line in found] == [line[:11] for line in expected]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("1\r2\n3", ["1\r2", "3"]),
        ("1\r\n2\r3\r\n", ["1", "2\r3"]),
        ("1\r\r2\r", ["1", "", "2"]),
        ("1\x0b2\u20283\x854\n", ["1\x0b2\u20283\x854"]),
    ],
)
def test_all_commands_read_the_same_lines(text, lines, translate, tiny_file, monkeypatch):
    monkeypatch.setattr(text_files, "_READ_BYTES", 2)
    Path("a").write_bytes(text.encode())
    assert list(text_files.read_lines("a")) == lines
    assert cli(*translate, "--input=-", stdin=text.encode()).stdout.count("\n") == len(lines)
    cli(*translate, "--input=a", "-oout.jsonl")
    assert [row["text"] for row in load_table("out.jsonl")] == lines
    assert cli("score", tiny_file(), "a", "a", "--to=fra").stdout.count("\n") == len(lines)
    cli("embed", tiny_file(), "--input=a", "-oout.parquet")
    assert [row["input"] for row in load_table("out.parquet")] == lines


def test_a_first_line_shorter_than_a_mark_does_not_wait():
    decoder = Decoder(None)
    assert decoder.decode(b"1\n", is_last=False) == "1\n"
    assert [decoder.decode(part, is_last=False) for part in (b"\xc3", b"\xa9")] == ["", "é"]
