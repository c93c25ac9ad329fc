"""The page, in Chromium."""

import base64
import io
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

import unity_ggml
from tests.helpers.servers import BIRDS, FRENCH_WAV, OISEAUX
from tests.helpers.speaking_models import V2, save_speaking_model
from tests.helpers.translation_models import NARROW, save_marian
from tests.support import program
from unity_ggml.subtitles import to_srt, to_vtt

DROP = """(bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

CALL = """([url, q]) => fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ q, source: "en", target: "fr" }),
}).then((response) => response.json(), () => "blocked")"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


def translate(page, text, language):
    page.get_by_label("Text to translate").fill(text)
    page.locator("#target").select_option(label=language)
    page.get_by_role("button", name="Translate").click()


def test_typing_with_a_key_and_markup_that_stays_text(page, start_server, tiny_file, tmp_path):
    path = tmp_path / "<img src=name>.gguf"
    shutil.copy(tiny_file("f32", "gguf"), path)
    page.goto(start_server(path, api_key="secret").url)
    expect(page.get_by_role("heading")).to_have_text("<img src=name>")
    translate(page, BIRDS, "French")
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    page.get_by_label("API key").fill("secret")
    translate(page, f"<img src=text><b>{BIRDS}</b>", "French")
    expect(page.locator("#result")).to_have_text(f"<img src=text><b>{OISEAUX}</b>")
    expect(page.locator("img, b")).to_have_count(0)
    expect(page.get_by_label("Say it")).to_be_hidden()


def test_a_model_that_names_no_source_offers_any(page, start_server):
    save_marian("marian", languages=("mul", "eng"), max_length=6, **NARROW)
    path = unity_ggml.convert_model("marian", "marian.gguf").path
    page.goto(start_server(path).url)
    expect(page.locator("#source")).to_have_value("auto")
    translate(page, OISEAUX, "English")
    expect(page.locator("#result")).to_have_text(unity_ggml.load(path).translate(OISEAUX))


def test_a_flagged_translation_looks_different(page, server):
    page.goto(server.url)
    page.locator("#target").select_option(label="French")
    page.evaluate(DROP, list(FRENCH_WAV.read_bytes()[:-1000]))
    expect(page.get_by_text("Check this translation")).to_be_visible()
    expect(page.get_by_role("listitem")).to_contain_text("cut short")
    expect(page.locator("#result")).to_have_css("border-left-width", "4px")
    translate(page, BIRDS, "French")
    expect(page.locator("#result")).to_have_text(OISEAUX)
    expect(page.get_by_text("Check this translation")).to_be_hidden()
    expect(page.locator("#result")).to_have_css("border-left-width", "0px")


def test_dropping_or_choosing_a_recording(page, server, model):
    page.goto(server.url)
    page.locator("#target").select_option(label="German")
    page.evaluate(DROP, list(FRENCH_WAV.read_bytes()))
    expect(page.locator("#result")).to_have_text(model.translate_audio(FRENCH_WAV, tgt_lang="de"))
    page.evaluate(DROP, list(b"no sound"))
    expect(page.get_by_role("alert")).to_contain_text("not a recording")
    page.locator("#target").select_option(label="Spanish")
    page.locator("#file").set_input_files(FRENCH_WAV)
    expect(page.locator("#result")).to_have_text(model.translate_audio(FRENCH_WAV, tgt_lang="es"))


def test_a_model_that_reads_no_text_transcribes_and_offers_subtitles(
    page, start_server, whisper_file
):
    model = unity_ggml.load(whisper_file(), 1)
    page.goto(start_server(whisper_file()).url)
    expect(page.locator("#target option")).to_have_text(["The same language", "English"])
    expect(page.get_by_label("Text to translate")).to_be_hidden()
    expect(page.get_by_text("Download the subtitles")).to_be_hidden()
    page.locator("#source").select_option(label="French")
    upload = {"name": "<b>talk.wav", "mimeType": "audio/wav", "buffer": FRENCH_WAV.read_bytes()}
    page.locator("#file").set_input_files(upload)
    expected = model.translate_audio(FRENCH_WAV, src_lang="fr")
    for format, write in ("SRT", to_srt), ("VTT", to_vtt):
        with page.expect_download() as started:
            page.get_by_role("link", name=format).click()
        assert started.value.suggested_filename.endswith(f"talk.{format.lower()}")
        assert started.value.path().read_bytes().decode().startswith(write(expected.segments))
    assert page.locator("#result").text_content() == expected != ""
    expect(page.locator("b")).to_have_count(0)
    page.evaluate(DROP, list(b"no sound"))
    expect(page.get_by_role("alert")).to_contain_text("not a recording")
    expect(page.get_by_text("Download the subtitles")).to_be_hidden()


def test_another_site_may_call_the_server_only_if_allowed(page, server, start_server):
    page.goto(f"{server.url}/health")
    allowing, other = start_server(allowed_origins=(server.url,)), start_server()
    assert page.evaluate(CALL, [f"{allowing.url}/translate", BIRDS]) == {"translatedText": OISEAUX}
    assert page.evaluate(CALL, [f"{other.url}/translate", BIRDS]) == "blocked"


def test_hearing_the_result(page, start_server):
    save_speaking_model(V2, "source")
    path = unity_ggml.convert_model("source", "speaking.gguf").path.resolve()
    server = start_server(path, beam_size=1)
    page.goto(server.url)
    translate(page, BIRDS, "French")
    player = page.locator("#speech")
    expect(player).to_have_js_property("readyState", 4)  # The browser has decoded it.
    options = {"src_lang": "eng", "tgt_lang": "fra", "beam_size": 1, "speak": True}
    expected = unity_ggml.load(path, threads=1).translate(BIRDS, **options).audio
    assert player.evaluate("(it) => it.duration") == pytest.approx(len(expected) / 16000, abs=1e-3)
    wav = base64.b64decode(player.get_attribute("src").partition(",")[2])
    np.testing.assert_allclose(soundfile.read(io.BytesIO(wav))[0], expected, atol=1 / 32768)

    fields = {"source": "en", "target": "fr", "speak": "true"}
    status, answer = server.post_form("/interpret", q="a" * 2001, **fields)
    assert status == 400 and "at most 2,000" in answer["error"]
