"""The installed C library, as a C program sees it."""

import ctypes
import os
import re
import sys

import numpy as np
import pytest
import soundfile

import unity_ggml
from tests.helpers.c_header import declarations
from tests.helpers.c_programs import build, check_loads_from_memory
from tests.support import GOLDENS, ROOT, SPEECH_SAMPLES, installed, run
from unity_ggml.native_loader import install_prefix
from unity_ggml.native_loader.library import Handle, library
from unity_ggml.native_loader.translation import translate_texts

NOT_UTF_8 = os.fsdecode(b"Caf\xe9.")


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


def test_translate(examples, tiny_file):
    command = examples / "translate", tiny_file("q8_0"), "en"
    found = run(*command, "French", "Three blue birds sing. Four white goats sleep.", "").stdout
    assert found == "Trois oiseaux bleus chantent. Quatre chèvres blanches dorment.\n\n"
    assert "no language 'xx'" in run(*command, "xx", "Red.", status=1).stderr
    found = run(*command, "fra", NOT_UTF_8, "Three blue birds sing.", status=1)
    assert found.stdout == "\nTrois oiseaux bleus chantent.\n"
    assert found.stderr == "text 1: the text is not UTF-8, at byte 4\n"


def test_from_memory(examples, tiny_file):
    check_loads_from_memory([examples / "from_memory"], tiny_file("q8_0", "gguf"))


def test_the_last_releases_example_builds_and_shows_a_bad_text(tiny_file):
    command = build(ROOT / "tests/released/v1.translate.c"), tiny_file(), "eng", "fra"
    assert run(*command, "Three blue birds sing.").stdout == "Trois oiseaux bleus chantent.\n"
    found = run(*command, "Three blue birds sing.", NOT_UTF_8, status=1)
    assert found.stdout == "Trois oiseaux bleus chantent.\n\n"
    assert found.stderr == (
        "1 of 2 items failed, the first at index 1: the text is not UTF-8, at byte 4\n"
    )


def test_an_older_structure_is_honoured_and_a_senseless_one_refused(model):
    lib, whole = library(), ctypes.sizeof(library().unity_options)
    older, options = lib.unity_options.beam_size.offset + 4, lib.unity_options()
    ctypes.memset(ctypes.byref(options), 0xFF, whole)  # These would be wild pointers and counts.
    lib.unity_options_init(model._model, options, older)
    options.tgt_lang, options.beam_size = b"French", 1
    with model._context() as context:
        lib.unity_options_resolve(context, lib.UNITY_TASK_TEXT, options)
        assert (options.struct_size, options.src_lang, options.tgt_lang) == (older, b"eng", b"fra")
        assert set(bytes(options)[older:]) == {0xFF}
        (found,) = translate_texts(context, ["Red cows."], options)
        assert (
            found.to_json() == model.translate("Red cows.", tgt_lang="fra", beam_size=1).to_json()
        )

        for size in 0, 8, older + 1, whole + 8, 2**63:
            options.struct_size = size
            with pytest.raises(unity_ggml.NativeError, match=f"struct_size is {size},"):
                translate_texts(context, ["Red."], options)
            with pytest.raises(unity_ggml.NativeError, match=f"struct_size is {size},"):
                lib.unity_options_init(None, options, size)


def test_a_callback_cannot_use_the_context_that_called_it(model):
    with model._context() as context:
        pass

    def use_it(_segment):
        translate_texts(context, ["Red."], None)

    with pytest.raises(unity_ggml.NativeError, match="using this context, or a callback is"):
        model.translate_audio(GOLDENS / SPEECH_SAMPLES[0]["wav"], on_segment=use_it)


def test_samples_in_memory(tiny_file):
    lib, result = library(), ctypes.c_void_p()
    model = unity_ggml.load(tiny_file())._model
    context = Handle("context", "context_new", model, 1)
    del model  # The context keeps the weights.

    def transcribe(samples):
        lib.unity_translate_audio(context, samples.ctypes.data, len(samples), None, result)
        text = lib.unity_result_get(result, 0).contents.text.decode()
        lib.unity_result_free(result)
        return text

    samples = soundfile.read(GOLDENS / SPEECH_SAMPLES[0]["wav"], dtype="float32")[0]
    lib.unity_context_cancel(context)
    with pytest.raises(unity_ggml.NativeError, match="cancelled"):
        transcribe(samples)
    assert transcribe(samples) == SPEECH_SAMPLES[0]["transcript"]
    assert transcribe(samples[:0]) == transcribe(samples[:160]) == transcribe(samples * 0) == ""
    with pytest.raises(unity_ggml.NativeError, match="NaN"):
        transcribe(samples * np.float32("nan"))


