"""A job that is interrupted and resumed gives the bytes of one that is not."""

import errno
import json
import os
import random
import re
import signal
from pathlib import Path

import pytest
from filelock import FileLock

from tests.helpers.interruptions import ctrl_c_after, killed_after
from tests.helpers.job_inputs import (
    BIRDS,
    CLIPS,
    ENGLISH,
    OISEAUX,
    files_under,
    load_table,
    mixed_rows,
    save_table,
)
from tests.support import cli, installed, refusal, run
from unity_ggml.formats import UnityError
from unity_ggml.jobs import Request, Settings, Watcher, run_job
from unity_ggml.jobs.journal import Journal
from unity_ggml.jobs.parts import Lines

RESULTS = Path(".out.txt.job/results")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_job_that_is_killed_at_random_moments(suffix, translate):
    save_table(f"in.{suffix}", mixed_rows(6000, 0.03))
    command = *translate, f"--input=in.{suffix}", "--to-field=to", "--beam-size=1", "--resume"
    refusal(*command, f"-owhole/out.{suffix}")

    generator = random.Random(0)
    job = installed("unity-ggml"), *command, f"-okilled/out.{suffix}"
    for _ in range(3):
        environment = killed_after(
            Journal, "append", generator.randint(1, 4), generator.random() / 200
        )
        run(*job, status=-signal.SIGKILL, env=environment)
    assert "Resuming after" in refusal(*command, f"-okilled/out.{suffix}")
    assert files_under("killed") == files_under("whole")


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("score a.txt b.txt --to=fra", "out.tsv"),
        ("score a.txt b.txt --to=fra", "out.jsonl"),
        ("embed --input=a.txt --input=b.txt", "out.npy"),
        ("embed --input=a.txt", "out.parquet"),
        ("embed --input=a.txt --pooling=none", "out.parquet"),
        ("embed --audio-list=clips.txt", "out.npy"),
    ],
)
def test_score_and_embed_outlive_a_kill(flags, name, tiny_file):
    generator = random.Random(0)
    lines = [f"{BIRDS} 語", "a\0", *generator.choices(ENGLISH, k=1500)]
    Path("a.txt").write_text("\n".join(lines), encoding="utf-8")
    Path("b.txt").write_text(f"{OISEAUX}\n" * len(lines))
    Path("clips.txt").write_text("\n".join(["missing.wav", *map(str, CLIPS * 10)]))
    task, *rest = flags.split()
    command = task, tiny_file(), *rest, "--threads=1", "--resume"
    refusal(*command, f"-owhole/{name}")

    job = installed("unity-ggml"), *command, f"-okilled/{name}"
    run(*job, status=-signal.SIGKILL, env=killed_after(Journal, "append", 1))
    num_done, num_items = re.findall(
        r"Resuming after (\S+) of (\S+)", refusal(*command, f"-okilled/{name}")
    )[0]
    assert num_done != num_items
    assert files_under("killed") == files_under("whole")
    reports = {f"{name}.errors.jsonl", *[f"{name}.flags.jsonl"] * ("clips" not in flags)}
    assert set(files_under("whole")) == {name, *reports}


