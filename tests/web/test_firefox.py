"""A release's page in Firefox. Playwright cannot drive the system's, so drive.js does."""

import json
from pathlib import Path

import pytest

from tests.helpers.firefox import firefox
from tests.helpers.sentences import unlike_sentences
from tests.helpers.static_host import whole
from tests.support import GOLDENS

pytestmark = pytest.mark.web

TEXT, SPEECH = "The house is small, but the garden is large.", GOLDENS / "audio/s04_eng.wav"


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
    shown = shown_by_firefox(host, text=TEXT, longText=" ".join(unlike_sentences(20_000)))
    assert shown == native("t5").translate(TEXT, tgt_lang="de")
    assert len(host.downloads) == 1


def test_it_transcribes_on_threads(serve, native):
    host = serve("whisper", isolated=True)
    host.replies["/speech.wav"] = whole(SPEECH.read_bytes())
    expected = native("whisper").translate_audio(SPEECH)
    assert shown_by_firefox(host, recording="speech.wav") == expected
    assert len(host.downloads) == 1
    assert any(path.endswith("-threads.wasm") for _, path in host.requests)
