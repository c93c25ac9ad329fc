"""The ARM kernels, against the goldens, gguf-py, ggml's plain kernels and this machine's own."""

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.arm.emulated import EmulatedModel
from tests.helpers.layer_goldens import CASES, check_case
from tests.helpers.products import awkward_linear, stored_weights
from tests.helpers.served_model import check_rounded_attention
from tests.helpers.small_models import with_large_vocabulary
from tests.helpers.speaking_models import V1, check_generator, save_speaking_model
from tests.helpers.t5_models import save_madlad
from tests.helpers.translation_goldens import check_beams, translate
from tests.support import ALL_QUANTIZED, SPEECH_SAMPLES, TEXT_SAMPLES, assert_close

pytestmark = pytest.mark.arm

# The CPUs that qemu imitates, and the kernels that each must choose. Emulating SVE is slow.
KERNELS = {"cortex-a53": "ggml", "cortex-a76": "neon_dotprod", "max,sve=off,sme=off": "neon_i8mm"}
FAST_CPUS = list(KERNELS)[1:]


@pytest.mark.parametrize("cpu", KERNELS)
def test_goldens(cpu, tiny_file, goldens):
    with EmulatedModel(tiny_file(), cpu) as model:
        assert model.kernels == KERNELS[cpu]
        for case in CASES.values():
            check_case(model.forward, case, goldens)
        check_beams(model, TEXT_SAMPLES[::3] + SPEECH_SAMPLES[::4])


@pytest.mark.parametrize("cpu", FAST_CPUS)
def test_q8_0_gives_the_goldens_tokens(cpu, tiny_file):
    with EmulatedModel(tiny_file("q8_0"), cpu) as model:
        for sample in TEXT_SAMPLES[::2] + SPEECH_SAMPLES[::4]:
            if sample["reference"]:
                best = translate(model, sample, beam_size=5).hypotheses[0]
                assert best.tokens == sample["beam"]["5"][0]["tokens"]


@pytest.mark.parametrize("cpu", FAST_CPUS)
@pytest.mark.parametrize("type", ["f32", "f16", "bf16", *ALL_QUANTIZED])
def test_products(cpu, type):
    module = awkward_linear(type)
    path = unity_ggml.convert_model(module, "x.gguf", type=type)
    weights = stored_weights("x.gguf", type)
    # Eight bits hold these inputs exactly.
    rng = np.random.default_rng(0)
    x = rng.integers(-8, 9, (23, weights.shape[1])).astype(np.float32)
    x[:, ::32], x[0] = 127, 0

    with EmulatedModel(path, cpu) as model, EmulatedModel(path, cpu, "ggml") as plain:
        whole = model.forward("", x)
        assert_close(whole, x @ weights.T + module.bias.data.numpy(), 1e-5)
        assert_close(whole, plain.forward("", x), 1e-5)
        for width in range(1, 10):
            np.testing.assert_array_equal(model.forward("", x[:width]), whole[:width])
        if type in ALL_QUANTIZED:
            here, noise = unity_ggml.load(path), rng.normal(size=x.shape)
            assert here.kernels != "ggml"
            np.testing.assert_array_equal(model.forward("", noise), here.forward("", noise))


@pytest.mark.parametrize("cpu", FAST_CPUS)
def test_rounded_attention(cpu, whisper_file):
    path = whisper_file("q8_0")
    with EmulatedModel(path, cpu) as model:
        check_rounded_attention(model, path)


@pytest.mark.parametrize("cpu", KERNELS)
def test_a_vocoder(cpu):
    theirs = save_speaking_model(V1, "source")
    with EmulatedModel(unity_ggml.convert_model("source", "x.gguf", parts="vocoder"), cpu) as model:
        check_generator(model.forward, theirs)


@pytest.mark.parametrize("cpu", KERNELS)
def test_t5(cpu):
    theirs, _ = save_madlad("t5")
    ids = np.arange(40, dtype=np.int32)[None]
    expected = theirs.encoder(torch.tensor(ids)).last_hidden_state.detach().numpy()
    with EmulatedModel(unity_ggml.convert_model("t5"), cpu) as model:
        found = model.forward("text_encoder", model.forward("text_encoder_frontend", ids))
    assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("cpu", FAST_CPUS)
def test_four_bit_scoring_agrees_with_this_machines(cpu, state_dict, save_checkpoint):
    path = with_large_vocabulary(state_dict, save_checkpoint)
    sample = TEXT_SAMPLES[0]
    here = unity_ggml.load(path)
    rough, exact = (translate(here, sample, raw=True, exact=mode) for mode in (False, True))
    with EmulatedModel(path, cpu) as model:
        found = translate(model, sample, beam_size=5).hypotheses[0]
    assert found.tokens == exact.tokens
    assert found.step_scores == pytest.approx(rough.step_scores, abs=0.02)


@pytest.mark.parametrize("name", ["Q8_0", "F16"])
def test_encoding_has_ggmls_bytes(name, tiny_file):
    rng, type = np.random.default_rng(0), gguf.GGMLQuantizationType[name]
    rows = (rng.normal(size=(200, 96)) * 10 ** rng.uniform(-8, 4, (200, 1))).astype(np.float32)
    rows[0], rows[1], rows[1, ::32] = 0, np.arange(-48, 48) + 0.5, 127  # Ties.
    with EmulatedModel(tiny_file(), FAST_CPUS[0]) as model:
        assert model.encode(rows, type) == gguf.quants.quantize(rows, type).tobytes()
