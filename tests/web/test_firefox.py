"""A release's page in Firefox. Playwright cannot drive the system's, so drive.js does."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.helpers.static_host import whole
from tests.support import GOLDENS, program

pytestmark = pytest.mark.web

TEXT, SPEECH = "The house is small, but the garden is large.", GOLDENS / "audio/s04_eng.wav"


@contextmanager
def firefox(url):
    path = shutil.which("firefox") or program("firefox-esr")
    (profile := Path("profile").resolve()).mkdir()
    # Its own requests to other hosts go to a proxy on loopback, at which nothing listens.
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        settings = {"proxy.type": 1, "proxy.failover_direct": False, "proxy.allow_bypass": False}
        settings |= {"dns.disabled": True, "connectivity-service.enabled": False}
        for scheme in "http", "ssl":
            settings[f"proxy.{scheme}"] = "127.0.0.1"
            settings[f"proxy.{scheme}_port"] = unanswered.getsockname()[1]
        lines = (f'user_pref("network.{k}", {json.dumps(v)});' for k, v in settings.items())
        (profile / "user.js").write_text("\n".join(lines))
        command = [path, "--headless", "--no-remote", "--profile", profile, url]
        with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
            try:
                yield
            finally:
                process.terminate()


def shown_by_firefox(host, **task):
    host.replies |= {
        "/drive.html": whole(
            b'<!doctype html><body><script type="module" src="drive.js"></script>'
        ),
        "/drive.js": whole(Path(__file__).with_name("drive.js").read_bytes()),
        "/task.json": whole(json.dumps(task).encode()),
    }
    with firefox(f"{host.url}/drive.html"):
        return host.posts.get(timeout=600).decode()


def test_it_translates_and_stops_on_one_thread(serve, native):
    host = serve("t5")
    assert shown_by_firefox(host, text=TEXT) == native("t5").translate(TEXT, tgt_lang="de")
    assert len(host.downloads) == 1


def test_it_transcribes_on_threads(serve, native):
    host = serve("whisper", isolated=True)
    host.replies["/speech.wav"] = whole(SPEECH.read_bytes())
    expected = native("whisper").translate_audio(SPEECH)
    assert shown_by_firefox(host, recording="speech.wav") == expected
    assert len(host.downloads) == 1
    assert any(path.endswith("-threads.wasm") for _, path in host.requests)
