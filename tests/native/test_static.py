"""The static library that `make test-static` builds, which leaves out all that can be left out."""

from pathlib import Path

import pytest

from tests.helpers.c_programs import check_loads_from_memory, pkg_config
from tests.support import ROOT, installed, program, run

pytestmark = pytest.mark.static

BUILD = ROOT / "build" / "static"
PREFIX = BUILD / "unity_ggml" / "_native"
EXAMPLE = ROOT / "examples" / "from_memory.c"


def link(*inputs):
    libraries = pkg_config(PREFIX, "--static", "--cflags", "--libs")
    run(program("cc"), *inputs, *libraries, "-o", "program")
    assert "libunity" not in run("readelf", "--dynamic", "program").stdout
    return ["./program"]


@pytest.mark.parametrize("flags", [[], ["-static"], ["-Wl,--gc-sections"]], ids=str)
def test_pkg_config_links_it(flags, tiny_file):
    check_loads_from_memory(link(EXAMPLE, *flags), tiny_file("q8_0", "gguf"))


def test_cmake_links_it_into_a_project_with_only_c(tiny_file):
    run(installed("cmake"), "-S", ROOT / "examples", "-B", ".", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    run(installed("cmake"), "--build", ".")
    check_loads_from_memory(["./from_memory"], tiny_file("q8_0", "gguf"))


def test_only_our_names_are_global_and_the_parts_are_left_out():
    listing = run("nm", "--extern-only", "--defined-only", "-j", PREFIX / "lib" / "libunity.a")
    names = set(listing.stdout.split())
    assert [name for name in names if not name.startswith("unity_")] == []
    assert {"unity_translate_text", "unity_translate_audio"} <= names
    assert names.isdisjoint(["unity_encode_rows", "unity_vocode", "unity_generate", "unity_score"])


def test_a_program_may_have_its_own_ggml_and_sentencepiece(tiny_file):
    archives = BUILD / "ggml/src/libggml-base.a", BUILD / "sentencepiece/src/libsentencepiece.a"
    others = "-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"
    check_loads_from_memory(link(EXAMPLE, *others), tiny_file("q8_0", "gguf"))


def test_an_option_of_a_missing_part_says_what_to_build(tiny_file):
    Path("asks.c").write_text("""
        #include <stdio.h>
        #include <unity.h>
        int main(int argc, char** argv) {
            unity_model* model;
            unity_context* context;
            if (unity_model_load(argv[1], &model)) return 1;
            if (unity_context_new(model, 1, &context)) return 1;
            unity_options options = unity_model_options(model);
            options.tgt_lang = "fra";
            unity_options_resolve(context, UNITY_TASK_SCORE, &options);
            puts(unity_last_error());
            options.speak = true;
            unity_options_resolve(context, UNITY_TASK_TEXT, &options);
            puts(unity_last_error());
        }
    """)
    assert run(*link("asks.c"), tiny_file()).stdout.splitlines() == [
        "this build cannot score; build it with -DUNITY_SCORING=ON",
        "this build cannot speak; build it with -DUNITY_SPEAKING=ON",
    ]
