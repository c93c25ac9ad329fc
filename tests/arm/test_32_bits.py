"""The static library for 32-bit ARM, against the goldens and this machine's build."""

import os
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.arm.emulated import CPU_OF_32_BITS as CPU
from tests.arm.emulated import EmulatedModel, command_for
from tests.helpers.c_programs import check_loads_from_memory, pkg_config
from tests.helpers.layer_goldens import CASES, check_case
from tests.helpers.products import awkward_linear, stored_weights
from tests.helpers.speaking_models import V1, check_generator, save_speaking_model
from tests.helpers.translation_goldens import check_beams, translate
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import ALL_QUANTIZED, ROOT, SPEECH_SAMPLES, TEXT_SAMPLES, assert_close, run

pytestmark = pytest.mark.arm32

PREFIX = ROOT / "build" / "arm32" / "unity_ggml" / "_native"
RELEASED = ROOT / "tests" / "released"
SYSTEM = 1


def build(source, *flags):
    """Returns the command that runs a C program with the static library."""
    libraries = pkg_config(PREFIX, "--static", "--cflags", "--libs")
    run("arm-linux-gnueabihf-gcc", "-static", *flags, source, *libraries, "-o", "program")
    return "qemu-arm", "-cpu", CPU, "./program"


@pytest.fixture
def loading_program():
    return build(ROOT / "tests/native/loading_program.c", "-D_FILE_OFFSET_BITS=64")


def test_goldens(tiny_file, goldens):
    with EmulatedModel(tiny_file(), CPU) as model:
        for case in CASES.values():
            check_case(model.forward, case, goldens)
        check_beams(model, TEXT_SAMPLES[::3] + SPEECH_SAMPLES[::4])


def test_q8_0_gives_the_goldens_tokens(tiny_file):
    with EmulatedModel(tiny_file("q8_0", "gguf"), CPU) as model:
        for sample in TEXT_SAMPLES[::3] + SPEECH_SAMPLES[::4]:
            if sample["reference"]:
                best = translate(model, sample, beam_size=5).hypotheses[0]
                assert best.tokens == sample["beam"]["5"][0]["tokens"]


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", *ALL_QUANTIZED])
def test_products(type):
    module = awkward_linear(type)
    path = unity_ggml.convert_model(module, "x.gguf", type=type)
    weights = stored_weights("x.gguf", type)
    # Eight bits hold these inputs exactly.
    x = np.random.default_rng(0).integers(-8, 9, (5, weights.shape[1])).astype(np.float32)
    x[:, ::32] = 127
    with EmulatedModel(path, CPU) as model:
        assert_close(model.forward("", x), x @ weights.T + module.bias.data.numpy(), 1e-5)


def test_text_is_taken_apart_as_here(model, tiny_file):
    """On ARM a `char` has no sign."""
    text = (
        "THREE BLUE BIRDS SING. Four <b>white</b> goats sleep.\n\n- Three {n} birds 鳥 sing 🙂\n"
        "Three blue birds sing b. Nine goats sleep. Caf&#233; &#4294967529; Dvořák, 10³ µg."
    )
    with EmulatedModel(tiny_file(), CPU) as emulated:
        assert emulated.whole_text(text, "fra") == model.translate(text, tgt_lang="fra")


@pytest.mark.parametrize("name", ["whisper.bin", "whisper.gguf"])
def test_whisper_transcribes_as_here(name):
    path = RELEASED / "v3.whisper" / name
    samples = np.concatenate([samples_of(clip, 1.5) for clip in CLIPS[:2]])
    expected = unity_ggml.load(path).translate_audio(samples)
    assert expected
    with EmulatedModel(path, CPU) as model:
        assert model.whole_text(samples) == expected


def test_a_vocoder():
    theirs = save_speaking_model(V1, "source")
    with EmulatedModel(unity_ggml.convert_model("source", "x.gguf", parts="vocoder"), CPU) as model:
        check_generator(model.forward, theirs)


def test_a_c_program_loads_from_memory(tiny_file):
    check_loads_from_memory(build(ROOT / "examples/from_memory.c"), tiny_file("q8_0", "gguf"))


@pytest.mark.parametrize("origin", ["path", "descriptor"])
def test_a_model_may_lie_past_4_gb_of_an_archive(origin, loading_program, tiny_file):
    offset, data = 2**32 + 4099, tiny_file().read_bytes()
    with Path("archive").open("wb") as archive:
        archive.seek(offset)  # The file is sparse.
        archive.write(data + b"something else")
    found = run(*loading_program, origin, "archive", offset, len(data))
    assert found.stdout.startswith("Trois oiseaux bleus chantent. ")


@pytest.mark.parametrize("origin", ["path", "descriptor", "buffer"])
def test_a_model_that_is_too_large_is_not_called_damaged(origin, loading_program, tiny_file):
    data = tiny_file().read_bytes()
    Path("large").write_bytes(data)
    # Cut to 32 bits, the second size would be the model's.
    for size in 2**31, 2**32 + len(data):
        os.truncate("large", size)
        found = run(*loading_program, origin, "large", 0, size, status=SYSTEM)
        assert "too large for a 32-bit process; the limit is 2147 MB" in found.stderr


def test_a_tensor_of_over_4_gb_is_a_lack_of_memory(tiny_file):
    np.full((8193, 1024), 5, np.int32).tofile("input0")  # Each becomes 512 bytes.
    requests = f"load {tiny_file()}\nforward text_encoder_frontend - - 1 2 8193 1024\n"
    assert run(*command_for(CPU), input=requests, status=1).stderr == "out of memory\n"
