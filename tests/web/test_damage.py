"""Which recordings a browser is found to decode only in part. This needs no WebAssembly."""

import functools
import json
from contextlib import closing

import numpy as np
import pytest

from tests.helpers.firefox import firefox
from tests.helpers.recordings import RATE, SPEECH, encoded, id3_tag, saved
from tests.helpers.static_host import StaticHost, whole
from tests.support import ROOT

pytestmark = pytest.mark.web

SOUND = np.resize(SPEECH, 8 * RATE)
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
REPORT = b"""<!doctype html><script type="module">
import { decode } from "./decoding.js";
const outcomes = {};
for (const name of await (await fetch("names.json")).json()) {
  outcomes[name] = await decode(await (await fetch(name)).blob()).then(
    ({ channels, loss }) => (loss ? "incomplete" : channels[0].length / 16000),
    (error) => (error.code === "input" ? "refused" : String(error)),
  );
}
await fetch("report", { method: "POST", body: JSON.stringify(outcomes) });
</script>"""
RECORD = """async (mimeType) => {
    const context = new AudioContext();
    const [tone, sink] = [context.createOscillator(), context.createMediaStreamDestination()];
    tone.connect(sink);
    tone.start();
    const [recorder, pieces] = [new MediaRecorder(sink.stream, { mimeType }), []];
    recorder.ondataavailable = ({ data }) => {
        if (data.size && pieces.push(data) === 4) recorder.stop();
    };
    recorder.start(200);
    await new Promise((resolve) => (recorder.onstop = resolve));
    const { loss } = await (await import("./decoding.js")).decode(new Blob(pieces));
    return loss;
}"""


@functools.cache
def plain_files():
    """A file that was written to a pipe states no length."""
    fragments = {"movflags": "empty_moov", "frag_duration": "1000000"}
    return {
        "a.mp3": encoded(SOUND, "mp3", "libmp3lame"),
        "piped.mp3": encoded(SOUND, "mp3", "libmp3lame", rate=22050, piped=True),
        "a.aac": encoded(SOUND, "adts", "aac"),
        "a.m4a": encoded(SOUND, "ipod", "aac"),
        "piped.m4a": encoded(SOUND, "ipod", "aac", piped=True, options=fragments),
        "a.opus": encoded(SOUND, "ogg", "libopus"),
        "a.ogg": saved(SOUND, "OGG", "VORBIS"),
        "a.webm": encoded(SOUND, "webm", "libopus"),
        "piped.webm": encoded(SOUND, "webm", "libopus", piped=True),
        "a.flac": encoded(SOUND, "flac", "flac", rate=44100),
    }


def without_pages(ogg, start, stop):
    """The first two pages of Opus are headers, and here each of the others has a second."""
    pages = [b"OggS" + rest for rest in ogg.split(b"OggS")[1:]]
    return b"".join(pages[:start] + pages[stop:])


def whole_files():
    files, half = plain_files(), SOUND[: 4 * RATE]
    tagged = id3_tag(50_000) + encoded(half, "mp3", "libmp3lame", piped=True) + ID3V1
    return files | {
        "tagged.mp3": id3_tag(300_000) + files["a.mp3"] + ID3V1,
        "padded.mp3": files["piped.mp3"] + bytes(1000),
        "joined.mp3": tagged * 2,
        "libsndfile.mp3": saved(SOUND, "MP3"),
        "8000.mp3": encoded(SOUND, "mp3", "libmp3lame", rate=8000),
        "stereo.mp3": encoded(SOUND, "mp3", "libmp3lame", rate=44100, layout="stereo"),
        "tagged.aac": id3_tag(5000) + files["a.aac"],
        "tagged.flac": id3_tag(5000) + files["a.flac"],
        "tagged.m4a": files["piped.m4a"] + ID3V1,
        "tagged.webm": files["a.webm"] + ID3V1,
        "uploaded.webm": files["piped.webm"] + b"\r\n",
        "broadcast.opus": without_pages(
            encoded(np.resize(SPEECH, 10 * RATE), "ogg", "libopus"), 2, 4
        ),
        "libsndfile.flac": saved(SOUND, "FLAC"),
        "video.mkv": encoded(SOUND, "matroska", "libopus", video_seconds=8),
    }


def damaged_files():
    """Each has lost a second at most, in the middle."""
    files = {"page-a.opus": without_pages(plain_files()["a.opus"], 5, 6)}
    for name, body in plain_files().items():
        start, size = len(body) * 2 // 5, len(body) // 30
        patches = {"zeros": bytes(size), "noise": np.random.default_rng(0).bytes(size), "gap": b""}
        for fault, patch in patches.items():
            files[f"{fault}-{name}"] = body[:start] + patch + body[start + size :]
    return files


@pytest.fixture
def host():
    with closing(StaticHost(ROOT / "web")) as host:
        yield host


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_damage_is_reported_and_whole_files_are_not(host, browser_name, request):
    sound, damaged = whole_files(), damaged_files()
    host.replies |= {f"/{name}": whole(body) for name, body in (sound | damaged).items()}
    host.replies["/names.json"] = whole(json.dumps([*sound, *damaged]).encode())
    host.replies["/report.html"] = whole(REPORT)
    if browser_name == "firefox":
        with firefox(f"{host.url}/report.html"):
            outcomes = json.loads(host.posts.get(timeout=600))
        del sound["tagged.flac"]  # Firefox refuses it.
        if outcomes["a.m4a"] == "refused":  # Firefox leaves AAC to the system's libraries.
            sound = [name for name in sound if not name.endswith((".m4a", ".aac"))]
    else:
        request.getfixturevalue("page").goto(f"{host.url}/report.html")
        outcomes = json.loads(host.posts.get(timeout=600))
    seconds = pytest.approx(len(SOUND) / RATE, abs=0.2)
    assert {name: outcomes[name] for name in sound if outcomes[name] != seconds} == {}
    assert [name for name in damaged if outcomes[name] not in ("incomplete", "refused")] == []


@pytest.mark.parametrize("type", ["audio/webm", "audio/mp4"])
def test_what_the_browser_records_is_whole(host, page, type):
    page.goto(f"{host.url}/blank.html")
    assert page.evaluate(RECORD, type) is None