def test_the_console_on_text(tiny_file):
    command = installed("unity"), "-m", tiny_file(), "--text", "-t", 1, "-b", 1, "-M", 512
    lines = f"Three blue birds sing. fra\r\n\n{'a' * 50000} fra\nexit\nRed. fra\n"
    first, _ = run(*command, input=lines).stdout.splitlines()
    assert first == "Translation: Trois oiseaux bleus chantent."
    result = run(*command, "-v", input="Red. xx\nRed.\nThree blue birds sing. deu", status=1)
    assert "no language 'xx'" in result.stderr
    assert "needs a target language" in result.stderr
    assert "Word: Vögel | Score: 0.9" in result.stdout
    run(installed("unity"), "-b", "x", status=2)


def test_the_console_on_speech(tiny_file):
    sample = SPEECH_SAMPLES[1]
    samples = soundfile.read(GOLDENS / sample["wav"])[0]
    soundfile.write("two channels.wav", np.stack([samples] * 2, 1), 16000, "PCM_24", format="WAVEX")
    soundfile.write("float.wav", samples, 16000, "FLOAT")
    soundfile.write("blip.wav", samples[:160], 16000)
    command = installed("unity"), "-m", tiny_file(), "--max-audio", 30
    lines = (
        f"two channels.wav {sample['tgt_lang']}\ntwo channels.wav\nfloat.wav unk\nblip.wav eng\n"
    )
    expected = [sample["reference"], sample["transcript"], sample["transcript"], ""]
    assert run(*command, input=lines).stdout.splitlines() == expected
    assert "LID scores:\nLanguage: fra" in run(*command, "-v", input="float.wav").stdout

    soundfile.write("cd.wav", samples, 44100)
    soundfile.write("nan.wav", samples * np.nan, 16000, "FLOAT")
    lines = f"cd.wav eng\nnan.wav eng\n{ROOT / 'LICENSE'} eng\nabsent.wav eng\n"
    errors = run(*command, input=lines, status=1).stderr
    assert all(part in errors for part in ("44100 Hz", "NaN", "not a WAV file", "No such file"))


def test_null_arguments_are_errors():
    lib = library()
    for call in (
        lambda: lib.unity_model_open(None, ctypes.byref(ctypes.c_void_p())),
        lambda: lib.unity_context_new(None, 1, ctypes.byref(ctypes.c_void_p())),
        lambda: lib.unity_forward(None, None, None, 0, None, None, None),
    ):
        with pytest.raises(unity_ggml.NativeError, match="NULL"):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF symbols")
def test_the_library_exports_what_its_headers_declare():
    listing = run("nm", "--dynamic", "--defined-only", install_prefix() / "lib" / "libunity.so")
    declared = re.findall(r"UNITY_API [^;(]*\b(unity_\w+)\(", declarations())
    assert sorted(line.split()[-1] for line in listing.stdout.splitlines()) == sorted(declared)


def test_ggmls_own_reader_opens_our_gguf(tiny_file, tmp_path):
    build = ROOT / "build" / "editable"
    if not (archives := list(build.glob("ggml/src/libggml-base.a"))):
        pytest.skip("needs the ggml that `make install` builds")
    ggml = next(build.glob("third_party/*/vendor/llama.cpp/ggml"))
    # The runtime has its own reader, so the build leaves ggml's out.
    sources = ROOT / "tests" / "native" / "open_gguf.cpp", ggml / "src" / "gguf.cpp"
    flags = "-std=c++17", f"-I{ggml / 'include'}", "-pthread"
    run("c++", *sources, *archives, *flags, "-o", tmp_path / "open_gguf")
    for type in "f32", "q8_0":
        found = run(tmp_path / "open_gguf", tiny_file(type, "gguf"), "final_proj.weight").stdout
        assert found == f"{type} 128 428\n"
