"""Jobs over text files, folders, patterns and recordings."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.helpers.job_inputs import BIRDS, CLIPS, OISEAUX, files_under, load_table
from tests.support import cli, refusal
from unity_ggml.model import LoadedModel


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_bad_line_keeps_its_place(translate):
    lines = [BIRDS.encode(), b"caf\xe9", b"1" * 2_500_000, b"", b"42"]
    Path("in.txt").write_bytes(b"\r\n".join(lines))
    command = *translate, "--input=in.txt", "--encoding=utf-8", "--to=fra", "-oout.txt"
    assert "Failed: in.txt, line 2: this is not UTF-8" in refusal(*command)
    assert Path("out.txt").read_text() == f"{OISEAUX}\n\n\n\n42\n"
    errors = load_table("out.txt.errors.jsonl")
    assert [error["item"] for error in errors] == ["in.txt, line 2", "in.txt, line 3"]

    Path("in.txt").write_bytes(b"caf\xe9\n")
    refusal(*command)
    assert Path("out.txt").read_text().startswith(OISEAUX)  # Nothing better could replace it.
    Path("in.txt").write_text("42\n")
    cli(*command)
    assert files_under(".") == {"in.txt": b"42\n", "out.txt": b"42\n"}


def test_a_text_that_the_model_refuses_spoils_no_other(translate):
    Path("in.txt").write_text(f"{BIRDS}\n{'red ' * 5000}\n{BIRDS}\n")
    assert "line 2: a text has" in refusal(*translate, "--input=in.txt", "--raw", "--to=fra", "-oo")
    assert Path("o").read_text() == f"{OISEAUX}\n\n{OISEAUX}\n"


def test_each_language_gets_a_file(translate):
    write_files({"a.txt": f"{BIRDS}\n", "b.txt": "42\n"})
    assert "out.{lang}.txt" in refusal(*translate, "--input=?.txt", "--to=fra,deu", "-oout.txt")
    cli(*translate, "--input=?.txt", "--to=fra,deu", "-oout.{lang}.txt")
    for language in "fra", "deu":
        expected = cli(*translate, BIRDS, "42", "--to", language).stdout
        assert Path(f"out.{language}.txt").read_text() == expected


def test_several_languages_share_one_call(translate, monkeypatch):
    write_files({"in/a.txt": f"{BIRDS}\n", "in/b.md": f"# Two *red* cats sleep.\n\n{BIRDS}\n"})
    for language in "fra", "de":
        cli(*translate, "--input=in", "--to", language, f"-oapart/{language}/")
    calls, translate_each_to = [], LoadedModel.translate_each_to

    def record(model, texts, languages, **options):
        calls.append((len(texts), languages))
        return translate_each_to(model, texts, languages, **options)

    monkeypatch.setattr(LoadedModel, "translate_each_to", record)
    cli(*translate, "--input=in", "--to=fra,de", "-otogether/")
    assert files_under("together") == files_under("apart")
    assert calls == [(1, ["fra", "de"]), (2, ["fra", "de"])]


def test_folders_of_languages_inside_the_input_are_not_input(translate):
    write_files({"docs/a.txt": "1\n", "elsewhere/b.txt": "2\n"})
    Path("docs/link").symlink_to("../elsewhere")
    for _ in range(2):
        assert "docs/link" in cli(*translate, "--input=docs", "--to=fra,deu", "-odocs").stderr
        assert set(files_under("docs")) == {"a.txt", "fra/a.txt", "deu/a.txt"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_lines_become_a_table(suffix, translate):
    write_files({"in.txt": f"{BIRDS}\n=1+1\n"})
    cli(*translate, "--input=in.txt", "--to=fra", f"-oout.{suffix}")
    formula = "'=1+1" if suffix == "csv" else "=1+1"
    assert load_table(f"out.{suffix}") == [
        {"text": BIRDS, "translation": OISEAUX},
        {"text": formula, "translation": formula},
    ]


def test_a_folder_is_mirrored(translate):
    sources = {"a.txt": BIRDS, "deep/b.md": f"# {BIRDS}\n", "c.csv": f"text\n{BIRDS}\n"}
    others = {"bad.csv": "id\n1\n", "logo.png": "", ".hidden/d.txt": BIRDS}
    write_files({f"docs/{name}": text for name, text in (sources | others).items()})
    shutil.copy(CLIPS[0], "docs/e.wav")
    expected = {
        "a.txt": f"{OISEAUX}\n".encode(),
        "deep/b.md": f"# {OISEAUX}\n".encode(),
        "c.csv": f"text,translation\n{BIRDS},{OISEAUX}\n".encode(),
        "e.txt": cli(*translate, "--audio=docs/e.wav", "--to=fra").stdout_bytes,
    }
    for _ in range(2):  # The second run does not take the first's outputs for inputs.
        message = refusal(*translate, "--input=docs", "--to=fra", "-odocs/fra")
        assert "logo.png" in message and "bad.csv: has no field 'text'" in message
        found = files_under("docs/fra")
        assert b"docs/bad.csv" in found.pop("unity-errors.jsonl")
        assert found == expected

    cli(*translate, "--input=docs/d*/**/*.md", "--to=fra,deu", "-oout/")
    assert set(files_under("out")) == {"fra/deep/b.md", "deu/deep/b.md"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_recordings_become_a_table(suffix, translate, model):
    write_files({"clips/b.wav": "not sound"})
    shutil.copy(CLIPS[0], "clips/a.wav")
    shutil.copy(CLIPS[1], os.fsdecode(b"clips/c\xe9.wav"))
    assert "1 of 3" in refusal(*translate, "--audio=clips", "--to=deu", f"-oout.{suffix}")
    said = [model.translate_audio(clip, src_lang="eng", tgt_lang="deu") for clip in CLIPS[:2]]
    assert [(row["path"], row["translation"] or None) for row in load_table(f"out.{suffix}")] == [
        ("clips/a.wav", said[0]),
        ("clips/b.wav", None),
        ("clips/c\\xe9.wav", said[1]),
    ]
    [error] = load_table(f"out.{suffix}.errors.jsonl")
    assert error["item"] == "clips/b.wav" and "not a recording" in error["error"]


def test_recordings_become_subtitles(translate):
    cli(*translate, "--audio", CLIPS[0].with_name("*_eng.wav"), "--format=vtt", "-oout")
    assert files_under("out") == {
        f"{clip.stem}.vtt": cli(*translate, "--audio", clip, "--format=vtt").stdout_bytes
        for clip in CLIPS
    }


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--input=docs -odocs", 1, "is the input"),
        ("--input=docs/*.txt -odocs/a.txt", 1, "is the input"),
        ("--input=docs --input=more -oout/", 1, "both be written to out/a.txt"),
        ("--input=docs -oout.txt", 1, "needs an output of its own"),
        ("--input=docs/b.csv -oout.jsonl", 1, "keeps its format"),
        ("--input=docs/b.csv --json -oout.csv", 1, "--json is for text"),
        ("--input=docs/a.txt --field=en -oout", 1, "fields belong to tables"),
        ("--input=docs/a.txt --field=text", 1, "rename it to .tsv"),
        ("--input=*.mp3 -oout", 1, "found no files"),
        ("--input=docs/a.txt --to=fra,Klingon -o{lang}", 1, "Klingon"),
        ("--input=docs/a.txt --to=fra,fra -o{lang}", 2, "repeated"),
        ("--input=docs/a.txt --resume", 2, "--resume needs -o"),
        ("--input=- --resume -oout", 2, "--resume needs files"),
        ("--input=- -oout.csv", 2, "would be a table"),
        ("--input=docs/a.txt --json -oout.csv", 1, "--json writes JSON Lines"),
        ("--input=docs/a.txt --output-field=text -oout.csv", 1, "another --output-field"),
        ("--input=docs/a.txt --audio=a.wav -oout.csv", 1, "run them apart"),
        ("--input=docs --input=nested -oout/", 1, "out/a.txt would be both a file and a folder"),
        ("--input=docs", 1, "add -o FOLDER/"),
        ("--audio=docs", 1, "add -o FOLDER/"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(flags, status, message, translate):
    write_files({"docs/a.txt": BIRDS, "docs/b.csv": "text\n1\n", "more/a.txt": BIRDS})
    write_files({"nested/a.txt/b.txt": BIRDS})
    before = files_under(".")
    assert message in cli(*translate, "--to=fra", *flags.split(), status=status).stderr
    assert files_under(".") == before


@pytest.mark.parametrize(
    ("library", "flags", "advice"),
    [
        ("pyarrow", "--input=in.txt -oout.parquet", "pip install pyarrow"),
        ("pyarrow", "--input=in.parquet -oout/", "pip install pyarrow"),
        ("ray", "--input=in.txt -oout --ray", "pip install 'ray[data]'"),
    ],
)
def test_a_missing_library_is_named(library, flags, advice, translate, monkeypatch):
    write_files({"in.txt": BIRDS, "in.parquet": ""})
    monkeypatch.setitem(sys.modules, library, None)
    assert advice in refusal(*translate, "--to=fra", *flags.split())


def test_a_text_that_names_a_file_gets_a_warning(translate):
    Path("notes.txt").write_text(BIRDS)
    assert "use --input" in cli(*translate, "notes.txt", "--to=fra").stderr
    assert "use --input" in cli(*translate, "notes.txt", "--to=fra", "-oout", status=2).stderr
    Path("talk.mp4").touch()
    assert "use --audio" in cli(*translate, "talk.mp4", "--to=fra", "-oout", status=2).stderr
    assert cli(*translate, "1" * 300, "--to=fra").stderr == ""
