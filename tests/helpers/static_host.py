"""A plain file host on loopback, which can misbehave as real ones do."""

import gzip
import queue
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple


class Reply(NamedTuple):
    body: bytes
    headers: dict
    status: int = 200


def whole(body, status=200, **headers):
    return Reply(body, {"Content-Length": len(body), **headers}, status)


def cut(body):
    return Reply(body[: len(body) // 2], {"Content-Length": len(body)})


def flipped(body):
    middle = len(body) // 2
    return whole(body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :], ETag='"1"')


def compressed(body):
    return whole(gzip.compress(body, 1), **{"Content-Encoding": "gzip"})


def unsized(body):
    return Reply(body, {})


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append((self.command, self.path))
        reply = self.server.replies.get(self.path)
        if reply is None:
            return super().send_head()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": self.guess_type(self.path)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)
        return None

    def end_headers(self):
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        super().end_headers()

    def do_POST(self):
        self.server.posts.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class StaticHost(ThreadingHTTPServer):
    """Serves a folder, but gives each path in `replies` that reply. Pages may report to `posts`."""

    def __init__(self, folder, isolated=False):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.requests, self.posts, self.headers = [], queue.Queue(), {}
        self.replies = {"/blank.html": whole(b"<!doctype html>")}
        if isolated:
            self.headers["Cross-Origin-Opener-Policy"] = "same-origin"
            self.headers["Cross-Origin-Embedder-Policy"] = "require-corp"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def downloads(self):
        """The models that have been asked for."""
        return [path for verb, path in self.requests if verb == "GET" and path.endswith(".gguf")]

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""

    def close(self):
        self.shutdown()
        self.server_close()
