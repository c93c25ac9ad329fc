"""The lite package: its description, and its commands without the packages that it leaves out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, TINY, cli, refusal

tomllib = pytest.importorskip("tomllib")

FULL, LITE = (
    tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
    for folder in (ROOT, ROOT / "lite")
)
LEFT_OUT = ["babel", "jiwer", "pyarrow", "sacrebleu", "torch", "wordfreq"]


def test_it_has_the_full_packages_dependencies_but_for_the_large_ones():
    full, lite = FULL["project"], LITE["project"]
    by_name = {re.match(r"[\w-]+", each)[0].lower(): each for each in full["dependencies"]}
    left_out = {name: by_name.pop(name) for name in LEFT_OUT}
    assert lite["dependencies"] == list(by_name.values())
    extras = full["optional-dependencies"]
    assert lite["optional-dependencies"] == {
        "ray": extras["ray"],
        "serve": [left_out["babel"], *extras["serve"]],
    }


def test_it_is_otherwise_the_same_project():
    full, lite = FULL["project"], LITE["project"]
    differing = {key for key in full.keys() | lite.keys() if full.get(key) != lite.get(key)}
    assert differing == {"name", "description", "dependencies", "optional-dependencies"}
    assert (ROOT / "lite/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


def test_it_is_built_in_the_same_way_from_the_folder_above():
    assert LITE["build-system"] == FULL["build-system"]
    settings = json.loads(json.dumps(LITE["tool"]["scikit-build"]).replace('"../', '"'))
    assert settings.pop("cmake") == {"source-dir": ".."}
    del settings["overrides"]
    assert settings == FULL["tool"]["scikit-build"]


@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("verify absent.gguf --source=absent", "torch"),
        ("convert absent --verify", "torch"),
        ("release absent -o release", "torch"),
        ("quantize auto absent.gguf --max-size=5MB", "torch"),
        ("compare absent.gguf absent.gguf --input=in.txt", "jiwer sacrebleu"),
        ("convert absent --languages=eng", "wordfreq"),
        ("quantize q8_0 absent.gguf --vocabulary-size=100", "wordfreq"),
        ("embed absent.gguf Hello. -o out.parquet", "pyarrow"),
        ("serve absent.gguf", "babel"),
    ],
)
def test_a_command_says_what_to_install_before_it_reads_a_model(command, packages, monkeypatch):
    Path("in.txt").write_text("Hello.\n")
    for name in LEFT_OUT:
        monkeypatch.setitem(sys.modules, name, None)
    (line,) = refusal(*command.split()).splitlines()
    assert line.endswith(f"not installed; run: pip install {packages}")
    assert list(Path().iterdir()) == [Path("in.txt")]


@pytest.mark.parametrize("output", ["-", "out.po", "out/"])
def test_a_catalog_needs_babel(output, tiny_file, monkeypatch):
    Path("in.po").write_text('msgid "Three blue birds sing."\nmsgstr ""\n')
    monkeypatch.setitem(sys.modules, "babel", None)
    flags = "--input=in.po", "--from=eng", "--to=fra", f"--output={output}"
    (line,) = refusal("translate", tiny_file(), *flags).splitlines()
    assert line.endswith("run: pip install babel")
    assert list(Path().iterdir()) == [Path("in.po")]


def test_the_other_commands_work():
    """In a new process, as this one has imported the hidden packages already."""
    script = f"""
import importlib.metadata, shlex, sys

def version(name, real_version=importlib.metadata.version):
    if name == "unity-ggml":
        raise importlib.metadata.PackageNotFoundError(name)
    return "7.8.9" if name == "unity-ggml-lite" else real_version(name)

importlib.metadata.version = version
sys.modules.update(dict.fromkeys({LEFT_OUT}))
from unity_ggml.cli import main
for command in sys.argv[1:]:
    print(command, file=sys.stderr)
    assert not main(shlex.split(command), standalone_mode=False)
"""
    Path("in.txt").write_text("Three blue birds sing.\n")
    Path("in.csv").write_text("text\nThree blue birds sing.\n")
    languages = "--from=eng --to=fra"
    commands = [
        "--help",
        "--version",
        f"convert '{TINY}' -o tiny.gguf",
        f"calibrate tiny.gguf --input=in.txt {languages} -o tiny.calibration",
        "quantize q4_0 tiny.gguf --calibration=tiny.calibration --vocabulary-from=in.txt",
        "quantize q8_0 tiny.gguf",
        "inspect tiny.q8_0.gguf",
        f"check '{ROOT}/tests/released/v1'",
        "embed tiny.q8_0.gguf Hello. -o out.npy",
        f"translate tiny.q8_0.gguf --input=in.csv --field=text {languages} -o out.csv",
    ]
    result = subprocess.run(
        [sys.executable, "-c", script, *commands], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert ", version 7.8.9\n" in result.stdout
    assert "Trois oiseaux bleus chantent." in Path("out.csv").read_text()


def test_the_version_is_that_of_the_installed_package():
    assert cli("--version").stdout.endswith(f", version {FULL['project']['version']}\n")
