import functools

import pytest
from playwright.sync_api import expect, sync_playwright

import unity_ggml
from tests.helpers.static_host import StaticHost
from tests.support import TINY, program

SOURCES = {"tiny": TINY, "t5": "google-t5/t5-small", "whisper": "openai/whisper-tiny"}
# Every name but these fails. A browser does not trust the second, so it gives it no cache.
RESOLVER_RULES = "MAP plain.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Releases each model once, with its page. The tiny one has markup for a name."""

    @functools.cache
    def make(name):
        folder, title = tmp_path_factory.mktemp(name), "<img src=name>" if name == "tiny" else None
        unity_ggml.release_model(SOURCES[name], folder, types="q8_0", name=title, web=True)
        return folder

    return make


@pytest.fixture(scope="session")
def model_file(release):
    return lambda name: next(release(name).glob("*.gguf"))


@pytest.fixture(scope="session")
def native(model_file):
    return functools.cache(lambda name: unity_ggml.load(model_file(name), threads=1))


@pytest.fixture
def serve(release):
    hosts = []

    def start(name, isolated=False):
        hosts.append(StaticHost(release(name), isolated))
        return hosts[-1]

    yield start
    for host in hosts:
        host.close()


@pytest.fixture(scope="module")
def launch():
    path, flags = (
        program("chromium"),
        ["--no-proxy-server", f"--host-resolver-rules={RESOLVER_RULES}"],
    )
    with sync_playwright() as playwright:
        yield lambda *more: playwright.chromium.launch(executable_path=path, args=[*flags, *more])


@pytest.fixture(scope="module")
def browser(launch):
    return launch()


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    # Whatever works cannot have run the model on the page's own thread.
    page.add_init_script("delete globalThis.WebAssembly")
    yield page
    page.close()
    assert errors == []
