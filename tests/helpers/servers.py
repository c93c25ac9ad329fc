"""Servers on a free port of the loopback address, and a plain client for them."""

import http.client
import json
import threading
import time
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from tests.support import GOLDENS
from unity_ggml.serve.server import Server, listen
from unity_ggml.serve.service import Service
from unity_ggml.serve.settings import ServerSettings

BIRDS, OISEAUX = "Three blue birds sing.", "Trois oiseaux bleus chantent."
ENGLISH_WAV = GOLDENS / "audio" / "s00_eng.wav"
FRENCH_WAV = GOLDENS / "audio" / "s01_fra.wav"
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def answer_of(connection):
    """Returns the status and the JSON of the response, and closes the connection."""
    response = connection.getresponse()
    body = json.loads(response.read())
    connection.close()
    return response.status, body


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def start(self, path, body, headers=JSON):
        """Sends a request, and returns its connection without waiting for the answer."""
        connection = self.connect()
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def start_translating(self, q, **fields):
        fields = {"q": q, "source": "en", "target": "fr"} | fields
        return self.start("/translate", json.dumps(fields))

    def translate(self, q, **fields):
        return answer_of(self.start_translating(q, **fields))

    def post_form(self, path, **fields):
        return answer_of(self.start(path, urlencode(fields), FORM))

    def start_transcribing(self, data):
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=cut"}
        path = "/v1/audio/transcriptions?model=whisper-1"
        return self.start(path, head + data + b"\r\n--cut--\r\n", headers)

    def get(self, path):
        return answer_of(self.start(path, None))

    def metric(self, name, **labels):
        connection = self.start("/metrics", None)
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        samples = (sample for family in families for sample in family.samples)
        return sum(each.value for each in samples if (each.name, each.labels) == (name, labels))


class RunningServer(Client):
    """Runs in a thread of this process, so that a test can watch or hold its model."""

    def __init__(self, path, threads=1, **settings):
        self.service = Service(
            path, threads, "cpu", ServerSettings(**{"stop_seconds": 0} | settings)
        )
        listener, is_ready = listen("127.0.0.1", 0), threading.Event()
        super().__init__(listener.getsockname()[1])
        self._server = Server(self.service, is_ready.set)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        assert is_ready.wait(60)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


class HeldModel:
    """Records the texts of each call to a server's model, and holds each call until released."""

    def __init__(self, server, holds=lambda texts: True):
        self.calls = []
        self._is_released = threading.Event()
        translate = server.service.model.translate_each

        def held(texts, **options):
            self.calls.append(texts)
            if holds(texts):
                assert self._is_released.wait(60)
            return translate(texts, **options)

        server.service.model.translate_each = held

    def release(self):
        self._is_released.set()
