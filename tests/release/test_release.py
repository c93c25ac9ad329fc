"""`release`, `gather` and `check`."""

import errno
import hashlib
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import yaml

import unity_ggml
from tests.helpers.faults import FFN, changed, zero_a_block
from tests.helpers.interruptions import killed_after
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from tests.support import ROOT, TINY, cli, installed, read_json, refusal, run
from unity_ggml import NativeError
from unity_ggml.formats import read_file
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import writing
from unity_ggml.toolkit.release import folder, variant
from unity_ggml.toolkit.release.folder import Folder

OPTIONS = "--types=f16,q8_0", "--formats=gguf,ggml", "--split-size=120kB"


def contents(path):
    return {each.name: each.read_bytes() for each in Path(path).iterdir()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_unity(tmp_path_factory.mktemp("source") / "small", inner=64)


@pytest.fixture(scope="module")
def published(source, tmp_path_factory):
    cli("release", source, *OPTIONS, "-o", out := tmp_path_factory.mktemp("release"), "-t1")
    return out


@pytest.fixture
def copy(published):
    return Path(shutil.copytree(published, "copy"))


def test_a_release_is_reproducible(source, published):
    shutil.copytree(source, "elsewhere")
    variables = {"TZ": "Asia/Tokyo", "OMP_NUM_THREADS": "3", "PYTHONHASHSEED": "1"}
    run(
        installed("unity-ggml"),
        "release",
        "elsewhere",
        *OPTIONS,
        "-o",
        "out",
        "-t3",
        env=os.environ | variables,
    )
    assert contents("out") == contents(published)
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd="out")


