import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import unity_ggml
from tests.helpers import bart_models, w2v_bert_models
from tests.helpers.mpt_models import save_mpt
from tests.helpers.sentences import unlike_sentences
from tests.helpers.servers import BIRDS, OISEAUX, Client, answer_of, wait_until
from tests.support import cli, installed, refusal, run
from unity_ggml.serve.server import listen


@contextmanager
def serving(path, *flags):
    """Yields the process and a client. The process must end by itself, with nothing to report."""
    command = [installed("unity-ggml"), "serve", path, "--port=0", "--threads=1", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            start, _, port = process.stdout.readline().rpartition(":")
            assert start == "Serving tiny.f32 at http://127.0.0.1"
            yield process, Client(int(port))
            assert process.communicate(timeout=60) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


def test_sigterm_lets_running_requests_finish(tiny_file, monkeypatch):
    monkeypatch.setenv("UNITY_API_KEY", "secret")
    with serving(tiny_file(), "--stop-seconds=60") as (process, client):
        assert client.translate(BIRDS, api_key="wrong")[0] == 403
        connection = client.start_translating([*unlike_sentences(200), BIRDS], api_key="secret")
        wait_until(lambda: client.metric("unity_batch_texts_count"))
        process.terminate()
        status, answer = answer_of(connection)
        assert status == 200 and all(answer["translatedText"])
        assert answer["translatedText"][200:] == [OISEAUX]


@pytest.mark.parametrize(
    ("seconds", "signals"), [(0, [signal.SIGTERM]), (600, [signal.SIGTERM, signal.SIGINT])]
)
def test_the_deadline_or_a_second_signal_ends_them(tiny_file, seconds, signals):
    flags = f"--stop-seconds={seconds}", "--max-characters=1000000"
    with serving(tiny_file(), *flags) as (process, client):
        connection = client.start_translating(" ".join(unlike_sentences(25_000)))
        wait_until(lambda: client.metric("unity_lane_jobs", lane="long"))
        for each in signals:
            process.send_signal(each)
        assert answer_of(connection) == (503, {"error": "the server is stopping"})


def test_what_keeps_it_from_starting(tiny_file):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in refusal("serve", tiny_file(), "--port", port)
    assert "missing.gguf" in refusal("serve", "missing.gguf", "--port=0")
    assert "beam_size" in refusal("serve", tiny_file(), "--port=0", "--beam-size=100000")
    assert "--api-key" in cli("serve", tiny_file(), "--api-key=", status=2).stderr
    assert "https://" in cli("serve", tiny_file(), "--allow-origin=a.example", status=2).stderr


def test_an_empty_key_in_the_environment_does_not_leave_it_open(monkeypatch):
    monkeypatch.setenv("UNITY_API_KEY", "")
    assert "UNITY_API_KEY is empty" in cli("serve", "unread.gguf", "--port=0", status=2).stderr


@pytest.mark.parametrize(
    "save", [bart_models.save_random_model, save_mpt, w2v_bert_models.save_random_model]
)
def test_a_model_without_languages_is_refused(save):
    save("source")
    path = unity_ggml.convert_model("source", "model.gguf").path
    assert "does not translate between languages" in refusal("serve", path, "--port=0")


def test_without_the_extra_it_says_how_to_get_it(tiny_file):
    script = "import sys; sys.modules['fastapi'] = None; from unity_ggml.cli import main; main()"
    message = run(sys.executable, "-c", script, "serve", tiny_file(), status=1).stderr
    assert (
        message == "Error: serve needs a package that is not installed; run: pip install fastapi\n"
    )
