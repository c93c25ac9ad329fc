"""A table's header is the first row that has the named field, and its title stays above it."""

from pathlib import Path

import pytest

from tests.helpers.job_inputs import BIRDS, OISEAUX
from tests.support import cli, refusal


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "title",
    [
        "Report\n",
        "Report|\n|\n",
        "Birds, by colour\n",
        '"Smart" birds\n',
        '"Birds\nof 2024"|\n',
        "Text|\n",
        "Exported|2024-03-01\n",
        "Author|Jane\n\n",
        "Report|March\n",
        "Sales|by region|2024\n",
        "# One\n# Two\n" * 15,
    ],
)
def test_a_title_is_kept(title, separator, translate):
    def saved(text):
        return text.replace("|", separator).replace("\n", "\r\n").encode()

    Path("in.csv").write_bytes(saved(f"{title}id|text\n1|{BIRDS}\n"))
    cli(*translate, "--input=in.csv", "--to=fra", "--beam-size=1", "-oout.csv")
    expected = f"{title}id|text|translation\n1|{BIRDS}|{OISEAUX}\n"
    assert Path("out.csv").read_bytes() == saved(expected)


@pytest.mark.parametrize(("name", "header"), [("in.tsv", "id\ttext"), ("in.csv", "text")])
def test_a_row_under_a_title_is_named_by_its_line(name, header, translate):
    Path(name).write_text(f"Report\n{header}\n1,2\t3\t4\n5\n")
    assert f"{name}, line 3: it has" in refusal(*translate, "--input", name, "--to=fra")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Report\nid;type;body\n1;image;Red.\n2;text;Blue.\n", "it has 'id', 'type', 'body'"),
        ("name,type\ntitle,text\nage,number\n", "it has 'name', 'type'"),
        ("id,note\n1,text\n2,Red birds.\n", "it has 'id', 'note'"),
        ("word\napple\ntext\npear\n", "If the header is on line 3"),
        ("Report\n\nid;en\n1;Red, or blue, or green.\n", "it has 'id', 'en'"),
    ],
)
def test_data_is_not_taken_for_a_header(text, message, translate):
    Path("in.csv").write_text(text)
    assert message in refusal(*translate, "--input=in.csv", "--to=fra", "-oout.csv")


@pytest.mark.parametrize(
    "text", ["Report,March\nid,text\n1,Birds\n", f"Report\nBy Jane\ntext\n{BIRDS}\n"]
)
def test_the_rows_show_which_is_the_header(text, translate):
    Path("in.csv").write_text(text)
    printed = cli(*translate, "--input=in.csv", "--to=fra", "--beam-size=1").stdout
    assert printed.startswith(text.partition("text")[0] + "text,translation\n")
