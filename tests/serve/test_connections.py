"""Clients that connect, and then send little or nothing."""

import socket
import subprocess
from contextlib import ExitStack, suppress

from tests.helpers.servers import (
    BIRDS,
    ENGLISH_WAV,
    OISEAUX,
    Client,
    HeldModel,
    answer_of,
    wait_until,
)
from tests.support import installed
from unity_ggml.serve import connections

IDLE = [b"", b"GET /health HTTP/1.1\r\nHo", b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"]


def connect(port, data):
    client = socket.create_connection(("127.0.0.1", port), timeout=60)
    client.sendall(data)
    return client


def wait_for_closing(client):
    """Returns what the server sent. Closing is a reset if our last bytes came just too late."""
    received = b""
    with suppress(ConnectionResetError):
        while data := client.recv(4096):
            received += data
    return received


def test_more_idle_connections_than_open_files(tiny_file):
    serve = installed("unity-ggml"), "serve", tiny_file(), "--port=0", "--threads=1"
    command = "sh", "-c", 'ulimit -n 100 && exec "$@"', "sh", *serve
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process, ExitStack() as stack:
        stack.callback(process.kill)
        server = Client(int(process.stdout.readline().rpartition(":")[2]))
        idle = [stack.enter_context(connect(server.port, data)) for data in IDLE * 50]
        assert server.get("/health") == (200, {"status": "ok"})
        assert answer_of(server.start_transcribing(ENGLISH_WAV.read_bytes()))[0] == 200
        for client in idle[:3]:
            wait_for_closing(client)
        process.terminate()
        (line,) = process.communicate(timeout=60)[1].splitlines()
        assert "idle ones are closed" in line
        assert process.returncode == 0


def test_a_connection_that_waits_for_its_answer_is_kept(start_server, monkeypatch):
    monkeypatch.setattr("unity_ggml.serve.server.max_connections", lambda _: 3)
    server = start_server()
    held = HeldModel(server)
    waiting = server.start_translating(BIRDS)
    wait_until(lambda: held.calls)
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(server.port, b"")) for _ in range(6)]
        wait_for_closing(idle[0])
    held.release()
    assert answer_of(waiting) == (200, {"translatedText": OISEAUX})


def test_a_connection_that_never_finishes_its_headers_is_closed(start_server, monkeypatch):
    monkeypatch.setattr(connections, "KEEP_ALIVE_SECONDS", 0.1)
    server = start_server()
    for data in IDLE[:2]:
        with connect(server.port, data) as client:
            assert wait_for_closing(client) == b""


def test_a_body_that_has_stalled_makes_room(start_server, monkeypatch):
    monkeypatch.setattr("unity_ggml.serve.server.max_connections", lambda _: 2)
    monkeypatch.setattr(connections, "_STALLED_BODY_SECONDS", 0)
    server = start_server()
    start = (
        b"POST /translate HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
        b"Content-Length: 50\r\n\r\n{"
    )
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(server.port, start)) for _ in range(4)]
        assert server.get("/health") == (200, {"status": "ok"})
        assert wait_for_closing(stalled[0]) == b""