def test_score_and_embed_resume_only_their_own_job(tiny_file, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("a.txt").write_text(f"{BIRDS}\n")
    Path("b.txt").write_text(f"{OISEAUX}\n")
    score = "score", tiny_file(), "--to=fra", "--resume"
    embed = "embed", tiny_file(), "--resume", "-oout.npy"
    monkeypatch.setattr("unity_ggml.jobs.run._draft_outputs", interrupt)
    cli(*score, "a.txt", "b.txt", "-oout", status=1)
    cli(*embed, "--input=a.txt", status=1)
    assert "a.txt has changed" in refusal(*score, "b.txt", "a.txt", "-oout")
    assert "json has changed" in refusal(*score, "a.txt", "b.txt", "-oout", "--json")
    assert "layer has changed" in refusal(*embed, "--input=a.txt", "--layer=1")
    for command in (*score, "a.txt", "b.txt"), (*score, "a.txt", "-", "-oout"), (*embed, BIRDS):
        assert "--resume needs" in cli(*command, status=2).stderr


@pytest.fixture
def interrupted(translate):
    """The command of a job that got Ctrl-C after two of its three batches."""
    Path("in.txt").write_text("".join(f"{BIRDS if n % 99 == 0 else n}\n" for n in range(600)))
    command = *translate, "--input=in.txt", "--to=fra", "--json", "-oout.txt"
    with ctrl_c_after(512):
        assert "with --resume" in cli(*command, status=1).stderr
    assert not Path("out.txt").exists()
    return command


def test_a_journal_that_is_cut_or_damaged_anywhere(interrupted):
    saved = files_under(RESULTS.parent)
    data = saved["results"]
    expected = cli(*interrupted[:-1]).stdout_bytes
    generator = random.Random(0)
    for at in 0, data.index(b"\n"), len(data) - 1, *generator.sample(range(len(data)), 2):
        for damaged in data[:at], data[:at] + b"\0" + data[at + 1 :]:
            RESULTS.parent.mkdir(exist_ok=True)
            RESULTS.with_name("job.json").write_bytes(saved["job.json"])
            RESULTS.write_bytes(damaged)
            cli(*interrupted, "--resume")
            assert Path("out.txt").read_bytes() == expected


def test_damaged_vectors_are_computed_again(tiny_file, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("in.txt").write_text(f"{BIRDS}\n" * 300)
    command = "embed", tiny_file(), "--input=in.txt", "--threads=1", "--resume"
    cli(*command, "-owhole.npy")
    results = Path(".out.npy.job/results")
    for ending in b"", b"\xff" * 4:
        with monkeypatch.context() as patch:
            patch.setattr("unity_ggml.jobs.run._draft_outputs", interrupt)
            cli(*command, "-oout.npy", status=1)
        results.write_bytes(results.read_bytes()[:-4] + ending)
        assert "Resuming after 256 of 300" in cli(*command, "-oout.npy").stderr
        assert Path("out.npy").read_bytes() == Path("whole.npy").read_bytes()


def test_earlier_warnings_are_repeated(translate, monkeypatch):
    Path("in.txt").write_text(f"1\n{BIRDS}\n")
    command = *translate, "--input=in.txt", "--to=fra", "--max-length=2", "-oout.txt", "--resume"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Lines, "write", interrupt)
        assert "Warning: in.txt, line 2: " in cli(*command, status=1).stderr
    log = cli(*command).stderr
    assert "Resuming after 2 of 2" in log
    assert [flag["line"] for flag in load_table("out.txt.flags.jsonl")] == [2]
    assert "Warning: in.txt, line 2: " in log


def test_a_change_is_refused_and_loses_nothing(interrupted, tiny_file):
    command, saved = [*interrupted, "--resume"], RESULTS.read_bytes()
    assert "add --resume" in refusal(*interrupted)
    assert "beam_size has changed from its default to 2" in refusal(*command, "--beam-size=2")
    assert "tgt_lang has changed" in refusal(*command, "--to=deu")
    assert "model has changed" in refusal("translate", tiny_file("q8_0"), *command[2:])
    with FileLock(RESULTS.with_name("lock")):
        assert "another process" in refusal(*command)

    header = RESULTS.with_name("job.json")
    for path, changed, message in [
        (Path("in.txt"), Path("in.txt").read_text().replace("599", "598"), "in.txt has changed"),
        (header, json.dumps({"version": 1}), "has version 1"),
        (header, json.dumps({"version": 2, "program": "0.0"}), "started by unity-ggml 0.0"),
        (header, "{", "is damaged"),
    ]:
        original = path.read_text()
        path.write_text(changed)
        assert message in refusal(*command)
        path.write_text(original)

    assert RESULTS.read_bytes() == saved
    assert "after 512 of 600" in cli(*command, "--threads=2", "--batch-size=3").stderr


@pytest.mark.parametrize("step", [(Journal, "append"), (Lines, "write")])
def test_a_full_disk_loses_nothing(step, interrupted, monkeypatch):
    Path("out.txt").write_text("earlier")
    original = getattr(*step)

    def fill_the_disk(*arguments):
        original(*arguments)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(*step, fill_the_disk)
        assert "the disk is full; make room" in refusal(*interrupted, "--resume")
    assert Path("out.txt").read_text() == "earlier"
    assert set(files_under(RESULTS.parent)) <= {"job.json", "results", "lock"}
    cli(*interrupted, "--resume")
    assert Path("out.txt").read_bytes() == cli(*interrupted[:-1]).stdout_bytes


@pytest.mark.parametrize("edited", ["2\n" * 600, "2\n"], ids=["other text", "shorter"])
def test_an_input_that_is_edited_during_the_job_leaves_no_trace(edited, tiny_file, model):
    original = "1\n" * 600
    Path("in.txt").write_text(original)

    class Editor(Watcher):
        def progress(self, num_done, num_items):
            if num_done == 0:
                Path("in.txt").write_text(edited)

    request = Request(tiny_file(), "out.txt", ["in.txt"], settings=Settings(["fra"]))
    with pytest.raises(UnityError, match=r"in\.txt: the file changed"):
        run_job(request, model, watcher=Editor())
    Path("in.txt").write_text(original)
    run_job(request, model, resume=True)
    assert Path("out.txt").read_text() == original


def test_a_job_from_python_reports_its_progress(tiny_file, model):
    Path("in.txt").write_text("1\n" * 300)
    seen = []

    class Recorder(Watcher):
        def progress(self, num_done, num_items):
            seen.append((num_done, num_items))

    request = Request(tiny_file("f32", "gguf"), "out.txt", ["in.txt"], settings=Settings(["fra"]))
    assert run_job(request, model, watcher=Recorder()).num_failed == 0
    assert seen == [(0, 300), (256, 300), (300, 300)]
    assert Path("out.txt").read_text() == "1\n" * 300


def test_a_log_gets_the_rate_and_the_time_left(translate, monkeypatch):
    monkeypatch.setattr("unity_ggml.cli.display._LOG_SECONDS", 0)
    Path("in.txt").write_text("1\n" * 300)
    first_line = cli(*translate, "--input=in.txt", "--to=fra", "-oout").stderr.splitlines()[0]
    assert first_line.startswith("256 of 300 items, ") and first_line.endswith(" left")
