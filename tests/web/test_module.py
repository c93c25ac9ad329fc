"""The module's downloads, cache and cancelling, in Chromium."""

import hashlib

import pytest

from tests.helpers import static_host
from tests.helpers.sentences import unlike_sentences
from tests.helpers.servers import BIRDS, OISEAUX
from tests.helpers.static_host import whole

pytestmark = pytest.mark.web

USE = """async ([name, options, text]) => {
    const { load } = await import("./index.js");
    let progress;
    try {
        const model = await load(name, { ...options, onProgress: (last) => (progress = last) });
        const translation = await model.translate(text, { to: "fr" });
        model.close();
        return { ...progress, text: translation.text, kernels: model.kernels };
    } catch ({ code, message }) {
        return { code, message };
    }
}"""

CACHED = """async () => {
    const requests = await (await caches.open("unity-ggml")).keys();
    return requests.map(({ url }) => url.split("/").at(-1)).filter((name) => !name.includes("."));
}"""

PUT = """async ([name, text]) => {
    await (await caches.open("unity-ggml")).put(`/unity-ggml/${name}`, new Response(text));
}"""

CANCEL = """async ([sentence, longText, way]) => {
    // This also counts what the worker sends after the call has been given up.
    let numMessages = 0;
    globalThis.Worker = class extends Worker {
        constructor(...parameters) {
            super(...parameters);
            this.addEventListener("message", () => numMessages++);
        }
    };
    const model = await (await import("./index.js")).load("model.gguf");
    numMessages = 0;
    const controller = new AbortController();
    const options = {
        abort: { to: "fr", signal: controller.signal, onText: () => controller.abort() },
        throw: { to: "fr", onText: () => AbortSignal.abort().throwIfAborted() },
    }[way];
    const running = model.translate(longText, options);
    const waiting = model.translate(longText, options);
    const outcomes = await Promise.allSettled([running, waiting]);
    const { text } = await model.translate(sentence, { to: "fr" });
    return [outcomes.map(({ reason }) => reason.name), numMessages, text];
}"""


def sha256(body):
    return hashlib.sha256(body).hexdigest()


@pytest.fixture
def body(model_file):
    return model_file("tiny").read_bytes()


@pytest.fixture
def host(page, serve, body):
    host = serve("tiny")
    host.replies["/model.gguf"] = whole(body, ETag='"1"')
    page.goto(f"{host.url}/blank.html")
    return host


@pytest.fixture
def use(page):
    return lambda name="model.gguf", **options: page.evaluate(USE, [name, options, BIRDS])


def test_a_new_file_at_the_same_address_replaces_the_cached_one(page, host, use, body, tiny_file):
    assert [use()["fromCache"] for _ in range(2)] == [False, True]
    assert page.evaluate(CACHED) == [sha256(body)] and len(host.downloads) == 1
    other = tiny_file("f16", "gguf").read_bytes()
    host.replies["/model.gguf"] = whole(other, ETag='"2"')
    assert use()["loaded"] == len(other)
    assert page.evaluate(CACHED) == [sha256(other)]


def test_a_host_that_gives_no_version_is_always_asked(host, use, body):
    host.replies["/model.gguf"] = whole(body)
    assert [use()["fromCache"] for _ in range(2)] == [False, False]


def test_the_cache_serves_through_an_outage_but_not_a_removal(host, use):
    use()
    host.replies["/model.gguf"] = whole(b"", 503)
    assert use()["text"] == OISEAUX
    host.replies["/model.gguf"] = whole(b"", 404)
    assert use()["code"] == "download"


def test_with_a_hash_the_host_is_not_asked(host, use, body):
    use(sha256=sha256(body).upper())
    assert use(sha256=sha256(body))["fromCache"]
    assert [verb for verb, path in host.requests if path == "/model.gguf"] == ["GET"]
    assert use(sha256="0" * 64)["code"] == "damaged"


@pytest.mark.parametrize("has_hash", [False, True])
@pytest.mark.parametrize("suffix", ["", ".json"])
def test_a_damaged_entry_heals(page, host, use, body, suffix, has_hash):
    options = {"sha256": sha256(body)} if has_hash else {}
    use(**options)
    page.evaluate(PUT, [sha256(body) + suffix, "damaged"])
    assert [use(**options)["fromCache"] for _ in range(2)] == [False, True]


