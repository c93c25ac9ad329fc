"""The command line between other programs. Timeouts here only guard against a hang."""

import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.support import GOLDENS, TINY, cli, installed, refusal
from unity_ggml import text_files
from unity_ggml.cli import main
from unity_ggml.jobs.inputs import Input
from unity_ggml.jobs.pipeline import in_batches

BIRDS, OISEAUX = "Three blue birds sing.", "Trois oiseaux bleus chantent."
HANG_SECONDS = 60
PIPE = subprocess.PIPE
SPEECH = GOLDENS / "audio/s00_eng.wav"


@pytest.fixture
def translate(tiny_file):
    return "translate", tiny_file(), "--from=eng", "--to=fra", "--threads=1"


@pytest.fixture(scope="module")
def mpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpt")
    save_mpt(folder / "source")
    return unity_ggml.convert_model(folder / "source", folder / "mpt.gguf").path


@contextmanager
def started(*arguments, program=None, **streams):
    """A running command, with its output buffered and Ctrl-C allowed, as in a user's shell."""
    process = subprocess.Popen(
        [program or installed("unity-ggml"), *map(str, arguments)],
        **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process):
    return process.wait(HANG_SECONDS), process.stderr.read().decode().strip()


def next_line(process):
    assert select.select([process.stdout], [], [], HANG_SECONDS)[0]
    return process.stdout.readline().decode()


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_each_input_is_read_and_named(translate):
    Path("a").write_text(f"{BIRDS}\n")
    Path("b").write_text("42\n")
    assert cli(*translate, "--input=a", "--input=b").stdout == f"{OISEAUX}\n42\n"
    assert cli(*translate, "--input=a", "--input=typo", status=1).stdout == ""
    Path("b").write_text("42\n" + "a " * 2000)
    assert "b, line 2: a text has" in refusal(*translate, "--raw", "--input=a", "--input=b")


def test_an_option_given_twice_is_reported(tiny_file):
    command = "translate", tiny_file(), BIRDS, "--from=eng"
    result = cli(*command, "--to=deu", "--to", "fra", "-t1", "--threads=2")
    assert result.stdout == f"{OISEAUX}\n"
    assert result.stderr.splitlines() == [
        "Warning: --to is given more than once; using 'fra'",
        "Warning: --threads is given more than once; using '2'",
    ]
    assert cli(*command, "--to=fra", "--to=fra").stderr == ""


def test_a_line_with_nul_is_refused_by_its_number(translate):
    result = cli(*translate, "--input=-", stdin=f"{BIRDS}\nThree\0birds\n", status=1)
    assert result.stdout == f"{OISEAUX}\n"
    assert "standard input, line 2" in result.stderr
    assert "NUL" in result.stderr


@pytest.mark.parametrize("name", ["text", "-"])
def test_output_is_not_appended_to_the_input(name, translate):
    text = Path("text")
    text.write_text(f"{BIRDS}\n")
    with (
        text.open() as stdin,
        text.open("a") as stdout,
        started(*translate, "--input", name, stdin=stdin, stdout=stdout) as process,
    ):
        status, message = outcome(process)
    assert (status, text.read_text()) == (1, f"{BIRDS}\n")
    assert "is also standard output" in message


def test_other_commands_do_not_append_to_their_inputs(mpt, monkeypatch, capsys):
    with Path("text").open("a") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        for command in [
            ("generate", mpt, "-f", "text"),
            ("generate", "text", "prompt"),
            ("perplexity", mpt, "text"),
            ("compare", mpt, mpt, "--input=-", "--references=text"),
            ("translate", mpt, "--audio=text"),
        ]:
            with pytest.raises(SystemExit, match="1"):
                main(list(map(str, command)))
            assert "text is also standard output" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_each_line_is_answered_at_once_and_a_signal_ends_the_wait(number, translate):
    with started(*translate, "--input=-") as process:
        for ending in "\n", "\r\nthe start of a line":
            process.stdin.write((BIRDS + ending).encode())
            process.stdin.flush()
            assert next_line(process) == f"{OISEAUX}\n"
        process.send_signal(number)
        assert outcome(process) == (1, "Aborted!")


@pytest.mark.parametrize("is_pipe", [False, True])
def test_input_that_is_ready_comes_in_full_batches(is_pipe, monkeypatch):
    # Reads of 7 bytes end inside characters, and between CR and LF.
    monkeypatch.setattr(text_files, "_READ_BYTES", 7)
    texts = [f"é語 {number}" for number in range(600)]
    data = "\r\n".join(texts).encode("utf-8-sig")
    Path("text").write_bytes(data)
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        items = Input.named("-" if is_pipe else "text", "text").items()
        batches = [[item.source for item in batch] for batch in in_batches(items)]
    assert batches == [texts[:256], texts[256:512], texts[512:]]


def test_a_recording_comes_through_a_pipe(translate):
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[SPEECH.read_bytes()])
    writer.start()
    assert cli(*translate, "--audio=pipe").stdout == cli(*translate, "--audio", SPEECH).stdout
    writer.join()


def test_ctrl_c_while_a_recording_is_stalled(translate):
    os.mkfifo("pipe")
    with Path("pipe").open("r+b", 0) as pipe, started(*translate, "--audio=pipe") as process:
        pipe.write(SPEECH.read_bytes()[:4000])
        wait_until(lambda: unread_bytes(pipe) == 0)
        process.send_signal(signal.SIGINT)
        assert outcome(process) == (1, "Aborted!")


STALLED_STREAM = """
import sys, unity_ggml

def blocks():
    print("waiting", flush=True)
    yield sys.stdin.buffer.read()

try:
    unity_ggml.load(sys.argv[1], 1).translate_stream(blocks())
except KeyboardInterrupt:
    sys.exit("interrupted")
"""


def test_ctrl_c_while_an_iterator_is_stalled(tiny_file):
    with started("-c", STALLED_STREAM, tiny_file(), program=sys.executable) as process:
        assert next_line(process) == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert outcome(process) == (1, "interrupted")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and pipe sizes")
def test_ctrl_c_while_the_output_is_stalled(mpt):
    def is_writing():
        threads = Path(f"/proc/{process.pid}/task").iterdir()
        try:
            return any("pipe_write" in (each / "wchan").read_text() for each in threads)
        except (FileNotFoundError, ProcessLookupError):  # A thread has just ended.
            return False

    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with started("generate", mpt, "a", "--ignore-eos", "-t1", stdout=writer) as process:
        wait_until(is_writing)
        process.send_signal(signal.SIGINT)
        assert outcome(process) == (1, "Aborted!")
    os.close(reader)
    os.close(writer)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_output_is_one_error(translate, mpt):
    for command in (*translate, BIRDS), ("generate", mpt, "a", "-t1"), ("--help",):
        with Path("/dev/full").open("w") as full, started(*command, stdout=full) as process:
            status, message = outcome(process)
        assert status == 1
        assert message == "Error: cannot write to standard output: No space left on device"


def test_a_thread_that_cannot_start_is_an_error(translate, tiny_file, model):
    previous = threading.stack_size(1 << 60)
    try:
        with pytest.raises(unity_ggml.NativeError, match="cannot start a thread"):
            model.translate(BIRDS, tgt_lang="fra")
        with pytest.raises(unity_ggml.UnityError, match="cannot start a thread"):
            unity_ggml.convert_model(TINY, "x.gguf")
        assert "cannot start a thread" in refusal(*translate, BIRDS)
        assert "cannot start a thread" in refusal("verify", tiny_file(), "--source", TINY)
    finally:
        threading.stack_size(previous)
    assert not list(Path().iterdir())