def test_model_files_do_not_depend_on_the_cpu(source, published):
    lowest = {"UNITY_KERNELS": "ggml", "ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    run(installed("unity-ggml"), "release", source, *OPTIONS, "-o", "out", env=os.environ | lowest)
    assert all(
        data == (published / n).read_bytes() for n, data in contents("out").items() if "small" in n
    )


def test_the_manifest_and_the_card(source, published):
    manifest, card = read_json(published / "manifest.json"), (published / "README.md").read_text()
    digest = hashlib.sha256((source / "model.pt").read_bytes()).hexdigest()
    assert manifest["source"]["files"] == [{"name": "model.pt", "sha256": digest}]
    assert {(v["type"], v["format"]) for v in manifest["variants"]} == {
        (t, f) for t in ("f16", "q8_0") for f in ("gguf", "ggml")
    }
    assert all(
        v["verification"]["ok"] and v["quality"]["mean_kl"] < 0.01 for v in manifest["variants"]
    )
    assert yaml.safe_load(card.split("---")[1])["license"] == "mit"
    assert "Mean KL | Top-1 agreement" in card
    assert "input was a made-up sound" in card


def test_names_stay_text(source):
    name = "../<b>$(x) [a](b)\n# y"
    unity_ggml.release_model(source, "out", types="f16", name=name, license="a: b\n---")
    card = Path("out/README.md").read_text()
    assert yaml.safe_load(card.split("\n---\n")[0])["license_name"] == "a-b"
    assert r"# ../\<b\>$(x) \[a\](b) \# y" in card
    assert Path("out/_b_x_a_b_y.f16.gguf").exists()


def test_split_files(source, published, copy):
    first, *later = parts = sorted(copy.glob("small.f16-*.gguf"))
    assert later and all(part.stat().st_size <= 120_000 for part in parts)
    readers = [gguf.GGUFReader(part) for part in parts]
    names = {tensor.name for reader in readers for tensor in reader.tensors}
    for index, reader in enumerate(readers):
        found = [
            reader.fields[f"split.{key}"].contents() for key in ("no", "count", "tensors.count")
        ]
        assert found == [index, len(parts), len(names)]
    whole = unity_ggml.convert_model(source, "whole.gguf", type="f16").path
    assert unity_ggml.convert_model(first, "joined.gguf").path.read_bytes() == whole.read_bytes()
    scores = [
        unity_ggml.load(each).translate("a b", tgt_lang="fra").step_scores
        for each in (first, whole)
    ]
    assert scores[0] == scores[1]

    def assert_refused(path, message):
        assert message in refusal("inspect", path)
        assert message in refusal("translate", path, "a", "--to=fra")

    assert_refused(later[0], "open the first")
    shutil.copy(next(published.glob("small.q8_0-00002*")), later[0])
    assert_refused(first, later[0].name)
    later[0].unlink()
    assert_refused(first, f"{later[0].name}: No such file")


def test_check_names_the_damaged_tensor(copy):
    path, name = copy / "small.q8_0.ggml", "text_encoder.layers.0.ffn.inner_proj.weight"
    assert unity_ggml.load(path).check()
    data = bytearray(path.read_bytes())
    data[read_file(path).parts[0].offsets[name] + 9] ^= 4
    path.write_bytes(data)
    assert name in refusal("check", path)
    assert not json.loads(cli("check", copy, "--json", status=1).stdout)["ok"]
    with pytest.raises(NativeError, match=rf"\(1\):\s+{name}$"):
        unity_ggml.load(path).check()


def test_one_flipped_bit_anywhere_fails(source):
    unity_ggml.release_model(source, "out", types="q8_0", parts="text_encoder", formats="gguf,ggml")
    rng = random.Random(0)
    for path in Path("out").glob("small*"):
        data = path.read_bytes()
        for place in 0, *rng.sample(range(len(data)), 40), *range(len(data) - 96, len(data), 7):
            flipped = bytearray(data)
            flipped[place] ^= 1 << rng.randrange(8)
            path.write_bytes(flipped)
            assert not unity_ggml.check_model(path).ok
            assert not unity_ggml.check_model("out").ok
            with pytest.raises(NativeError):
                unity_ggml.load(path, 1).check()
        path.write_bytes(data)
    cli("check", "out")


def test_check_reads_the_sums(copy):
    sums = (copy / "SHA256SUMS").read_text()
    (copy / "SHA256SUMS").write_text(sums.replace("  ", " *") + "\n", "utf-8-sig", newline="\r\n")
    cli("check", copy)
    (copy / "small.q8_0.ggml").write_text("changed")
    (copy / "small.f16.ggml").rename(copy / "other.ggml")
    message = refusal("check", copy)
    assert all(
        part in message for part in ("q8_0.ggml: its SHA", "but missing", "other.ggml: not listed")
    )
    (copy / "SHA256SUMS").unlink()
    assert "not a finished release" in refusal("check", copy)


def test_check_misses_no_file_when_the_sums_are_cut(copy):
    lines = (copy / "SHA256SUMS").read_text().splitlines(keepends=True)
    (copy / "SHA256SUMS").write_text("".join(x for x in lines if "q8_0.ggml" not in x))
    (copy / "small.q8_0.ggml").unlink()
    assert "small.q8_0.ggml: not listed" in refusal("check", copy)
    (copy / "SHA256SUMS").write_text(lines[0])
    for path in copy.glob("small.*"):
        path.unlink()
    assert "holds no model file" in refusal("check", copy)


@pytest.mark.parametrize("change", [{"variants": {}}, {"variants": [{"files": []}]}, {"model": 1}])
def test_a_manifest_with_wrong_fields(change, source, copy):
    (copy / "manifest.json").write_text(json.dumps(read_json(copy / "manifest.json") | change))
    for command in ("release", source, "-o", copy), ("gather", copy, "-o", "x"), ("check", copy):
        assert "manifest.json" in refusal(*command)


def test_probes_find_a_layer_that_runs_wrongly(published, monkeypatch):
    def forward(self, name, *inputs):
        output = original(self, name, *inputs)
        return np.roll(output, 1) if name == "text_decoder.layers.0.ffn" else output

    original = NativeModel.forward
    monkeypatch.setattr(NativeModel, "forward", forward)
    assert "(1):\n    text_decoder.layers.0.ffn: error" in refusal(
        "check", published / "small.q8_0.ggml"
    )


def test_using_a_file_imports_no_torch(published):
    script = (
        "import sys; from unity_ggml.cli import main\n"
        "for line in 'check .', 'inspect small.f16.ggml', 'translate small.f16.ggml a --to fra':\n"
        "    main(line.split(), standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    assert "layers run right" in run(sys.executable, "-c", script, cwd=published).stdout


def test_nothing_is_published_if_a_check_fails(monkeypatch):
    def faulty(model, plan, *arguments):
        if "q4_0" in plan.recipe:
            model = changed(model, f"{FFN}.weight", zero_a_block)
        return encode(model, plan, *arguments)

    encode = writing.encode
    monkeypatch.setattr(writing, "encode", faulty)
    assert FFN in refusal("release", TINY, "--parts=text", "--types=q8_0,q4_0", "-o", "out")
    assert [path.name for path in Path("out").iterdir()] == [".unfinished"]
    assert not list(Path("out").rglob("*q4_0*"))


def test_a_rerun_after_a_kill_keeps_the_finished_files(source, published):
    command = installed("unity-ggml"), "release", source, *OPTIONS, "-o", "out"
    run(*command, status=-signal.SIGKILL, env=killed_after(Folder, "keep", 1))
    assert [path.name for path in Path("out").iterdir()] == [".unfinished"]
    finished = next(Path("out").glob(".unfinished/small.q8_0-00001*"))
    written = finished.stat().st_mtime_ns
    cli("release", source, *OPTIONS, "-o", "out")
    assert Path("out", finished.name).stat().st_mtime_ns == written
    assert contents("out") == contents(published)


@pytest.mark.parametrize("step", range(13))
def test_a_stop_at_any_rename_is_recovered(step, source, monkeypatch):
    def replace(self, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return original(self, target)

    arguments = "release", source, "--types=f16", "--parts=text_encoder", "-o", "out"
    original, steps = Path.replace, iter(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        cli(*arguments, status=int(step < 12))
    assert Path("out/SHA256SUMS").exists() == (step == 12)
    assert all(unity_ggml.check_model(path).ok for path in Path("out").glob("*.gguf"))
    cli(*arguments)
    cli("check", "out")


@pytest.mark.parametrize(("module", "function"), [(variant, "write_layout"), (folder, "_flush")])
def test_a_full_disk_leaves_the_earlier_release(module, function, source, copy, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(copy)
    monkeypatch.setattr(module, function, fail)
    assert "disk is full" in refusal("release", source, "--types=q4_0", "-o", copy)
    assert contents(copy) == before


def test_an_unquantized_file_never_takes_twice_its_size(source, monkeypatch):
    def write(layout, path, *arguments):
        drafts_at_each_write.append([each.name for each in path.parent.glob(".draft*")])
        original(layout, path, *arguments)

    original, drafts_at_each_write = variant.write_layout, []
    monkeypatch.setattr(variant, "write_layout", write)
    unity_ggml.release_model(source, "out", types="f16,q8_0", parts="text_encoder")
    assert drafts_at_each_write == [[".draft.gguf"], []]


def test_other_files_are_never_overwritten(source, copy):
    assert "another release" in refusal("release", source, "--name=other", "-o", copy)
    first, second, *_ = sorted(copy.glob("small.f16-*"))
    assert "is the input" in refusal("quantize", "q8_0", first, "-o", second)
    assert "is a model file" in refusal(
        "calibrate", first, "--input=-", "-o", copy / "small.f16.ggml"
    )
    cli("release", source, "--types=f16", "-o", "whole")
    assert "another f16" in refusal("gather", copy, "whole", "-o", "both")
    Path("README.md").write_text("mine")
    assert "holds README.md" in refusal("release", source, "-o", ".")


def test_a_rerun_says_what_it_replaces_or_drops(source, copy):
    Path("mine.json").write_text(json.dumps(RECIPES["q8_0"].overridden(["fnn=f16"]).to_json()))
    (copy / "small.f16.ggml").unlink()
    warnings = cli("release", source, "--types=mine.json", "-o", copy).stderr
    for part in "'fnn' matches no", "not the built-in", "another recipe", "f16.ggml is gone":
        assert part in warnings
    assert "f16.ggml" not in (copy / "manifest.json").read_text()
    cli("check", copy)


def test_a_type_that_a_format_cannot_hold_is_refused_before_any_work():
    save_mpt("mpt")
    message = refusal("release", "mpt", "--types=f16,q4_k_m", "--formats=bin", "-o", "out")
    assert "q4_k_m as .bin" in message
    assert not Path("out").exists()


def test_push_survives_a_failed_upload(source, hub):
    command = installed("unity-ggml"), "release", source, "-o", "out", "--push", "owner/small"
    hub.refusal = 401
    assert "HF_TOKEN" in run(*command, env=hub.environment, status=1).stderr
    hub.refusal = 403
    message = run(*command, env=hub.environment, status=1).stderr
    assert "proxy" in message
    assert "HF_TOKEN" not in message
    assert not hub.commits
    with Path("out/README.md").open("a") as card:
        card.write("\n## Mine\n")
    hub.refusal, hub.failing_uploads = None, 1
    result = run(*command, env=hub.environment)
    assert "trying again" in result.stderr
    assert "Published it on the hub as owner/small." in result.stdout
    assert hub.commits == [("owner/small", contents("out"))]
    assert b"## Mine" in contents("out")["README.md"]


def test_the_workflows_commands(source, hub):
    def run_step(steps, name, **variables):
        (step,) = (each for each in steps if each.get("name") == name)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = dict.fromkeys(step["env"], "") | variables | {"PATH": path}
        run("bash", "-eo", "pipefail", "-c", step["run"], env=hub.environment | variables)

    action = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    jobs = {
        (path.stem, name): job["steps"]
        for path in ROOT.glob(".github/workflows/*.yml")
        for name, job in yaml.safe_load(path.read_text())["jobs"].items()
    }
    assert not any("${{" in s.get("run", "") for steps in (action, *jobs.values()) for s in steps)
    awkward = shutil.copytree(source, "-a $(touch ran)")
    for type in "q8_0", "f16":
        run_step(
            action, "Release", SOURCE=awkward, TYPES=type, FORMATS="gguf", OUTPUT=f"built/{type}"
        )
    run_step(jobs["models", "publish"], "Publish", MODEL="small", OWNER="owner")
    assert hub.commits == [("owner/small-GGUF", contents("release"))]
    assert not Path("ran").exists()

    # With no owner nothing is uploaded, and the result is what one run would have made.
    shutil.rmtree("release")
    run_step(jobs["models", "publish"], "Publish", MODEL="small")
    assert "publish" not in cli("release", source, "-o", "direct").stdout.lower()
    assert contents("release") == contents("direct")
    assert len(hub.commits) == 1
