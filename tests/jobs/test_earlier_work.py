"""What people have written in an earlier output is kept, or the command is refused."""

import shutil
from pathlib import Path

import polib
import pytest

from tests.helpers.job_inputs import BIRDS, CLIPS, OISEAUX, load_table, save_table
from tests.support import cli, refusal
from unity_ggml import translate_document
from unity_ggml.jobs.parts import WholeFile

TEMPLATE = f'msgid "Red."\nmsgstr ""\n\nmsgid "{BIRDS}"\nmsgstr ""\n'
KEPT = {"Red.": "Écarlate.", BIRDS: OISEAUX}


def save_reviewed(name, language="fr", charset="UTF-8", translation="Écarlate."):
    header = f"Language: {language}\\nContent-Type: text/plain; charset={charset}\\n"
    text = f'msgid ""\nmsgstr "{header}"\n\n# Checked.\nmsgid "Red."\nmsgstr "{translation}"\n'
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.replace("\n", "\r\n").encode(charset))


def translations(name):
    return {entry.msgid: entry.msgstr for entry in polib.pofile(name)}


@pytest.fixture(autouse=True)
def template():
    Path("x.pot").write_text(TEMPLATE)


@pytest.mark.parametrize("flags", [[], ["--resume"]], ids=["alone", "job"])
def test_a_catalog_keeps_its_translations_and_its_bytes(flags, translate):
    save_reviewed("x.po")
    before = Path("x.po").read_bytes()
    cli(*translate, "--input=x.pot", "--to=fra", "-ox.po", *flags)
    assert translations("x.po") == KEPT
    assert Path("x.po").read_bytes().startswith(before)


def test_from_python(model):
    save_reviewed("x.po")
    translate_document(model, "x.pot", "x.po", tgt_lang="fra")
    assert translations("x.po") == KEPT


def test_each_language_of_a_folder_keeps_its_own(translate):
    Path("in").mkdir()
    Path("in/x.po").write_text(TEMPLATE)
    save_reviewed("out/fra/x.po")
    save_reviewed("out/deu/x.po", "de", translation="Purpur.")
    cli(*translate, "--input=in", "--to=fra,deu", "-oout/")
    assert translations("out/fra/x.po") == KEPT
    assert translations("out/deu/x.po")["Red."] == "Purpur."


def test_a_review_made_while_a_job_was_stopped(translate, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    command = *translate, "--input=x.pot", "--to=fra", "-ox.po", "--resume"
    with monkeypatch.context() as patch:
        patch.setattr(WholeFile, "write", interrupt)
        cli(*command, status=1)
    save_reviewed("x.po")
    assert "Resuming after 1" in cli(*command).stderr
    assert translations("x.po") == KEPT


def test_a_catalog_is_read_in_its_own_encoding(translate):
    save_reviewed("x.po", charset="ISO-8859-1")
    command = *translate, "--input=x.pot", "--to=fra", "-ox.po"
    assert "--encoding" in refusal(*command)
    for _ in range(2):  # The second run finds it in UTF-8.
        cli(*command, "--encoding=windows-1252")
        assert translations("x.po") == KEPT


@pytest.mark.parametrize(
    "flags",
    [
        "Red",
        "--input=x.pot --raw",
        "--input=x.pot --plain-lines",
        "--input=x.pot --to=deu",
        "--input=x.pot --to=deu --resume",
    ],
)
def test_nothing_else_replaces_a_catalog(flags, translate):
    save_reviewed("x.po")
    before = Path("x.po").read_bytes()
    refusal(*translate, "--to=fra", *flags.split(), "-ox.po")
    assert Path("x.po").read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("review", "message"),
    [({"translation": "Trois merles."}, "another translation in"), ({"ok": "yes"}, "field 'ok'")],
)
def test_a_corrected_table_is_not_replaced(suffix, review, message, translate):
    source, output = f"in.{suffix}", f"out.{suffix}"
    command = *translate, "--input", source, "--to=fra", "--beam-size=1", "-o", output
    for texts in [BIRDS, "1"], ["2", BIRDS]:  # A source may change.
        save_table(source, [{"text": text} for text in texts])
        cli(*command)
    rows = load_table(output)
    reviewed = [rows[1] | review]
    save_table(output, reviewed)
    assert message in refusal(*command)
    assert load_table(output) == reviewed
    assert "Resuming after 2" in cli(*command, "--resume", "--overwrite").stderr
    assert load_table(output) == rows


def test_a_correction_that_excel_saved_in_its_own_way(translate):
    Path("in.txt").write_text(f"{BIRDS}\n")
    Path("out.csv").write_bytes(f"text;translation\r\n{BIRDS};Trois bêtes.\r\n".encode("cp1252"))
    assert "in line 2" in refusal(*translate, "--input=in.txt", "--to=fra", "-oout.csv")


def test_subtitles_beside_a_recording(translate):
    Path("talks").mkdir()
    shutil.copy(CLIPS[0], "talks/a.wav")
    Path("talks/a.srt").write_text("By hand.")
    command = *translate, "--audio=talks", "--format=srt", "--beam-size=1", "-otalks"
    assert "a.srt is already beside it" in refusal(*command)
    assert Path("talks/a.srt").read_text() == "By hand."
    cli(*command, "--overwrite")
    assert "-->" in Path("talks/a.srt").read_text()


@pytest.mark.parametrize("flags", [[], ["--format=srt"], ["--json"]])
def test_a_job_beside_its_recordings_can_run_again(flags, translate):
    Path("talks").mkdir()
    shutil.copy(CLIPS[0], "talks/a.wav")
    command = *translate, "--audio=talks", *flags, "--beam-size=1", "-otalks"
    cli(*command)
    first = {path: path.read_bytes() for path in Path("talks").iterdir()}
    cli(*command)
    assert {path: path.read_bytes() for path in Path("talks").iterdir()} == first
    assert len(first) == 2
