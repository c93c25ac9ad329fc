"""Whatever goes wrong with one item, it fails alone. What is no item's fault ends the job."""

import signal
from pathlib import Path

import pytest

from tests.helpers.interruptions import deadly_environment
from tests.helpers.job_inputs import BIRDS, OISEAUX, files_under, load_table
from tests.support import cli, installed, refusal, run
from unity_ggml import DeviceError, FileChangedError, LoadedModel
from unity_ggml.jobs.parts import TableCopy
from unity_ggml.media.documents import files

OUTPUTS = {"a.md": f"{OISEAUX}\n".encode(), "z.txt": f"{OISEAUX}\n".encode()}


@pytest.fixture
def job(translate):
    Path("in").mkdir()
    for name in OUTPUTS:
        Path("in", name).write_text(f"{BIRDS}\n")
    return *translate, "--input=in", "--to=fra", "-oout/", "--resume"


def only_error():
    found = files_under("out")
    del found["unity-errors.jsonl"]
    assert found == OUTPUTS
    [record] = load_table("out/unity-errors.jsonl")
    return record["file"], record["error"]


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ValueError("too many digits"), "too many digits (ValueError)"),
        (RecursionError("too deep"), "too deep (RecursionError)"),
        (MemoryError(), "out of memory"),
    ],
)
@pytest.mark.parametrize("step", ["parsing", "counting", "writing"])
def test_anything_that_an_item_raises(step, error, cause, job, monkeypatch):
    name = "bad.html" if step == "parsing" else "bad.csv"
    Path("in", name).write_text("text\n1\n")
    if step == "parsing":
        monkeypatch.setattr(f"{files.__package__}.html.translate", raising(error))
    else:
        monkeypatch.setattr(TableCopy, "items" if step == "counting" else "write", raising(error))
    assert "1 of 3 items failed" in refusal(*job)
    assert only_error() == (f"{'out' if step == 'writing' else 'in'}/{name}", cause)


def test_resuming_gets_past_a_file_on_which_the_process_dies(job):
    Path("in/deadly.md").write_text(f"{BIRDS}\n")
    environment = deadly_environment()
    run(installed("unity-ggml"), *job, status=-signal.SIGKILL, env=environment)
    run(installed("unity-ggml"), *job, status=1, env=environment)
    assert only_error() == ("in/deadly.md", "the process that ran it died, with status -9")


def test_resuming_gets_past_a_line_on_which_the_process_dies(translate):
    Path("in.txt").write_text(f"{BIRDS}\ndeadly\n42\n")
    command = installed("unity-ggml"), *translate, "--input=in.txt", "--to=fra", "-oo", "--resume"
    environment = deadly_environment()
    run(*command, status=-signal.SIGKILL, env=environment)
    assert "line 2: the process that ran it died" in run(*command, status=1, env=environment).stderr
    assert Path("o").read_text() == f"{OISEAUX}\n\n42\n"


@pytest.mark.parametrize("kind", [DeviceError, FileChangedError])
@pytest.mark.parametrize("flags", ["--input=in/a.md", "--input=in/z.txt", "--audio=a.wav"])
@pytest.mark.parametrize("languages", ["fra", "fra,deu"])
def test_a_failure_of_the_model_is_blamed_on_no_item(
    kind, flags, languages, job, translate, monkeypatch
):
    for name in "translate", "translate_each", "translate_each_to", "translate_streams":
        monkeypatch.setattr(LoadedModel, name, raising(kind("it broke")))
    message = refusal(*translate, flags, "--to", languages, "-oout/")
    assert message.endswith("it broke\n") and "Failed" not in message
    assert files_under("out") == {}


def test_a_refused_line_makes_no_other_run_again(translate, monkeypatch):
    Path("in.txt").write_text(f"{BIRDS}\n{'red ' * 5000}\n{BIRDS}\n")
    sizes, translate_each = [], LoadedModel.translate_each

    def record(model, texts, **options):
        sizes.append(len(texts))
        return translate_each(model, texts, **options)

    monkeypatch.setattr(LoadedModel, "translate_each", record)
    for output in "-", "out.txt":
        cli(*translate, "--input=in.txt", "--raw", "--to=fra", "-o", output, status=1)
    assert sizes == [3, 3]
