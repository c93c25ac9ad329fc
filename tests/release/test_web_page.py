"""`release --web`, with stand-ins for the WebAssembly. tests/web runs the real page."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from tests.support import ROOT, cli, read_json, refusal, run
from unity_ggml.toolkit.release import web_page

OPTIONS = "--types=f16", "-t1"


def contents(path):
    return {each.name: each.read_bytes() for each in Path(path).iterdir()}


@pytest.fixture(scope="module", autouse=True)
def module_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("module") / "web"
    shutil.copytree(ROOT / "web", folder, ignore=shutil.ignore_patterns("unity-*"))
    for build in "simd", "simd-threads", "relaxed", "relaxed-threads":
        for suffix in "js", "wasm":
            (folder / f"unity-{build}.{suffix}").write_text(build)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(web_page, "MODULE_FOLDER", folder)
        yield folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_unity(tmp_path_factory.mktemp("source") / "small")


@pytest.fixture(scope="module")
def published(source, tmp_path_factory):
    cli("release", source, *OPTIONS, "--web", "-o", out := tmp_path_factory.mktemp("release"))
    return out


@pytest.fixture
def copy(published):
    return Path(shutil.copytree(published, "copy"))


def test_the_page_is_whole_and_listed(published):
    files = contents(published)
    listed = {file["name"] for file in read_json(published / "manifest.json")["page"]}
    assert files.keys() - listed == {"README.md", "SHA256SUMS", "manifest.json", "small.f16.gguf"}
    text = b"".join(files[name] for name in listed).decode()
    needed = set(re.findall(r'(?:"\./|src="|href=")([\w-]+\.\w+)"', text))
    assert {"page.css", "backend.js", "worker.js"} < needed <= listed
    assert files["backend.js"] == (ROOT / "web/backend.js").read_bytes()
    assert b"## In a browser" in files["README.md"]
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=published)
    assert f"all {len(files) - 1} files match" in cli("check", published).stdout


def test_check_covers_the_page(copy):
    (copy / "unity-simd.wasm").write_text("other")
    sums = copy / "SHA256SUMS"
    sums.write_text(re.sub(r".*worker.js\n", "", sums.read_text()))
    message = refusal("check", copy)
    assert "unity-simd.wasm: its SHA-256" in message and "worker.js: not listed" in message


def test_the_page_is_added_later_and_stays_through_release_and_gather(source, published):
    cli("release", source, *OPTIONS, "-o", "later")
    shutil.copytree("later", "plain")
    assert "In a browser" not in Path("plain/README.md").read_text()
    for flags in ["--web"], []:
        cli("release", source, *OPTIONS, *flags, "-o", "later")
        assert contents("later") == contents(published)
    cli("gather", "plain", published, "-o", "gathered")
    assert contents("gathered") == contents(published)


def test_an_edited_page_is_not_overwritten(source, copy):
    (copy / "page.css").write_text("mine")
    assert "page.css was changed" in refusal("release", source, *OPTIONS, "--web", "-o", copy)
    assert (copy / "page.css").read_text() == "mine"


def test_deleting_its_index_drops_the_page(source, copy):
    (copy / "index.html").unlink()
    assert "the page lacks some files" in cli("release", source, *OPTIONS, "-o", copy).stderr
    assert len(contents(copy)) == 4 and unity_ggml.check_model(copy).ok


def test_a_manifest_cannot_name_a_page_outside_its_folder(source, copy):
    manifest = read_json(copy / "manifest.json")
    manifest["page"][0]["name"] = "../mine.txt"
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert "not the name of a file beside it" in refusal("release", source, "-o", copy)


def test_without_webassembly_it_says_so_before_it_reads_the_source(monkeypatch):
    monkeypatch.setattr(web_page, "MODULE_FOLDER", Path("absent"))
    assert "`make web`" in refusal("release", "no-such-source", "--web", "-o", "out")
    assert not Path("out").exists()


def test_a_language_model_gets_no_page():
    save_mpt(Path("mpt"))
    assert "translates or transcribes" in refusal("release", "mpt", "--web", "-o", "out")
    assert not Path("out").exists()


def test_a_release_of_split_files_is_warned_of(source):
    result = cli("release", source, *OPTIONS, "--web", "--split-size=120kB", "-o", "out")
    assert "the page cannot open a split file" in result.stderr


def test_the_module_has_the_packages_version():
    assert cli("--version").stdout.split()[-1] == read_json(ROOT / "web/package.json")["version"]


def test_the_page_is_pushed_with_the_rest(source, copy, hub):
    command = "release", source, *OPTIONS, "--push=owner/small", "-o", copy
    run(sys.executable, "-m", "unity_ggml", *command, env=hub.environment)
    assert hub.commits == [("owner/small", contents(copy))] and "index.html" in contents(copy)


@pytest.mark.parametrize(("web", "status"), [("true", 0), ("false", 0), ("yes", 2)])
def test_the_action_passes_its_input_on(web, status):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    script = f'unity-ggml() {{ echo "$@"; }}\n{step["run"]}'
    result = subprocess.run(["bash", "-ec", script], env={"WEB": web}, capture_output=True)
    assert (result.returncode, b"--web" in result.stdout) == (status, web == "true")
