"""The installed C library, as a C program sees it."""

import ctypes
import sys

import numpy as np
import pytest

import unity_ggml
from tests.support import ROOT, installed, run
from unity_ggml.native_loader import install_prefix
from unity_ggml.native_loader.library import library


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    build = tmp_path_factory.mktemp("examples")
    flags = (
        f"-DCMAKE_PREFIX_PATH={install_prefix()}",
        "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Werror",
    )
    run(installed("cmake"), "-S", ROOT / "examples", "-B", build, *flags)
    run(installed("cmake"), "--build", build)
    return build


def test_run_layer(examples, tiny_file):
    path = tiny_file("q8_0", "gguf")
    shape, values = run(examples / "run_layer", path, "text_encoder", 128).stdout.splitlines()
    ramp = (np.arange(3 * 128) % 7 / 7).reshape(1, 3, 128)
    expected = unity_ggml.load(path).forward("text_encoder", ramp).ravel()[:8]
    assert shape == "shape: 1 3 128"
    np.testing.assert_allclose(np.array(values.split()[2:], float), expected, atol=1e-6)
    assert "final_proj Linear" in run(examples / "run_layer", path).stdout
    assert "last axis of 128" in run(examples / "run_layer", path, "final_proj", 5, status=1).stderr


def test_null_arguments_are_errors():
    lib = library()
    for call in (
        lambda: lib.unity_model_load(None, ctypes.byref(ctypes.c_void_p())),
        lambda: lib.unity_context_new(None, 1, ctypes.byref(ctypes.c_void_p())),
        lambda: lib.unity_forward(None, None, None, 0, None, None, None),
    ):
        with pytest.raises(unity_ggml.NativeError, match="NULL"):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF symbols")
def test_only_our_symbols_are_exported():
    listing = run("nm", "--dynamic", "--defined-only", install_prefix() / "lib" / "libunity.so")
    assert {line.split()[-1].partition("_")[0] for line in listing.stdout.splitlines()} == {"unity"}


@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_ggmls_own_reader_opens_our_gguf(type, tiny_file, tmp_path):
    build = ROOT / "build" / "editable"
    if not (archives := list(build.glob("ggml/src/libggml-base.a"))):
        pytest.skip("needs the ggml that `make install` builds")
    include = next(build.glob("third_party/*/vendor/llama.cpp/ggml/include"))
    source = ROOT / "tests" / "open_gguf.cpp"
    run("c++", source, f"-I{include}", *archives, "-pthread", "-o", tmp_path / "open_gguf")
    path = tiny_file(type, "gguf")
    found = run(tmp_path / "open_gguf", path, "final_proj.weight").stdout
    assert found == f"{type} 128 428\n"
