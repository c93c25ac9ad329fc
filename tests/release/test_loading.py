"""Loading one type of a release, from a folder or from a stand-in hub."""

import json
import shutil
import sys
from pathlib import Path

import click
import pytest

import unity_ggml
from tests.helpers.small_models import write_unity
from tests.support import cli, installed, read_json, refusal, run
from unity_ggml import NativeError, UnityError
from unity_ggml.cli import main
from unity_ggml.cli.command import MODEL, MODEL_NAME
from unity_ggml.locating import fetching, locate_model

REPO = "owner/small"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    source = write_unity(folder / "small", inner=64)
    options = {"types": "f16,q8_0", "formats": "ggml,gguf", "split_size": "120kB"}
    unity_ggml.release_model(source, folder / "out", **options)
    return folder / "out"


@pytest.fixture
def copy(release):
    return Path(shutil.copytree(release, "copy")).resolve()


@pytest.fixture
def on_hub(hub, copy):
    """Runs a command against a hub that has the release."""
    for path in copy.iterdir():
        hub.publish(REPO, path.name, path)

    def command(*arguments, status=0, **variables):
        program = installed("unity-ggml")
        return run(program, *arguments, env=hub.environment | variables, status=status)

    return command


@pytest.fixture
def requests(monkeypatch):
    """Lists what would be downloaded, in place of any request."""
    found = []
    monkeypatch.setattr(fetching, "download_variant", lambda *address: found.append(address))
    return found


def downloaded(hub):
    return sorted(Path(key).name for key, _ in hub.downloads)


def edit_variants(folder, change):
    manifest = read_json(folder / "manifest.json")
    for variant in manifest["variants"]:
        change(variant)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_load_downloads_the_parts_of_one_type_once_and_then_works_offline(hub, on_hub, release):
    script = (
        "import unity_ggml; model = unity_ggml.load('owner/small', type='f16');"
        " print(model.translate('a b', tgt_lang='fra').step_scores)"
    )
    parts = sorted(release.glob("small.f16-*.gguf"))
    expected = unity_ggml.load(parts[0]).translate("a b", tgt_lang="fra").step_scores
    assert len(parts) > 1
    assert json.loads(run(sys.executable, "-c", script, env=hub.environment).stdout) == expected
    assert downloaded(hub) == ["manifest.json", *(part.name for part in parts)]

    assert "layers run right" in on_hub("check", f"{REPO}:F16").stdout
    assert len(hub.downloads) == 1 + len(parts)
    num_requests = hub.num_requests
    on_hub("translate", f"{REPO}:f16", "a b", "--to=fra", HF_HUB_OFFLINE="1")
    message = on_hub("inspect", REPO, status=1, HF_HUB_OFFLINE="1").stderr
    assert "q8_0" in message and "not in the cache" in message
    assert hub.num_requests == num_requests


def test_the_commands_in_a_pushed_card_load_from_the_hub(hub, release):
    program = installed("unity-ggml")
    run(program, "gather", release, "-o", "out", "--push", "you/model", env=hub.environment)
    command = "unity-ggml translate you/model:q8_0 'Good morning.' --to fra"
    assert f"    {command}\n" in Path("out/README.md").read_text()
    run(program, "translate", "you/model:q8_0", "Good morning.", "--to=fra", env=hub.environment)
    assert all(name == "manifest.json" or "q8_0" in name for name in downloaded(hub))


def test_files_come_from_the_commit_of_the_manifest(hub, on_hub, copy):
    hub.publish(REPO, "manifest.json", copy / "manifest.json", revision="v1")
    del hub.files[f"/{REPO}/resolve/main/manifest.json"]
    path = json.loads(on_hub("inspect", f"{REPO}@v1", "--json").stdout)["path"]
    assert Path(path).parent.name == hub.commit
    assert f"convert-unity {REPO}" in on_hub("inspect", REPO, status=1).stderr


def test_a_file_that_is_not_the_manifests_is_refused(on_hub, copy):
    edit_variants(copy, lambda variant: variant["files"][-1].update(sha256="0" * 64))
    assert "is not the one in manifest.json" in on_hub("inspect", REPO, status=1).stderr


