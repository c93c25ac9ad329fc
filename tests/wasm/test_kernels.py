"""The WebAssembly kernels and threads under Node, against the goldens, gguf-py and this machine."""

import functools
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.layer_goldens import CASES, check_case
from tests.helpers.products import awkward_linear, stored_weights
from tests.helpers.served_model import ServedModel, check_rounded_attention
from tests.helpers.small_models import with_wide_vocabulary
from tests.helpers.t5_models import save_madlad
from tests.helpers.translation_goldens import check_beams
from tests.support import (
    ALL_QUANTIZED,
    ROOT,
    SPEECH_SAMPLES,
    TEXT_SAMPLES,
    assert_close,
    program,
)

pytestmark = pytest.mark.web

VARIANTS = ["wasm_simd", "wasm_relaxed"]
WITH_ARMS_PRODUCT = [*VARIANTS, "as_on_arm"]
RELAXED_FLAG = "--experimental-wasm-relaxed-simd"


@functools.cache
def node():
    """Node 20 has relaxed SIMD only on request, and its first compiler gets the product wrong."""
    version = subprocess.check_output([program("node"), "--version"], text=True)
    is_old = int(version.removeprefix("v").split(".")[0]) < 21
    return [program("node"), *([RELAXED_FLAG, "--no-liftoff"] if is_old else [])]


def in_node(path, variant, num_workers=1):
    """Only `wasm_relaxed` has threads. It asks for one on each core."""
    script = ROOT / "build" / "web" / f"serve_{variant}.js"
    return ServedModel(path, [*node(), script, str(num_workers)])


def check_product(variant, found, native):
    if variant != "wasm_simd":
        np.testing.assert_array_equal(found, native)
        return
    # Plain SIMD rounds before it adds. That moves each of a row's 32 terms by at most 2^-24.
    for own, expected in zip(found, native, strict=True):
        assert_close(own, expected, 2e-6)


@pytest.mark.parametrize("variant", VARIANTS)
def test_goldens(variant, tiny_file, goldens):
    with in_node(tiny_file(), variant) as model:
        assert model.kernels == variant
        for case in CASES.values():
            check_case(model.forward, case, goldens)
        check_beams(model, TEXT_SAMPLES[::3] + SPEECH_SAMPLES[::4])


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", *ALL_QUANTIZED])
def test_products(type):
    module = awkward_linear(type)
    path = unity_ggml.convert_model(module, "x.gguf", type=type)
    weights, here = stored_weights("x.gguf", type), unity_ggml.load(path)
    assert here.kernels != "ggml"
    # Eight bits hold these inputs exactly. Two rows would overflow sums of 16 bits.
    rng = np.random.default_rng(0)
    x = rng.integers(-8, 9, (37, weights.shape[1])).astype(np.float32)
    x[:, ::32], x[0], x[1], x[2] = 127, 0, 127, -127
    expected = x @ weights.T + module.bias.data.numpy()
    # The scales of these blocks run from 0, through f16's subnormal numbers, nearly to its largest.
    noise = rng.normal(size=x.shape) * np.logspace(-7, 6, len(x))[:, None]

    for variant in WITH_ARMS_PRODUCT:
        with in_node(path, variant) as model:
            whole = model.forward("", x)
            assert_close(whole[:3], expected[:3], 1e-5)
            assert_close(whole[3:], expected[3:], 1e-5)
            for width in range(1, 19):
                np.testing.assert_array_equal(model.forward("", x[:width]), whole[:width])
            if type in ALL_QUANTIZED:
                check_product(variant, model.forward("", noise), here.forward("", noise))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_f16_is_decoded_exactly(variant):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite = halves[np.isfinite(halves)].astype(np.float32).reshape(-1, 32)
    module = torch.nn.Linear(32, len(finite), bias=False)
    module.weight.data = torch.tensor(finite)
    path = unity_ggml.convert_model(module, "x.gguf", type="f16")
    assert gguf.GGUFReader(path.path).tensors[0].tensor_type.name == "F16"
    with in_node(path, variant) as model:
        np.testing.assert_array_equal(model.forward("", np.eye(32)), finite.T)


@pytest.mark.parametrize("variant", WITH_ARMS_PRODUCT)
def test_rounded_attention(variant, whisper_file):
    path = whisper_file("q8_0")
    with in_node(path, variant) as model:
        check_rounded_attention(model, path)


@pytest.mark.parametrize("variant", VARIANTS)
def test_t5(variant):
    theirs, _ = save_madlad("t5")
    ids = np.arange(40, dtype=np.int32)[None]
    expected = theirs.encoder(torch.tensor(ids)).last_hidden_state.detach().numpy()
    with in_node(unity_ggml.convert_model("t5"), variant) as model:
        found = model.forward("text_encoder", model.forward("text_encoder_frontend", ids))
    assert_close(found, expected, 1e-5)


@pytest.fixture(scope="module")
def wide_vocabulary_file(tmp_path_factory):
    return with_wide_vocabulary(tmp_path_factory.mktemp("wide"))


@pytest.mark.parametrize("type", ["q8_0", "q6_k", "q5_k", "q4_k"])
def test_scoring_from_fewer_bits_agrees_with_this_machines(type, wide_vocabulary_file):
    path = unity_ggml.quantize_model(
        wide_vocabulary_file, "f32", "x.gguf", tensor_types=[f"embed|final_proj={type}"]
    ).path
    options = {"src_lang": "eng_Latn", "tgt_lang": "fra_Latn", "beam_size": 1, "raw": True}
    expected = unity_ggml.load(path).translate("Red cats.", **options)
    for variant in VARIANTS:
        with in_node(path, variant) as model:
            (found,) = model.translate("Red cats.", **options).hypotheses
        assert found.tokens == expected.tokens
        # The program prints six digits, and an input that rounds the other way moves the fifth.
        assert found.step_scores == pytest.approx(expected.step_scores, abs=1e-3)


def test_threads_change_no_bit_and_never_wait_for_a_worker(wide_vocabulary_file):
    """Loading starts threads and joins them. With no worker, neither may be tried."""
    x = np.random.default_rng(0).normal(size=(9, 256))
    results = []
    for num_workers in 0, 1, 3:
        with in_node(wide_vocabulary_file, "wasm_relaxed", num_workers) as model:
            results.append(model.forward("final_proj", x))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_the_module_passes_over_a_relaxed_product_that_is_wrong(tiny_file):
    if RELAXED_FLAG not in node():
        pytest.skip("this Node gets the product right")
    Path("use.mjs").write_text(f"""
        import {{ load }} from "{(ROOT / "web" / "index.js").as_uri()}";
        const model = await load(process.argv[2]);
        console.log(model.kernels);
        model.close();
    """)
    command = [program("node"), RELAXED_FLAG, "use.mjs", tiny_file("q8_0", "gguf")]
    assert subprocess.check_output(command, text=True) == "wasm_simd\n"
