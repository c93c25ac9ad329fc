"""Builds C programs against an installed library, as a user would."""

import os
import shlex
from pathlib import Path

from tests.support import ROOT, program, run
from unity_ggml.native_loader import install_prefix

EXAMPLE = ROOT / "examples" / "translate.c"


def build(source, folder="."):
    """Returns the program that one file of strict C99 makes with the package's library."""
    include, lib = install_prefix() / "include", install_prefix() / "lib"
    flags = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{include}"
    output = Path(folder, Path(source).stem).resolve()
    run(program("cc"), *flags, source, f"-L{lib}", f"-Wl,-rpath,{lib}", "-lunity", "-o", output)
    return output


def pkg_config(prefix, *options):
    """Returns the words that pkg-config prints for the library under `prefix`."""
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    return shlex.split(run(program("pkg-config"), *options, "unity", env=environment).stdout)


def check_a_program_builds_and_runs(prefix, tiny_model):
    run(program("cc"), EXAMPLE, *pkg_config(prefix, "--cflags", "--libs"), "-o", "translate")
    assert "[libunity.so.1]" in run(program("readelf"), "--dynamic", "translate").stdout
    result = run("./translate", tiny_model, "eng", "fra", "Three blue birds sing.")
    assert result.stdout == "Trois oiseaux bleus chantent.\n"


def check_loads_from_memory(command, tiny_model):
    """`command` runs the example from_memory.c."""
    command = *command, "eng", "fra", "Three blue birds sing. Four goats sleep."
    with tiny_model.open("rb") as file:
        found = run(*command, stdin=file).stdout
    assert found == "Trois oiseaux bleus chantent. Quatre chèvres dorment.\n"
    Path("cut").write_bytes(tiny_model.read_bytes()[:-1000])
    with Path("cut").open("rb") as file:
        assert "download it again" in run(*command, stdin=file, status=1).stderr
