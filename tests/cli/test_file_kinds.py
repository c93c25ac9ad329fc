"""A file is read as what its name says that it is, or refused."""

from pathlib import Path

import pytest

from tests.helpers.job_inputs import BIRDS, OISEAUX, files_under, load_table
from tests.support import cli, refusal

STRUCTURED = ["json", "YAML", "xliff", "xml", "rst", "mdx", "tex", "properties", "strings", "py"]
BINARY = ["xlsx", "docx", "csv.gz", "PDF", "zip", "rtf"]


@pytest.fixture
def translate(tiny_file):
    return "translate", tiny_file(), "--from=eng", "--to=fra", "--threads=1", "--beam-size=1"


@pytest.mark.parametrize("suffix", STRUCTURED + BINARY)
def test_a_format_that_we_cannot_read_is_refused_by_name(suffix, translate):
    name = f"a.{suffix}"
    Path(name).write_text(f"{BIRDS}\n")
    for flags in [[name], [name, "-oout"], [name, "-oout/"], ["a.*", "-oout/"], [name, "--raw"]]:
        result = cli(*translate, "--input", *flags, status=1)
        assert f"{name}: a {Path(name).suffix.lower()} file is" in result.stderr
        assert ("--plain-lines" in result.stderr) == (suffix in STRUCTURED)
        assert result.stdout == "" and [each.name for each in Path().iterdir()] == [name]
    if suffix in BINARY:
        assert "file is" in refusal(*translate, "--input", name, "--plain-lines", "-oout")


@pytest.mark.parametrize("name", ["a.json", "a.md", "a.csv"])
def test_plain_lines(name, translate):
    Path("in").mkdir()
    Path("in", name).write_text(f"{BIRDS}\n")
    assert cli(*translate, "--plain-lines", f"--input=in/{name}").stdout == f"{OISEAUX}\n"
    cli(*translate, "--plain-lines", "--input=in", "-oout/")
    assert files_under("out") == {name: f"{OISEAUX}\n".encode()}


def test_among_other_files_it_is_left_out_or_is_one_bad_item(translate):
    Path("in").mkdir()
    for name in "a.png", "b.rst", "c.txt":
        Path("in", name).write_text(f"{BIRDS}\n")
    assert "in/a.png, in/b.rst" in cli(*translate, "--input=in", "-ofolder/").stderr
    assert "2 of 3 items failed" in refusal(*translate, "--input=in/*", "-opattern/")
    errors = load_table("pattern/unity-errors.jsonl")
    assert [error["item"] for error in errors] == ["in/a.png", "in/b.rst"]
    Path("pattern/unity-errors.jsonl").unlink()
    assert files_under("pattern") == files_under("folder") == {"c.txt": f"{OISEAUX}\n".encode()}
    assert "a.png: a .png file" in refusal(*translate, "--input=in/*", "-oall.txt")


def test_a_corpus_may_be_named_after_its_language(translate, tiny_file):
    for name in "train.en", "train.cs":
        Path(name).write_text(f"{BIRDS}\n")
    assert cli(*translate, "--input=train.en").stdout == f"{OISEAUX}\n"
    assert "source code" in refusal(*translate, "--input=train.cs")
    assert "no language 'Czech'" in refusal(*translate, "--input=train.cs", "--from=Czech")
    assert cli("score", tiny_file(), "train.en", "train.cs", "--to=fra").stdout.count("\n") == 1


@pytest.mark.parametrize(
    "command",
    [
        "score MODEL NAME NAME --to=fra",
        "embed MODEL --input NAME -oout.npy",
        "calibrate MODEL --input NAME -oout",
        "compare MODEL MODEL --input NAME",
    ],
)
@pytest.mark.parametrize(("name", "status"), [("a.json", 1), ("a.srt", 2), ("a.xlsx", 1)])
def test_commands_that_read_lines(command, name, status, tiny_file):
    Path(name).write_text(f"{BIRDS}\n")
    words = [{"MODEL": tiny_file(), "NAME": name}.get(word, word) for word in command.split()]
    assert ("--plain-lines" in cli(*words, status=status).stderr) == (name != "a.xlsx")
    assert list(files_under(".")) == [name]


def test_text_is_not_written_under_the_name_of_another_format(translate):
    Path("a.txt").write_text(BIRDS)
    for source in BIRDS, "--input=a.txt":
        assert "not a .xlsx file" in refusal(*translate, source, "-oout.xlsx")
    assert list(files_under(".")) == ["a.txt"]


@pytest.mark.parametrize("output", [[], ["-o-"]])
def test_a_table_is_printed_as_a_table(output, translate):
    Path("a.csv").write_text(f'id,en\n"1,2",{BIRDS}\n')
    command = *translate, "--input=a.csv", "--field=en", *output
    assert cli(*command).stdout == f'id,en,translation\n"1,2",{BIRDS},{OISEAUX}\n'
    assert cli(*command, "--to=fra,deu").stdout.startswith("id,en,translation_fra,translation_deu")
    Path("a.csv").write_text("id,en\n1,2,3\n4,5\n")
    result = cli(*command, status=1)
    assert result.stdout == "id,en,translation\n1,2,,3\n4,5,5\n"
    assert "Failed: a.csv, line 2" in result.stderr and "jsonl" not in result.stderr
    assert list(files_under(".")) == ["a.csv"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input=a.csv Red", "--plain-lines"),
        ("--input=a.md --json", "--plain-lines"),
        ("--input=a.csv --input=a.md", "an output of its own"),
        ("--input=a.parquet", "cannot be printed"),
        ("--input=a.csv --resume", "--resume needs -o"),
        ("Red --glossary=a.csv --glossary=b.csv", "was given a.csv, b.csv"),
    ],
)
def test_what_would_be_misread_or_dropped_is_refused(flags, message, translate):
    for name in "a.csv", "a.md", "a.parquet":
        Path(name).write_text("a,b\n")
    assert message in cli(*translate, *flags.split(), status=2).stderr
