"""How other builds find the library in the Python package."""

import sys
from pathlib import Path

import pytest

from tests.helpers.c_programs import check_a_program_builds_and_runs, pkg_config
from tests.support import installed, run
from unity_ggml.native_loader import install_prefix
from unity_ggml.packages import installed_version

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")


def test_pkg_config_alone_builds_a_program_that_runs(tiny_file):
    check_a_program_builds_and_runs(install_prefix(), tiny_file())
    assert pkg_config(install_prefix(), "--modversion") == [installed_version()]


@pytest.mark.parametrize(("wanted", "status"), [("0.1", 0), ("99", 1)])
def test_cmake_checks_the_version(wanted, status):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(user NONE)\n"
        f"find_package(unity {wanted} REQUIRED)\n"
    )
    flag = f"-DCMAKE_PREFIX_PATH={install_prefix()}"
    result = run(installed("cmake"), "-B", "build", flag, status=status)
    assert (f"version: {installed_version()}" in result.stderr) == bool(status)
