"""The runtime in a process that forks, runs short of memory, or has threads and a quota."""

import multiprocessing
import os
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.support import GOLDENS, installed, run
from unity_ggml import NativeError
from unity_ggml.base import cores

TEXT, FRENCH = "Three blue birds sing.", "Trois oiseaux bleus chantent."
HANG_SECONDS = 120


def test_a_model_that_was_used_works_after_a_fork(tiny_file):
    models = [unity_ggml.load(tiny_file(), threads=2) for _ in range(2)]
    expected = [model.translate(TEXT, tgt_lang="fra").step_scores for model in models][-1]

    def child(generations):
        if generations:
            in_a_child(generations - 1)
        models.pop()  # Freeing one must not wait for its parent's threads either.
        assert models[0].translate(TEXT, tgt_lang="fra").step_scores == expected

    def in_a_child(generations):
        process = multiprocessing.get_context("fork").Process(target=child, args=[generations])
        process.start()
        process.join(HANG_SECONDS)
        process.kill()
        assert process.exitcode == 0

    in_a_child(1)
    assert models[1].translate(TEXT, tgt_lang="fra").step_scores == expected


@pytest.mark.parametrize("kernels", ["", "ggml"])
def test_results_do_not_depend_on_the_threads(kernels, tiny_file, monkeypatch):
    path = tiny_file("q8_0")
    if kernels:
        monkeypatch.setenv("UNITY_KERNELS", kernels)

    def scores(threads):
        model = unity_ggml.load(path, threads)
        texts = model.translate([TEXT * length for length in range(1, 9)], tgt_lang="fra", raw=True)
        speech = model.translate_audio(GOLDENS / "audio/s00_eng.wav", tgt_lang="deu")
        return [each.step_scores for each in (*texts, speech)]

    assert scores(1) == scores(2)


def test_a_state_in_use_refuses_a_second_thread(model):
    state, step = unity_ggml.State(), np.ones((1, 1, 128), np.float32)
    is_inside, may_finish = threading.Event(), threading.Event()

    class Waiting(dict):
        def __setitem__(self, name, rows):
            is_inside.set()
            may_finish.wait(HANG_SECONDS)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(
            model.forward, "text_decoder", step, step, state=state, products=Waiting()
        )
        try:
            assert is_inside.wait(HANG_SECONDS)
            with pytest.raises(NativeError, match="another thread is using this state"):
                model.forward("text_decoder", step, step, state=state)
            with pytest.raises(NativeError, match="another thread is using this state"):
                state.reorder([0])
        finally:
            may_finish.set()
    both_steps = model.forward("text_decoder", np.concatenate([step, -step], axis=1), step)
    second = model.forward("text_decoder", -step, step, state=state)
    np.testing.assert_allclose(np.hstack([first.result(), second]), both_steps, atol=1e-4)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan reserves terabytes")
@pytest.mark.parametrize(("type", "suffix"), [("q8_0", "gguf"), ("f32", "ggml")])
def test_too_little_memory_is_an_error(type, suffix, tiny_file):
    def console(limit_bytes):
        return subprocess.run(
            [installed("unity"), "-m", tiny_file(type, suffix), "--text"],
            input=f"{TEXT} fra\n",
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes)),
        )

    outcomes = set()
    for limit_bytes in range(12 << 20, 52 << 20, 400 << 10):
        result = console(limit_bytes)
        if not outcomes and "error while loading shared libraries" in result.stderr:
            continue  # With so little, the system cannot load the program.
        outcomes.add(result.returncode)
        if result.returncode == 0:
            assert FRENCH in result.stdout
        else:
            assert (result.returncode, "out of memory" in result.stderr) == (1, True), result
            assert "for a text" not in result.stderr  # A short one is never to blame.
    assert outcomes == {0, 1}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/of/the/host", {"cpu.max": "300000 100000"}, 3),
        ("0::/a", {"a/cpu.max": "max 100000", "b/cpu.max": "100000 100000"}, 8),
        ("2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "40", "cpu/a/cpu.cfs_period_us": "10"}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_quota_limits_the_cores(memberships, files, expected, monkeypatch):
    for name, text in (files | {"memberships": memberships}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_MEMBERSHIPS", Path("memberships"))
    monkeypatch.setattr(cores, "_GROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8))
    assert cores.available_cores() == expected


def test_both_languages_follow_a_quota(tiny_file):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private_mounts, "true"]).returncode or cores.available_cores() < 2:
        pytest.skip("needs two cores, and a mount namespace in which to show a quota")
    Path("groups/cpu").mkdir(parents=True)
    Path("groups/cpu.max").write_text("150000 100000\n")
    Path("groups/cpu/cpu.cfs_quota_us").write_text("150000\n")
    Path("groups/cpu/cpu.cfs_period_us").write_text("100000\n")
    script = (
        "import sys, unity_ggml; from unity_ggml.base.cores import available_cores;"
        " print(available_cores(), unity_ggml.load(sys.argv[1]).threads)"
    )
    python = sys.executable, "-c", script, tiny_file()
    shell = "sh", "-c", 'mount --bind groups /sys/fs/cgroup && exec "$@"', "sh"
    assert run(*private_mounts, *shell, *python).stdout.split() == ["1", "1"]
    assert run(*python).stdout.split() == [str(cores.available_cores())] * 2


def test_the_console_fails_if_it_cannot_write(tiny_file):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [installed("unity"), "-m", tiny_file(), "--text"],
            input=f"{TEXT} fra\n",
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1
    assert "cannot write the output: No space left on device" in result.stderr


def test_the_console_reads_past_a_nul(tiny_file):
    result = run(installed("unity"), "-m", tiny_file(), "--text", input=f"{TEXT}\0{TEXT} fra\n")
    assert result.stdout == f"Translation: {FRENCH} {FRENCH}\n"