def test_a_manifest_on_the_hub_cannot_name_another_repositorys_file(hub, on_hub, copy):
    edit_variants(copy, lambda variant: variant["files"][0].update(name="../../other/x.gguf"))
    assert "not the name of a file beside it" in on_hub("inspect", REPO, status=1).stderr
    assert downloaded(hub) == ["manifest.json"]


@pytest.mark.parametrize("name", ["../x.gguf", "/x.gguf", "a/x.gguf", "..\\x.gguf", "..", ""])
def test_names_in_a_manifest_stay_in_its_folder(name, copy):
    edit_variants(copy, lambda variant: variant["files"][0].update(name=name))
    with pytest.raises(UnityError, match="not the name of a file beside it"):
        unity_ggml.load(copy)


def test_a_type_is_chosen_by_the_manifest(copy):
    assert locate_model("copy").match("small.q8_0-00001-of-*.gguf")
    assert locate_model("copy:f16") == locate_model(Path("copy"), "f16")
    assert "copy has no type 'q4_0'; it has f16, q8_0" in refusal("inspect", "copy:q4_0")
    with pytest.raises(UnityError, match="given twice"):
        unity_ggml.load("copy:f16", type="q8_0")
    with pytest.raises(UnityError, match="no types to choose from"):
        unity_ggml.load("copy/small.f16.ggml", type="f16")
    with pytest.raises(UnityError, match="no revision"):
        unity_ggml.load("copy", revision="v1")

    edit_variants(copy, lambda variant: variant.update(type=variant["type"].replace("q8", "q4")))
    assert "several types (f16, q4_0); choose one" in refusal("inspect", "copy")
    edit_variants(copy, lambda variant: variant.update(type="only"))
    assert locate_model("copy").suffix == ".gguf"


def test_the_forms_of_a_repositorys_name(requests):
    for name in "a/b", "a/b-v1.5:q4_0", "a/b@refs/pr/1:f16", "hf://a/b.en@v1":
        locate_model(name)
    locate_model("a/b", "f16", "v2")
    assert requests == [
        ("a/b", None, None),
        ("a/b-v1.5", "q4_0", None),
        ("a/b", "f16", "refs/pr/1"),
        ("a/b.en", None, "v1"),
        ("a/b", "f16", "v2"),
    ]
    assert "hf://OWNER/NAME" in refusal("inspect", "hf://a")


def test_a_local_path_wins_and_a_mistyped_one_makes_no_request(requests, release):
    shutil.copytree(release, REPO)
    shutil.copy(release / "small.f16.ggml", "owner/file:q8_0")
    assert locate_model(f"{REPO}:f16").parent == Path(REPO)
    assert locate_model("owner/file:q8_0") == Path("owner/file:q8_0")
    for name in "typo.gguf", "typo", "modles/m.gguf", "modles/m.guf", "./a/b", "a/b/c", Path("a/b"):
        with pytest.raises(NativeError, match="No such file"):
            unity_ggml.load(name)
    assert "For the repository on the hub, write hf://owner/smal" in refusal(
        "inspect", "owner/smal"
    )
    with pytest.raises(NativeError, match="cuda:x"):
        unity_ggml.load("a/b", device="cuda:x")
    assert requests == []


def test_outputs_go_to_the_current_folder_and_keep_the_names_that_were_typed(copy):
    before = sorted(copy.iterdir())
    Path("lines.txt").write_text("a b\n")
    cli("quantize", "q4_0", "copy:f16")
    cli("calibrate", "copy:f16", "--input=lines.txt")
    assert Path("small.q4_0.gguf").exists() and list(Path().glob("*.calibration"))
    assert sorted(copy.iterdir()) == before
    report = json.loads(cli("compare", "copy:f16", "copy", "--input=lines.txt", "--json").stdout)
    assert (report["base"]["path"], report["files"][0]["path"]) == ("copy:f16", "copy")


def test_every_file_argument_takes_a_release():
    for command in main.commands.values():
        for parameter in command.params:
            if isinstance(parameter, click.Argument) and parameter.name in ("file", "files"):
                assert parameter.type in (MODEL, MODEL_NAME), command.name
