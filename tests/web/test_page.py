"""A release's page, in Chromium, from a plain static host."""

import json
from pathlib import Path

import av
import numpy as np
import pysubs2
import pytest
import soundfile
import soxr
from playwright.sync_api import expect

from tests.helpers import static_host
from tests.helpers.sentences import unlike_sentences
from tests.helpers.servers import BIRDS, FRENCH_WAV, OISEAUX
from tests.support import GOLDENS, ROOT, read_json

pytestmark = pytest.mark.web

NEWS = (ROOT / "examples/news.txt").read_text("utf-8").strip()
SPEECH = GOLDENS / "audio/s04_eng.wav"
FAIL_AT_THE_SECOND_PIECE = """() => {
    const post = self.postMessage.bind(self);
    let count = 0;
    self.postMessage = (message) => {
        if (message.piece && ++count === 2) throw new RangeError("no room");
        post(message);
    };
}"""
isolation = pytest.mark.parametrize("isolated", [False, True], ids=["plain", "isolated"])


def translate(page, text, language):
    page.get_by_label("Text to translate").fill(text)
    page.locator("#target").select_option(label=language)
    page.get_by_role("button", name="Translate").click()


def transcribe(page, path):
    expect(page.locator("#form")).to_be_visible()
    page.locator("#file").set_input_files(path)


def answer(page):
    """Waits for the call to end, and returns its text."""
    expect(page.locator("#status")).to_be_empty()
    expect(page.get_by_role("alert")).to_be_empty()
    return page.locator("#result").text_content()


@isolation
def test_t5_small_translates_as_the_native_build_does(page, serve, native, isolated):
    host, urls = serve("t5", isolated), []
    page.context.on("request", lambda request: urls.append(request.url))
    page.goto(host.url)
    translate(page, NEWS, "German")
    assert answer(page) == native("t5").translate(NEWS, tgt_lang="de")
    (build,) = {path for _, path in host.requests if path.endswith(".wasm")}
    assert build == ("/unity-relaxed-threads.wasm" if isolated else "/unity-relaxed.wasm")

    page.reload()
    translate(page, BIRDS, "French")
    assert answer(page) == native("t5").translate(BIRDS, tgt_lang="fr")
    assert len(host.downloads) == 1
    assert urls and all(url.removeprefix("blob:").startswith(host.url) for url in urls)


@isolation
def test_whisper_tiny_transcribes_as_the_native_build_does(page, serve, native, isolated):
    page.goto(serve("whisper", isolated).url)
    expect(page.locator("#target option")).to_have_text(["The same language", "English"])
    transcribe(page, SPEECH)
    expected = native("whisper").translate_audio(SPEECH)
    assert answer(page) == expected
    for format in "SRT", "VTT":
        with page.expect_download() as started:
            page.get_by_role("link", name=format).click()
        assert started.value.suggested_filename == f"s04_eng.{format.lower()}"
        (cue,) = pysubs2.SSAFile.from_string(started.value.path().read_text("utf-8"))
        assert cue.plaintext.split() == expected.split()
        times = expected.words[0].start, expected.words[-1].end
        assert (cue.start / 1000, cue.end / 1000) == pytest.approx(times, abs=0.1)


@isolation
def test_the_page_shows_sentences_and_can_be_stopped_while_it_works(page, serve, isolated):
    page.goto(serve("tiny", isolated).url)
    translate(page, " ".join([BIRDS, *unlike_sentences(20_000)]), "French")
    expect(page.locator("#result")).to_contain_text(OISEAUX)
    page.get_by_label("Text to translate").fill(BIRDS)
    expect(page.locator("#status")).to_have_text("Translating…")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped before the end.")
    translate(page, BIRDS, "French")
    assert answer(page) == OISEAUX


def test_markup_stays_text(page, serve):
    page.goto(serve("tiny").url)
    translate(page, f'<img src="text"><b>{BIRDS}</b>', "French")
    assert answer(page) == f'<img src="text"><b>{OISEAUX}</b>'
    expect(page.get_by_role("heading")).to_have_text("<img src=name>")
    expect(page.locator("img, b")).to_have_count(0)


def test_recordings_of_other_kinds(page, serve, native):
    page.goto(serve("tiny").url)
    page.locator("#target").select_option(label="German")
    # The channels of this one cancel each other, which a plain mix would turn into silence.
    samples = soxr.resample(soundfile.read(FRENCH_WAV)[0], 16000, 44100)
    soundfile.write("stereo.flac", np.stack([samples, -samples], 1), 44100)
    transcribe(page, Path("stereo.flac").resolve())
    assert answer(page) == native("tiny").translate_audio(FRENCH_WAV, tgt_lang="de")
    expect(page.get_by_role("listitem")).to_contain_text("the channels cancel each other")

    soundfile.write("long.flac", np.zeros(3601 * 8000, np.int16), 8000)
    Path("text.mp3").write_text("no sound")
    for name, message in ("long.flac", "over an hour"), ("text.mp3", "not a recording"):
        transcribe(page, Path(name).resolve())
        expect(page.get_by_role("alert")).to_contain_text(message)


