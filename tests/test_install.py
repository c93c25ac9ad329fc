"""The main job, outside the checkout, from each way of installing. These test the last commit."""

import platform
import shutil
import site
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers.c_programs import check_a_program_builds_and_runs
from tests.support import ROOT, TINY, installed, program, run

pytestmark = pytest.mark.install

SENTENCE = "Three blue birds sing."
TRANSLATION = "Trois oiseaux bleus chantent."


def built(form, folder):
    """Returns a wheel or an sdist, made in a clone whose symbolic links are plain files."""
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    run(sys.executable, "-m", "build", f"--{form}", "--outdir", "dist", Path("clone", folder))
    (archive,) = Path("dist").resolve().iterdir()
    shutil.rmtree("clone")
    return archive


def new_environment():
    """Returns its folders of scripts and of packages."""
    run(sys.executable, "-m", "venv", "env")
    (packages,) = Path("env").resolve().glob("lib/*/site-packages")
    return Path("env/bin").resolve(), packages


def check_main_job(scripts, packages):
    script = (
        "import unity_ggml.native_loader as n; print(n.__file__, n.install_prefix(), sep='\\n')"
    )
    for path in run(scripts / "python", "-c", script).stdout.splitlines():
        assert Path(path).is_relative_to(packages)
    prefix = packages / "unity_ggml/_native"
    assert (prefix / "share/licenses/unity/ggml.txt").exists()
    assert (packages / "unity_ggml/toolkit/calibration/text/eng.txt").exists()
    assert run(scripts / "unity-ggml", "--version").stdout.startswith("unity-ggml, version ")
    run(scripts / "convert-unity", TINY)
    run(scripts / "quantize", "q8_0")
    arguments = "translate", "unity_tiny.q8_0.ggml", SENTENCE, "--from=eng", "--to=fra"
    assert run(scripts / "unity-ggml", *arguments).stdout == f"{TRANSLATION}\n"
    if sys.platform == "linux":
        check_a_program_builds_and_runs(prefix, "unity_tiny.q8_0.ggml")


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_the_full_package(form):
    requirement = f"git+{ROOT.as_uri()}" if form == "git" else built(form, ".")
    if form == "wheel" and sys.platform == "linux":
        run(installed("auditwheel"), "repair", "--wheel-dir", "repaired", requirement)
        (requirement,) = Path("repaired").resolve().glob("*manylinux*.whl")
        with zipfile.ZipFile(requirement) as wheel:
            large = [Path(each.filename).name for each in wheel.filelist if each.file_size > 1e6]
        assert sorted(large) == ["libunity.so", "unity"]
    scripts, packages = new_environment()
    run(scripts / "pip", "install", "--no-deps", requirement)
    # Borrows this environment's dependencies, without the hook of its editable install.
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    check_main_job(scripts, packages)
    run(scripts / "unity-ggml", "verify", "unity_tiny.q8_0.ggml", "--source", TINY)
    if form == "wheel" and platform.machine() == "x86_64":
        script = (
            "import unity_ggml; model = unity_ggml.load('unity_tiny.q8_0.ggml', 1);"
            f"print(model.kernels, model.translate('{SENTENCE}', tgt_lang='fra'))"
        )
        for cpu, kernels in ("Nehalem", "ggml"), ("Haswell", "avx2"):
            found = run(program("qemu-x86_64"), "-cpu", cpu, scripts / "python", "-c", script)
            assert found.stdout == f"{kernels} {TRANSLATION}\n"


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_lite_package(form):
    url = f"git+{ROOT.as_uri()}#subdirectory=lite"
    requirement = url if form == "git" else built(form, "lite")
    scripts, packages = new_environment()
    run(scripts / "pip", "install", "--constraint", ROOT / "constraints.txt", requirement)

    check_main_job(scripts, packages)
    arguments = "verify", "unity_tiny.q8_0.ggml", "--source", TINY
    assert "pip install torch" in run(scripts / "unity-ggml", *arguments, status=1).stderr
    for name in "av", "av.libs":
        shutil.rmtree(packages / name, ignore_errors=True)
    kibibytes = int(run("du", "-sk", "env").stdout.split()[0])
    assert kibibytes * 1024 < 200e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_the_c_library_alone(tiny_file):
    cmake, prefix = installed("cmake"), Path("prefix").resolve()
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    run(cmake, "-S", "clone", "-B", "build", "-G", "Ninja", "-DCMAKE_INSTALL_LIBDIR=lib")
    run(cmake, "--build", "build")
    run(cmake, "--install", "build", "--prefix", prefix)
    shutil.rmtree("build")
    assert (prefix / "lib/libunity.so").readlink() == Path("libunity.so.1")
    check_a_program_builds_and_runs(prefix, tiny_file())
