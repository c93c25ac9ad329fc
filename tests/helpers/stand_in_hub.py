"""A hub on loopback, which serves files by their path, can drop connections, and takes uploads."""

import base64
import functools
import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from unity_ggml.converter.hub.hashes import sha256_of

COMMIT = "c0ffee" * 6 + "0000"
_LARGE_BYTES = 1 << 20  # From here on, a file is kept in Git LFS.


def _large_hash(path):
    return _hash_of_version(path.resolve(), path.stat().st_mtime_ns)


@functools.cache
def _hash_of_version(path, modified_ns):
    return sha256_of(path)


class StandInHub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._pushed = Path(cache, "pushed")
        self.commit = COMMIT  # Where every branch points.
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.refusal = None  # A status to answer everything with.
        self.refusal_headers = {}  # The hub gives its reason in these. A proxy gives none.
        self.replacements = {}  # By path, the bytes that its next download sends instead.
        self.storage = None  # Another server, which files are redirected to.
        self.tokens = []  # The Authorization header of each request for a file.
        self.etag = None  # An ETag to send in place of each file's hash, as a mirror may.
        self.cut = None  # The path whose next download stops halfway.
        self.stays_down = False  # Whether everything after the cut is refused.
        self.downloads = []  # The path and first byte of each GET.
        self.num_requests = 0
        self.failing_uploads = 0  # How many of the next uploads are refused.
        self.uploads = {}  # Large files, by their SHA-256.
        self.commits = []  # The repository and the files of each.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        self.environment = inherited | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(cache),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, repo, filename, path, revision="main"):
        self.files[f"/{repo}/resolve/{revision}/{filename}"] = path
        _large_hash(path)  # Gigabytes would take longer than a client waits for an answer.

    def accept_commit(self, repo, files):
        """Records an upload, whose files can then be downloaded."""
        folder = self._pushed / str(len(self.commits))
        folder.mkdir(parents=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)
            self.publish(repo, name, folder / name)
        self.commits.append((repo, files))


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        listing = re.fullmatch(r"/api/models(/[^/]+/[^/]+)/tree/([^/?]+).*", self.path)
        if listing and not self.server.refusal:
            self.list_files(f"{listing[1]}/resolve/{listing[2]}/")
        else:
            self.answer()

    def list_files(self, start):
        names = [key.removeprefix(start) for key in self.server.files if key.startswith(start)]
        self.reply([{"type": "file", "path": name, "size": 0, "oid": COMMIT} for name in names])

    def do_PUT(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if hub.failing_uploads:
            hub.failing_uploads -= 1
            return self.reply({"error": "the storage is unwell"}, 422)
        hub.uploads[hashlib.sha256(body).hexdigest()] = body
        return self.reply({})

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if hub.refusal:
            return self.refuse()
        if "/commit/" in self.path:
            lines, repo = map(json.loads, body.splitlines()), "/".join(self.path.split("/")[3:5])
            files = {
                file["path"]: hub.uploads[file["oid"]]
                if "oid" in file
                else base64.b64decode(file["content"])
                for line in lines
                if "path" in (file := line["value"])
            }
            hub.accept_commit(repo, files)
            return self.reply(
                {"commitUrl": f"{hub.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT}
            )
        request = json.loads(body)
        for file in request.get("files", ()):
            is_large = file["path"].endswith(".gguf")
            file.update(uploadMode="lfs" if is_large else "regular", shouldIgnore=False)
        for each in request.get("objects", ()):
            if each["oid"] not in hub.uploads:
                each["actions"] = {"upload": {"href": f"{hub.url}/upload"}}
        return self.reply(
            request | {"url": f"{hub.url}/{request.get('organization')}/{request.get('name')}"}
        )

    def reply(self, value, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(body)

    def reply_empty(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def refuse(self):
        self.reply_empty(self.server.refusal, self.server.refusal_headers)

    def do_CONNECT(self):
        """Named as a proxy, it lets nothing through."""
        self.reply_empty(403, {})

    def answer(self):
        hub = self.server
        key = urlsplit(self.path).path.replace(hub.commit, "main")
        hub.num_requests += 1
        hub.tokens.append(self.headers.get("Authorization"))
        if hub.refusal:
            return self.refuse()
        if key not in hub.files:
            return self.reply_empty(
                404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit}
            )
        size = hub.files[key].stat().st_size
        if hub.storage:
            headers = {
                "Location": hub.storage.url + key,
                "X-Linked-Etag": f'"{_large_hash(hub.files[key])}"',
                "X-Linked-Size": str(size),
                "X-Repo-Commit": hub.commit,
            }
            return self.reply_empty(302, headers)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start and start >= size:
            return self.reply_empty(416, {})
        if self.command == "HEAD":
            return self.send_file_headers(key, start, size)
        return self.send_file(key, start, size)

    def send_file(self, key, start, size):
        """Changes the hub's state first, because a client may go on as soon as it has headers."""
        hub, end = self.server, size
        hub.downloads.append((key, start))
        if (replacement := hub.replacements.pop(key, None)) is not None:
            self.send_file_headers(key, start, len(replacement))
            self.wfile.write(replacement[start:])
            return
        if hub.cut == key:
            end, hub.cut, hub.refusal = size // 2, None, 403 if hub.stays_down else None
        self.send_file_headers(key, start, size)
        with hub.files[key].open("rb") as stream:
            self.connection.sendfile(stream, start, end - start)

    def send_file_headers(self, key, start, size):
        hub = self.server
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(size - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        if hub.etag:
            self.send_header("ETag", f'"{hub.etag}"')
        elif size >= _LARGE_BYTES:
            self.send_header("ETag", '"of-the-storage"')
            self.send_header("X-Linked-Etag", f'"{_large_hash(hub.files[key])}"')
        else:
            blob = b"blob %d\0" % size + hub.files[key].read_bytes()
            self.send_header("ETag", f'"{hashlib.sha1(blob).hexdigest()}"')
        self.send_header("X-Repo-Commit", hub.commit)
        self.end_headers()

    def log_message(self, *arguments):
        pass