def test_two_loads_at_once_leave_one_good_entry(page, host, use, body):
    both = f"(task) => Promise.all([task, task].map({USE}))"
    found = page.evaluate(both, ["model.gguf", {"sha256": sha256(body)}, BIRDS])
    assert [each["text"] for each in found] == [OISEAUX] * 2
    assert use(sha256=sha256(body))["fromCache"] and page.evaluate(CACHED) == [sha256(body)]


def test_a_message_shows_no_secret_of_the_address(host, use):
    found = use(host.url.replace("//", "//secret:secret@") + "/absent.gguf?secret#secret")
    assert f"{host.url}/absent.gguf" in found["message"] and "secret" not in found["message"]


def test_a_damaged_file_is_refused_by_its_own_checksums(page, host, use, body):
    host.replies["/model.gguf"] = static_host.flipped(body)
    found = use()
    assert found["code"] == "damaged" and "checksum" in found["message"]
    assert page.evaluate(CACHED) == []


def test_old_models_and_those_over_the_limit_are_removed(page, host, use, body):
    now, day = page.evaluate("Date.now()"), 24 * 3600 * 1000
    for digit, days, size in ("a", 31, 1), ("b", 1, 1.5e9), ("c", 2, 1.5e9), ("d", 29, 1):
        record = f'{{"url": "{digit}", "size": {size}, "lastUse": {now - days * day}}}'
        page.evaluate(PUT, [digit * 64, "a model"])
        page.evaluate(PUT, [f"{digit * 64}.json", record])
    page.evaluate(PUT, ["e" * 64, "a model that has lost its record"])
    use()
    assert set(page.evaluate(CACHED)) == {"b" * 64, "d" * 64, sha256(body)}


def test_it_works_with_the_cache_off_full_or_absent(page, host, use):
    assert use(cache=False)["text"] == OISEAUX and page.evaluate(CACHED) == []
    quota = {"origin": host.url, "quotaSize": 100_000}
    page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    assert use()["text"] == OISEAUX and page.evaluate(CACHED) == []
    page.goto(f"http://plain.test:{host.server_port}/blank.html")
    assert page.evaluate("typeof caches") == "undefined"
    assert use()["text"] == OISEAUX


@pytest.mark.parametrize("encode", [static_host.compressed, static_host.unsized])
def test_a_host_need_not_give_the_length(host, use, body, encode):
    host.replies["/model.gguf"] = encode(body)
    found = use()
    assert (found["text"], found["loaded"], found["total"]) == (OISEAUX, len(body), None)


@pytest.mark.parametrize("kernels", ["wasm_relaxed", "wasm_simd", "ggml"])
def test_each_choice_of_kernels(host, use, kernels):
    found = use(kernels=kernels)
    assert (found["text"], found["kernels"]) == (OISEAUX, kernels)


@pytest.mark.parametrize("name", ["worker.js", "unity-relaxed.wasm"])
def test_a_missing_part_of_the_module_is_named(host, use, name):
    host.replies[f"/{name}"] = whole(b"<h1>No</h1>", 404)
    found = use()
    assert found["code"] == "unsupported" and name in found["message"]


@pytest.mark.parametrize("way", ["abort", "throw"])
@pytest.mark.parametrize("isolated", [False, True], ids=["plain", "isolated"])
def test_cancelling_stops_the_work_and_keeps_the_model(page, serve, body, isolated, way):
    host = serve("tiny", isolated)
    host.replies["/model.gguf"] = whole(body)
    page.goto(f"{host.url}/blank.html")
    assert page.evaluate("'SharedArrayBuffer' in globalThis") == isolated
    long_text = " ".join(unlike_sentences(5000))
    reasons, num_messages, text = page.evaluate(CANCEL, [BIRDS, long_text, way])
    assert (reasons, text) == (["AbortError"] * 2, OISEAUX)
    assert num_messages < 5000 and len(host.downloads) == 1


def test_a_policy_that_forbids_blobs_cancels_nothing_by_mistake(page, host):
    host.headers["Content-Security-Policy"] = "default-src 'self' 'wasm-unsafe-eval'"
    script = """async (text) => {
        const { signal } = new AbortController();
        const model = await (await import("./index.js")).load("model.gguf", { signal });
        return (await model.translate(text, { to: "fr", signal })).text;
    }"""
    assert page.evaluate(script, BIRDS) == OISEAUX
