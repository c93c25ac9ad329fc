"""What may enter the cache, what is believed of it, and the advice after a refusal."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

import unity_ggml
from tests.helpers.stand_in_hub import StandInHub
from tests.support import TINY, TINY_CHECKPOINT, installed, read_json, refusal, run
from unity_ggml import UnityError
from unity_ggml.converter.hub import download, hashes

PAGE = b"<!DOCTYPE html><html>Sign in to the network</html>"
SMALL, LARGE = TINY / "tokenizer.model", TINY_CHECKPOINT
URL, KEY = download.hub_url("me/model", "file"), "/me/model/resolve/main/file"


@pytest.fixture(autouse=True)
def use_the_stand_in(hub, monkeypatch):
    """`huggingface_hub` read the environment when it was imported."""
    home = Path(hub.environment["HF_HOME"])
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    # Older versions copy the template into this module.
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(home / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@contextmanager
def offline():
    """Older versions look at the setting only when they make a session."""
    reset_sessions = getattr(huggingface_hub.utils, "reset_sessions", lambda: None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        reset_sessions()
        try:
            yield
        finally:
            reset_sessions()


def fetch(url=URL):
    return download.download(url, "advice")


def failure(url=URL):
    with pytest.raises(UnityError) as caught:
        fetch(url)
    assert not isinstance(caught.value, download.NotFoundError)
    return str(caught.value)


def damaged(path):
    data = path.read_bytes()
    return data[:8192] + bytes(4096) + data[12288:]


def cached_bytes(hub):
    files = Path(hub.environment["HF_HOME"]).glob("hub/*/blobs/*")
    return sum(path.stat().st_size for path in files)


def write_card(checkpoint):
    fields = read_json(TINY / "card.json") | {"checkpoint": checkpoint, "tokenizer": str(SMALL)}
    Path("card.json").write_text(json.dumps(fields))
    return "card.json"


@pytest.mark.parametrize("file", [SMALL, LARGE])
@pytest.mark.parametrize("is_page", [False, True])
def test_nothing_damaged_is_cached(file, is_page, hub):
    hub.files[KEY], hub.replacements[KEY] = file, PAGE if is_page else damaged(file)
    assert ("HTML page" if is_page else "its hash is not") in failure()
    assert (download.cached(URL), cached_bytes(hub)) == (None, 0)
    assert fetch().read_bytes() == file.read_bytes()


def test_a_download_after_the_branch_has_moved_is_checked(hub):
    hub.files[KEY] = SMALL
    fetch()
    hub.commit, hub.files[KEY], hub.replacements[KEY] = "ab" * 20, LARGE, damaged(LARGE)
    assert "its hash is not" in failure()
    assert cached_bytes(hub) == SMALL.stat().st_size
    assert fetch().read_bytes() == LARGE.read_bytes()


def test_an_interrupted_check_leaves_nothing_that_passes(hub, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    hub.files[KEY], hub.replacements[KEY] = LARGE, damaged(LARGE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(hashes, "_digest", interrupt)
        fetch()
    assert download.cached(URL) is None
    assert "its hash is not" in failure()


def test_what_another_program_cached_is_checked(hub):
    hub.files[KEY], hub.replacements[KEY] = LARGE, damaged(LARGE)
    huggingface_hub.hf_hub_download("me/model", "file")
    with pytest.raises(UnityError, match="its hash is not"):
        download.cached(URL)
    with offline():
        assert "the copy in the cache" in failure()
    assert fetch().read_bytes() == LARGE.read_bytes()


def test_only_verify_hashes_a_checked_file_again(hub):
    hub.files[KEY] = LARGE
    path = fetch()
    before = path.stat()
    path.write_bytes(damaged(LARGE))  # As a failing disk would, which changes no date.
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fetch().read_bytes() != LARGE.read_bytes()
    unity_ggml.convert_model(write_card(URL), "x.gguf", verify=True, parts="text")
    assert path.read_bytes() == LARGE.read_bytes()


def test_an_etag_that_is_no_hash_is_accepted_but_a_page_is_not(hub):
    hub.etag, hub.files[KEY] = "version7", Path("page").resolve()
    Path("page").write_bytes(PAGE)
    assert "HTML page" in failure()
    hub.files[KEY] = SMALL
    assert fetch().read_bytes() == SMALL.read_bytes()


def test_the_token_does_not_follow_a_redirect(hub):
    with StandInHub("unused") as storage:
        hub.storage, hub.files[KEY], storage.files[KEY] = storage, LARGE, LARGE
        assert fetch().read_bytes() == LARGE.read_bytes()
        storage.shutdown()
    assert set(hub.tokens) == {"Bearer made-up"}
    assert [key for key, _ in storage.downloads] == [KEY]
    assert storage.tokens[-1] is None


@pytest.mark.parametrize(
    ("body", "message"),
    [(PAGE, "HTML page"), (b"", "empty"), (b"version https://git-lfs.github.com/spec/v1", "LFS")],
)
def test_a_url_that_answers_with_something_else(body, message, hub):
    url, hub.files[KEY], hub.replacements[KEY] = hub.url + KEY, LARGE, body
    assert message in refusal("convert", write_card(url))
    assert not download._asset_path(url).exists()

    download._asset_path(url).write_bytes(body)  # As the first release would have left it.
    assert download.cached(url) is None
    unity_ggml.convert_model("card.json", "x.gguf")
    assert download.cached(url).read_bytes() == LARGE.read_bytes()


def test_a_partial_download_that_cannot_be_resumed_is_dropped(hub):
    url, hub.files[KEY] = hub.url + KEY, SMALL
    partial = download._asset_path(url).with_suffix(".incomplete")
    partial.parent.mkdir(parents=True)
    shutil.copy(LARGE, partial)
    assert "HTTP 416" in failure(url)
    assert fetch(url).read_bytes() == SMALL.read_bytes()


@pytest.mark.parametrize(
    ("on_hub", "status", "headers", "advice", "token_helps"),
    [
        (True, 401, {"X-Error-Code": "GatedRepo"}, "accept its terms", True),
        (True, 403, {"X-Error-Code": "GatedRepo"}, "accept its terms", True),
        (True, 401, {}, "does not exist, or is private", True),
        (True, 404, {"X-Error-Code": "RepoNotFound"}, "does not exist, or is private", True),
        (True, 401, {"X-Error-Message": "Invalid credentials"}, "has expired", True),
        (True, 403, {"X-Error-Message": "No permission"}, "may not read", True),
        (True, 404, {"X-Error-Code": "RevisionNotFound"}, "--revision", False),
        (True, 403, {}, "a proxy or a firewall", False),
        (False, 403, {}, "the server, or a proxy", False),
        (False, 401, {}, "the server, or a proxy", False),
    ],
)
def test_advice_fits_the_refusal(on_hub, status, headers, advice, token_helps, hub):
    hub.refusal, hub.refusal_headers = status, headers
    message = failure(URL if on_hub else hub.url + KEY)
    assert f"HTTP {status}" in message
    assert advice in message
    assert ("HF_TOKEN" in message) == token_helps


def test_a_proxy_that_refuses_the_tunnel(hub):
    environment = {k: v for k, v in hub.environment.items() if not k.lower().endswith("_proxy")}
    environment |= {"HTTPS_PROXY": hub.url, "HF_ENDPOINT": hub.url.replace("http", "https")}
    message = run(installed("convert-unity"), "me/model", env=environment, status=1).stderr
    assert "the proxy refused" in message
    assert "HF_TOKEN" not in message


def test_a_mirrors_bare_404_means_that_the_file_is_absent(hub):
    hub.refusal = 404
    with pytest.raises(download.NotFoundError):
        fetch()
    hub.refusal_headers = {"X-Error-Code": "RepoNotFound"}
    with pytest.raises(UnityError, match="does not exist") as caught:
        fetch()
    assert not isinstance(caught.value, download.NotFoundError)
