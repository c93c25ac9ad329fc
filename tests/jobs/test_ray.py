"""Jobs and the stage on a Ray cluster of this machine. `make test-ray` runs these."""

import importlib.util
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.helpers.interruptions import deadly_environment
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


def about_items(messages):
    return [line for line in messages.splitlines() if line.startswith(("Failed: ", "Warning: "))]


def test_the_output_is_that_of_one_process_when_a_worker_is_killed(translate):
    save_table("in.parquet", mixed_rows(8000, 0.1))
    Path("terms.tsv").write_text("en\tfr\tde\nbirds\tPiafs\tSpatzen\n")
    terms = "--glossary=terms.tsv", "--ban=rouges"
    command = *translate, "--input=in.parquet", "--to-field=to", *terms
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
    assert files_under("ray") == files_under("alone")
    assert any("Piafs" in str(row["translation"]) for row in load_table("ray/out.parquet"))
    assert process.returncode == 1 and "Traceback" not in messages
    assert about_items(messages) == about_items(alone)


def test_an_item_that_kills_its_worker_fails_alone(translate):
    Path("in").mkdir()
    for name in "a.md", "deadly.md", "z.md":
        Path("in", name).write_text(f"{BIRDS}\n")
    job = *translate, "--input=in", "--to=fra", "-oout/", "--ray-workers=1", "--ray"
    result = run(installed("unity-ggml"), *job, status=1, env=deadly_environment())
    assert "Failed: in/deadly.md: the process that ran it died" in result.stderr
    assert set(files_under("out")) == {"a.md", "z.md", "unity-errors.jsonl"}


def test_a_local_cluster_stays_on_loopback_and_each_worker_loads_once(translate, tiny_file):
    numbers = "1\n" * 3000  # Twelve batches.
    Path("in.txt").write_text(f"{numbers}{BIRDS}\n")
    strace = program("strace"), "-f", "--seccomp-bpf", "-etrace=connect,bind,openat", "-otrace"
    job = *translate, "--input=in.txt", "--to=fra", "-oo", "--ray-workers=2", "--ray"
    run(*strace, installed("unity-ggml"), *job)
    assert Path("o").read_text() == f"{numbers}{OISEAUX}\n"
    trace = Path("trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', trace))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    # Only the runtime opens a file with O_NONBLOCK. The command loads it too, to check options.
    loaders = re.findall(rf'^(\d+) .*{tiny_file().name}", O_RDONLY\|O_NONBLOCK', trace, re.M)
    assert len(loaders) == len(set(loaders)) == 3


def test_a_wrong_address_is_refused(translate):
    Path("in.txt").write_text("1\n")
    command = installed("unity-ggml"), *translate, "--input=in.txt", "--to=fra", "-oo", "--ray"
    assert "HOST:PORT" in run(*command, "127.0.0.1", status=1).stderr
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"cannot connect to Ray at {address}" in run(*command, address, status=1).stderr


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
    for clip in CLIPS:
        shutil.copy(clip, "in")
    command = *translate, "--input=in", "--to=fra,deu"
    cli(*command, "-oalone", status=1)
    address = cluster.get_runtime_context().gcs_address
    run(installed("unity-ggml"), *command, "-oray", "--ray-workers=1", "--ray", address, status=1)
    assert len(files_under("ray")) == 11 and files_under("ray") == files_under("alone")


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
