"""Jobs and the stage on a Ray cluster of this machine. `make test-ray` runs these."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.helpers.job_inputs import (
    BIRDS,
    CLIPS,
    ENGLISH,
    OISEAUX,
    files_under,
    mixed_rows,
    save_table,
)
from tests.support import cli, installed, program, refusal, run
from unity_ggml.jobs.ray_session import ray_session
from unity_ggml.ray import Translator

pytestmark = pytest.mark.skipif(
    not os.environ.get("UNITY_TEST_RAY") or not importlib.util.find_spec("ray"),
    reason="needs Ray, and starts clusters (make test-ray)",
)


def workers_of(process):
    """The ids of the stage's workers in the cluster that `process` started."""
    import psutil  # Ray brings its own.

    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if "MapWorker" in " ".join(child.cmdline()):
                found.append(child.pid)
        except psutil.Error:
            continue
    return found


def test_the_output_is_that_of_one_process_when_a_worker_is_killed(translate):
    import ray  # noqa: F401

    save_table("in.parquet", mixed_rows(8000, 0.5))
    command = *translate, "--input=in.parquet", "--to-field=to"
    alone = refusal(*command, "-oalone/out.parquet")

    arguments = [installed("unity-ggml"), *map(str, command), "-oray/out.parquet"]
    arguments += ["--ray-workers=2", "--ray"]
    results = Path("ray/.out.parquet.job/results")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while not results.exists() or results.stat().st_size == 0:
            assert process.poll() is None
            time.sleep(0.01)
        workers = workers_of(process)
        os.kill(workers[0], signal.SIGKILL)
        num_batches_done = results.read_bytes().count(b"\n")
        messages = process.stderr.read()
    assert len(workers) == 2 and num_batches_done < 20
    assert messages == alone.replace("alone/", "ray/")
    assert files_under("ray") == files_under("alone")


def test_a_local_cluster_uses_only_loopback(translate):
    Path("in.txt").write_text(f"{BIRDS}\n")
    strace = program("strace"), "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", "trace"
    run(*strace, installed("unity-ggml"), *translate, "--input=in.txt", "--to=fra", "-oo", "--ray")
    assert Path("o").read_text() == f"{OISEAUX}\n"
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', Path("trace").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.fixture(scope="module")
def cluster():
    with ray_session(num_cpus=2):
        import ray

        yield ray


def test_a_job_of_files_on_a_running_cluster(cluster, translate):
    Path("in").mkdir()
    Path("in/a.md").write_text(f"# {BIRDS}\n")
    Path("in/b.txt").write_text(f"{BIRDS}\n")
    Path("in/bad.wav").write_text("not sound")
    shutil.copy(CLIPS[0], "in/c.wav")
    command = *translate, "--input=in", "--to=fra,deu"
    cli(*command, "-oalone", status=1)
    address = cluster.get_runtime_context().gcs_address
    run(installed("unity-ggml"), *command, "-oray", "--ray", address, status=1)
    assert len(files_under("ray")) == 7 and files_under("ray") == files_under("alone")


@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "pyarrow"])
def test_the_stage(batch_format, cluster, tiny_file, model):
    texts = [*ENGLISH, None, "a\0b"]
    arguments = {"model": tiny_file(), "src_lang": "eng", "tgt_lang": ["fra", "deu"]}
    rows = (
        cluster.data.from_items([{"id": i, "text": text} for i, text in enumerate(texts)])
        .map_batches(
            Translator,
            fn_constructor_kwargs=arguments,
            batch_size=4,
            batch_format=batch_format,
            compute=cluster.data.ActorPoolStrategy(size=2),
            num_cpus=1,
        )
        .take_all()
    )
    rows.sort(key=lambda row: row["id"])
    for language in "fra", "deu":
        expected = model.translate(ENGLISH, src_lang="eng", tgt_lang=language)
        assert [row[f"translation_{language}"] for row in rows] == [*expected, "", ""]
    assert [row["id"] for row in rows if row["error"]] == [len(texts) - 1]


def test_the_stage_on_recordings(tiny_file, model):
    stage = Translator(tiny_file(), field="path", audio=True, tgt_lang="deu")
    batch = stage({"path": [str(CLIPS[0]), "missing.wav"]})
    assert list(batch["translation"]) == [model.translate_audio(CLIPS[0], tgt_lang="deu"), ""]
    assert batch["error"][0] == "" and "No such file" in batch["error"][1]
