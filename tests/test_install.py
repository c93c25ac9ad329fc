"""The main job, outside the checkout, from each way of installing. These test the last commit."""

import platform
import site
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, TINY, installed, program, run

pytestmark = pytest.mark.install


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_install(form, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if form != "git":
        run("git", "clone", ROOT, "clone")
        run(sys.executable, "-m", "build", f"--{form}", "--outdir", "dist", "clone")
        (requirement,) = Path("dist").resolve().iterdir()
    if form == "wheel" and sys.platform == "linux":
        run(installed("auditwheel"), "repair", "--wheel-dir", "repaired", requirement)
        (requirement,) = Path("repaired").resolve().glob("*manylinux*.whl")
    run(sys.executable, "-m", "venv", "env")
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--no-deps", requirement)
    # Borrows this environment's dependencies, without the hook of its editable install.
    (packages,) = Path("env").resolve().glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    script = (
        "import unity_ggml.native_loader as n; print(n.__file__, n.install_prefix(), sep='\\n')"
    )
    for path in run(scripts / "python", "-c", script).stdout.splitlines():
        assert Path(path).is_relative_to(packages)
    assert (packages / "unity_ggml/_native/share/licenses/unity/ggml.txt").exists()
    run(scripts / "convert-unity", TINY)
    run(scripts / "quantize", "q8_0")
    run(scripts / "unity-ggml", "verify", "unity_tiny.q8_0.ggml", "--source", TINY)
    if form == "wheel" and platform.machine() == "x86_64":
        script = (
            "import unity_ggml; model = unity_ggml.load('unity_tiny.q8_0.ggml', 1);"
            "print(model.kernels, model.translate('Three blue birds sing.', tgt_lang='fra'))"
        )
        for cpu, kernels in ("Nehalem", "ggml"), ("Haswell", "avx2"):
            found = run(program("qemu-x86_64"), "-cpu", cpu, scripts / "python", "-c", script)
            assert found.stdout == f"{kernels} Trois oiseaux bleus chantent.\n"


def test_a_checkout_without_symbolic_links_is_refused():
    run("git", "clone", "-c", "core.symlinks=false", ROOT, "clone")
    result = run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone", status=1)
    assert "core.symlinks=true" in result.stderr
