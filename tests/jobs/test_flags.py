"""A job lists the items that need a look, and says where each is."""

from pathlib import Path

from tests.helpers.job_inputs import BIRDS, files_under, load_table, save_table
from tests.support import cli

CUT = "the output was cut by the length limit"


def test_each_flag_has_its_place(translate):
    Path("in").mkdir()
    Path("in/a.txt").write_text(f"1\n{BIRDS}\n")
    Path("in/b.md").write_text(f"# 1\n\n{BIRDS}\n")
    for name in "in/c.csv", "in/d.parquet":
        save_table(name, [{"title": "1", "body": "2"}, {"title": "3", "body": BIRDS}])
    command = *translate, "--input=in", "--field=title", "--field=body", "--to=fra", "-oout/"
    log = cli(*command, "--max-length=2").stderr
    assert "4 of 11 items need a look; out/unity-flags.jsonl lists them" in log
    flags = load_table("out/unity-flags.jsonl")
    assert {flag.pop("warning") for flag in flags} == {CUT}
    assert flags == [
        {"item": "in/a.txt, line 2", "file": "in/a.txt", "line": 2},
        {"item": "in/b.md", "file": "in/b.md", "line": 3},
        {"item": "in/c.csv, line 3, body", "file": "in/c.csv", "line": 3, "field": "body"},
        {"item": "in/d.parquet, row 2, body", "file": "in/d.parquet", "row": 2, "field": "body"},
    ]
    cli(*translate, "--input=out", "--field=title", "--output-field=again", "--to=fra", "-oagain/")
    cli(*command, "--overwrite")
    assert "unity-flags.jsonl" not in files_under("out")


def test_every_kind_of_warning_in_every_language(translate, model):
    texts = [BIRDS, "Three %s birds sing.", "語" * 30, "Red red red red red red red red red red."]
    Path("in.txt").write_text("\n".join(texts), encoding="utf-8")
    cli(*translate, "--input=in.txt", "--to=fra,deu", "-o{lang}.txt")
    expected = [
        (line, language, warning)
        for line, text in enumerate(texts, 1)
        for language in ("fra", "deu")
        for warning in model.translate(text, src_lang="eng", tgt_lang=language).warnings
    ]
    flags = load_table("fra,deu.txt.flags.jsonl")
    assert [(flag["line"], flag["language"], flag["warning"]) for flag in flags] == expected
    assert len({warning for _, _, warning in expected}) >= 2


def test_score_and_embed_flag_what_they_read_in_part(tiny_file):
    Path("a.txt").write_text(f"{BIRDS}\n{'red ' * 5000}\n{BIRDS} 語\n", encoding="utf-8")
    cli("score", tiny_file(), "a.txt", "a.txt", "--to=fra", "--truncate", "-oout.tsv")
    cli("embed", tiny_file(), "--input=a.txt", "--truncate", "-oout.npy")
    for output in "out.tsv", "out.npy":
        assert [
            (flag["line"], flag["warning"]) for flag in load_table(f"{output}.flags.jsonl")
        ] == [
            (2, "only its start was read"),
            (3, "the model lacks some of its characters"),
        ]
