"""Builds the C example against an installed library, as a user would."""

import os
import shlex

from tests.support import ROOT, program, run

EXAMPLE = ROOT / "examples" / "translate.c"


def pkg_config(prefix, *options):
    """Returns the words that pkg-config prints for the library under `prefix`."""
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    return shlex.split(run(program("pkg-config"), *options, "unity", env=environment).stdout)


def check_a_program_builds_and_runs(prefix, tiny_model):
    run(program("cc"), EXAMPLE, *pkg_config(prefix, "--cflags", "--libs"), "-o", "translate")
    assert "[libunity.so.0]" in run(program("readelf"), "--dynamic", "translate").stdout
    result = run("./translate", tiny_model, "eng", "fra", "Three blue birds sing.")
    assert result.stdout == "Trois oiseaux bleus chantent.\n"