def encoded(name, codec):
    """Returns the bytes of eight seconds of speech at 48 kHz, as FFmpeg saves them."""
    samples = np.resize(soxr.resample(soundfile.read(FRENCH_WAV)[0], 16000, 48000), 8 * 48000)
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = 48000
    options = {"movflags": "faststart"} if name.endswith(".m4a") else {}
    with av.open(name, "w", options=options) as file:
        stream = file.add_stream(codec, 48000, layout="mono")
        file.mux([*stream.encode(frame), *stream.encode()])
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    ("name", "codec", "faults"),
    [
        ("a.wav", "pcm_s16le", ["cut", "joined"]),
        ("a.ogg", "libopus", ["cut", "joined"]),
        ("a.mp3", "libmp3lame", ["cut"]),
        ("a.flac", "flac", ["cut"]),
        ("a.webm", "libopus", ["cut"]),
        ("a.m4a", "aac", ["cut"]),
        ("a.aac", "aac", []),
    ],
)
def test_sound_that_the_browser_drops_is_reported(page, serve, name, codec, faults):
    whole = encoded(name, codec)
    bodies = {"whole": whole, "cut": whole[: len(whole) * 2 // 3], "joined": whole * 2}
    page.goto(serve("tiny").url)
    for kind in "whole", *faults:
        transcribe(page, {"name": name, "mimeType": "", "buffer": bodies[kind]})
        expect(page.locator("#status")).to_be_empty()
        notices = " ".join(page.locator("#error, #warnings").all_text_contents())
        is_reported = "could be read" in notices or "not a recording" in notices
        assert is_reported == (kind != "whole"), kind


def test_a_failure_keeps_the_text_that_came_before_it(page, serve):
    page.goto(serve("tiny").url)
    expect(page.locator("#form")).to_be_visible()
    page.workers[0].evaluate(FAIL_AT_THE_SECOND_PIECE)
    translate(page, f"{BIRDS} {BIRDS}", "French")
    expect(page.get_by_role("alert")).to_contain_text("The model stopped")
    expect(page.locator("#result")).to_have_text(OISEAUX)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (static_host.cut, "download was cut short"),
        (lambda body: static_host.unsized(body[:-1000]), "download was cut short"),
        (static_host.flipped, "is damaged, or the wrong file: its SHA-256 is wrong"),
        (lambda _: static_host.whole(b"<h1>No</h1>", 404), "answered with status 404"),
        (lambda _: static_host.whole(b"\n<!doctype html>"), "is a web page, not a model"),
    ],
    ids=["cut", "cut with no length", "damaged", "absent", "page"],
)
def test_a_bad_download_is_explained_and_not_kept(page, serve, model_file, fault, message):
    host, path = serve("tiny"), model_file("tiny")
    host.replies[f"/{path.name}"] = fault(path.read_bytes())
    page.goto(host.url)
    expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.locator("#form")).to_be_hidden()
    assert page.evaluate("caches.open('unity-ggml').then((cache) => cache.keys())") == []
    host.replies.clear()
    page.reload()
    translate(page, BIRDS, "French")
    assert answer(page) == OISEAUX


def test_a_model_too_large_for_any_browser_is_not_downloaded(page, serve):
    host = serve("tiny")
    manifest = read_json(host.folder / "manifest.json")
    manifest["variants"][0]["files"][0]["bytes"] = 5_000_000_000
    host.replies["/manifest.json"] = static_host.whole(json.dumps(manifest).encode())
    page.goto(host.url)
    expect(page.get_by_role("alert")).to_contain_text("The model is too large for this browser")
    assert host.downloads == []


def test_a_model_too_large_for_a_browser_with_little_memory(launch, serve):
    browser = launch("--js-flags=--wasm-max-mem-pages=1600")  # That is 105 MB.
    page = browser.new_page()
    page.goto(serve("t5").url)
    expect(page.get_by_role("alert")).to_contain_text("The model is too large for this browser")
    browser.close()


def test_the_address_may_name_a_type(page, serve):
    host = serve("tiny")
    page.goto(f"{host.url}/?type=<b>q4_0")
    expect(page.get_by_role("alert")).to_have_text("This page has no type <b>q4_0. It has q8_0.")
    page.goto(f"{host.url}/?type=Q8_0")
    expect(page.locator("#form")).to_be_visible()
