"""`--ban` and `--glossary` reach every kind of `translate`."""

from pathlib import Path

import pytest

from tests.helpers.job_inputs import BIRDS, CLIPS, OISEAUX, files_under
from tests.support import cli, refusal
from unity_ggml.jobs.parts import Lines
from unity_ggml.native_loader import terms


@pytest.fixture(autouse=True)
def inputs():
    Path("in").mkdir()
    Path("in/terms.csv").write_text("en,fr,de\nbirds,Piafs,Spatzen\n")
    Path("in/a.txt").write_text(f"{BIRDS}\n")
    Path("in/b.md").write_text(f"{BIRDS}\n")
    Path("in/c.tsv").write_text(f"text\n{BIRDS}\n")


@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("--ban=bleus", {"ban": ["bleus"]}),
        ("--glossary=in/terms.csv", {"glossary": {"birds": "Piafs"}}),
    ],
)
def test_texts_documents_and_jobs_follow_them(flag, options, translate, model):
    expected = model.translate(BIRDS, src_lang="eng", tgt_lang="fra", **options)
    assert expected != OISEAUX
    for flags in [BIRDS], ["--input=in/a.txt"], ["--input=in/b.md", "-o-"]:
        assert cli(*translate, "--to=fra", flag, *flags).stdout == f"{expected}\n"
    cli(*translate, "--to=fra,deu", flag, "--input=in/?.*", "-oout/")
    assert Path("out/fra/a.txt").read_text() == Path("out/fra/b.md").read_text() == f"{expected}\n"
    assert Path("out/c.tsv").read_text().splitlines()[1].split("\t")[1] == expected


def test_a_glossary_is_read_and_indexed_once_for_many_files(translate, monkeypatch):
    Path("terms.tsv").write_text("en\tfr\tde\nbirds\tPiafs\tSpatzen\n")
    Path("many").mkdir()
    for number in range(30):
        Path(f"many/{number}.md").write_text("birds\n")
    indexed, index_of = [], terms._index_of
    monkeypatch.setattr(terms, "_index_of", lambda each: indexed.append(each) or index_of(each))
    cli(*translate, "--to=fra,deu", "--glossary=terms.tsv", "--input=many", "-oout/")
    assert indexed == [("birds", "Piafs"), ("birds", "Spatzen")]
    assert set(files_under("out").values()) == {b"Piafs\n", b"Spatzen\n"}


def test_a_glossary_that_a_program_changes_is_indexed_again(model):
    glossary = {"birds": "Piafs"}
    assert model.translate("birds", tgt_lang="fra", glossary=glossary) == "Piafs"
    glossary["birds"] = "Merles"
    assert model.translate("birds", tgt_lang="fra", glossary=glossary) == "Merles"


def test_a_glossary_in_the_input_folder_is_not_translated(translate):
    cli(*translate, "--to=fra", "--glossary=in/terms.csv", "--input=in", "-oout/")
    assert set(files_under("out")) - {"unity-flags.jsonl"} == {"a.txt", "b.md", "c.tsv"}


@pytest.mark.parametrize("source", [BIRDS, "--input=in/a.txt", "--input=in/b.md"])
def test_no_output_replaces_the_glossary(source, translate):
    Path("terms").write_text("birds,Piafs\n")
    assert "is the input" in refusal(*translate, "--to=fra", "--glossary=terms", source, "-oterms")
    assert Path("terms").read_text() == "birds,Piafs\n"


@pytest.mark.parametrize("flag", ["--raw", f"--audio={CLIPS[0]}"], ids=["raw", "audio"])
def test_a_glossary_is_refused_where_it_cannot_work(flag, translate):
    command = *translate, "--to=fra", "--glossary=in/terms.csv", "--input=in/a.txt", "-oout"
    assert "--glossary cannot be used" in cli(*command, flag, status=2).stderr


def test_a_job_is_not_resumed_with_other_terms(translate, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    command = *translate, "--to=fra", "--glossary=in/terms.csv", "--input=in/a.txt", "-oout"
    with monkeypatch.context() as patch:
        patch.setattr(Lines, "write", interrupt)
        cli(*command, status=1)
    assert "ban has changed" in refusal(*command, "--resume", "--ban=bleus")
    Path("in/terms.csv").write_text("birds,Moineaux\n")
    assert "glossary has changed" in refusal(*command, "--resume")
    Path("in/terms.csv").write_text("de;en;fr\nSpatzen;birds;Piafs\n")  # The same terms.
    assert "Resuming after 1" in cli(*command, "--resume").stderr
