"""Each variant of kernel against NumPy and the goldens, and 4-bit scoring against the exact."""

from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest

import unity_ggml
from tests.helpers import t5_models
from tests.helpers.layer_goldens import CASES, check_case
from tests.helpers.other_types import SAMPLE, write_in_types
from tests.helpers.products import awkward_linear, stored_weights
from tests.helpers.small_models import with_large_vocabulary, with_wide_vocabulary
from tests.helpers.speaking_models import V1, check_generator, save_speaking_model
from tests.helpers.translation_goldens import check_beams
from tests.support import ALL_QUANTIZED, TEXT_SAMPLES, TINY, assert_close
from unity_ggml import NativeError
from unity_ggml.formats import Tensor, TensorType, read_file
from unity_ggml.native_loader import encode_rows
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import write_model

# The features that each variant needs, as Linux names them.
_AVX2 = {"avx2", "fma", "f16c"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
FEATURES = {
    "avx512_vnni": _AVX512 | {"avx512_vnni"},
    "avx_vnni": _AVX2 | {"avx_vnni"},
    "avx512": _AVX512,
    "avx2": _AVX2,
    "neon_i8mm": {"asimddp", "i8mm"},
    "neon_dotprod": {"asimddp"},
}


def is_known_to_run(variant):
    """Asks the system and not the library, so that a library that has lost a variant fails."""
    if variant not in FEATURES:
        return True
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and FEATURES[variant] <= set(cpuinfo.read_text().split())


@pytest.fixture(params=[*FEATURES, "portable", "ggml"])
def variant(request, monkeypatch, tiny_file):
    path = tiny_file()
    monkeypatch.setenv("UNITY_KERNELS", request.param)
    try:
        # The portable variant has ggml's products, and goes by that name.
        expected = request.param if request.param in FEATURES else "ggml"
        assert unity_ggml.load(path).kernels == expected
    except NativeError as error:
        if "runs only these" in str(error) and not is_known_to_run(request.param):
            pytest.skip(f"this CPU does not run {request.param}")
        raise
    return request.param


def test_goldens(variant, tiny_file, goldens):
    model = unity_ggml.load(tiny_file())
    for case in CASES.values():
        check_case(model.forward, case, goldens)
    check_beams(model, TEXT_SAMPLES[::3])


@pytest.mark.parametrize("variant", FEATURES, indirect=True)
def test_a_state_stays_on_its_kernels(variant, tiny_file, monkeypatch):
    model, state = unity_ggml.load(tiny_file()), unity_ggml.State()
    x = np.ones((1, 1, model.hparams["model_dim"]), np.float32)
    model.forward("text_decoder", x, x, state=state)
    monkeypatch.setenv("UNITY_KERNELS", "ggml")
    # While the first context is taken, a call makes another.
    with model._context(), pytest.raises(NativeError, match=f"other kernels, {variant}"):
        model.forward("text_decoder", x, x, state=state)


@pytest.mark.parametrize("type", ["f16", "q8_0", "q4_1"])
def test_verify_passes(variant, type, tiny_file):
    assert unity_ggml.verify_model(tiny_file(type), TINY).ok


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", *ALL_QUANTIZED])
def test_products_use_gguf_pys_values(variant, type):
    module = awkward_linear(type)
    model = unity_ggml.load(unity_ggml.convert_model(module, "x.gguf", type=type, verify=True))
    weights = stored_weights("x.gguf", type)

    # Eight bits hold these inputs exactly. A few would overflow sums of 16 bits.
    x = np.random.default_rng(0).integers(-8, 9, (1200, weights.shape[1])).astype(np.float32)
    x[:, ::32] = 127
    x[0], x[1] = 0, 127 if variant in FEATURES else x[1]
    if variant in FEATURES:
        x[2:6] = np.where(x[2:6] < 0, -127, 127)
    whole = model.forward("", x)
    expected = x @ weights.T + module.bias.data.numpy()
    for part in slice(2), slice(2, 6), slice(6, None):
        assert_close(whole[part], expected[part], 1e-5)
    for width in [*range(1, 18), 65] if variant in FEATURES else ():
        np.testing.assert_array_equal(model.forward("", x[:width]), whole[:width])


def test_products_with_every_type_of_llama_cpps(variant):
    model = unity_ggml.load(SAMPLE)
    x = np.random.default_rng(0).integers(-8, 9, (9, 256)).astype(np.float32)
    x[:, ::32] = 127  # Eight bits hold these inputs exactly.
    for name, tensor in read_file(SAMPLE).model.tensors.items():
        if tensor.type.is_quantized:
            layer = name.removesuffix(".weight")
            whole = model.forward(layer, x)
            assert_close(whole, x.astype(np.float64) @ tensor.numpy().T, 1e-5)
            np.testing.assert_array_equal(model.forward(layer, x[:1]), whole[:1])
    assert unity_ggml.verify_model(SAMPLE, SAMPLE).ok


@pytest.mark.parametrize("type", [TensorType.TQ2_0, TensorType.IQ3_XXS], ids=str)
def test_a_table_with_no_rough_kernel_gives_the_best_tokens(type, wide_vocabulary_file):
    def encode(rows, type):
        if type is TensorType.TQ2_0:
            return gguf.quants.quantize(rows, gguf.GGMLQuantizationType.TQ2_0)
        return encode_rows(rows, type.value).data

    path = write_in_types(wide_vocabulary_file, "x.gguf", {"final_proj.weight": type}.get, encode)
    decoded = unity_ggml.quantize_model(path, "f32", "f32.gguf", force=True).path
    options = {"tgt_lang": "fra_Latn", "beam_size": 1, "min_length": 8, "max_length": 8}
    found, expected = (
        unity_ggml.load(each).translate("Red cats.", **options) for each in (path, decoded)
    )
    assert found.tokens == expected.tokens
    # Only the normaliser comes from rounded inputs.
    assert found.step_scores == pytest.approx(expected.step_scores, abs=0.02)


def test_a_vocoder(variant):
    # Its stages have 96 channels and then 48, of which only the first can be quantized.
    theirs = save_speaking_model(V1, "source", upsample_initial_channel=192)
    path = unity_ggml.convert_model("source", "x.gguf", parts="vocoder").path
    check_generator(unity_ggml.load(path).forward, theirs)
    for type in "f16", "q8_0":
        unity_ggml.quantize_model(path, "f16", f"{type}.gguf", tensor_types=[f"hifi_gan={type}"])
        assert unity_ggml.verify_model(f"{type}.gguf", "source").ok


def test_t5(variant):
    theirs, tokenizer = t5_models.save_madlad("t5")
    model = unity_ggml.load(unity_ggml.convert_model("t5", verify=True))
    found = model.translate(t5_models.TEXTS, **t5_models.as_transformers(3, 40))
    assert [each.tokens for each in found] == [
        t5_models.generate(theirs, tokenizer, text, 3, 40) for text in t5_models.TEXTS
    ]


def test_q8_0_has_ggmls_bytes(variant):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(200, 96)) * 10 ** rng.uniform(-8, 4, (200, 1))).astype(np.float32)
    rows[0], rows[1], rows[1, ::32] = 0, np.arange(-48, 48) + 0.5, 127  # Ties.
    expected = gguf.quants.quantize(rows, gguf.GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(encode_rows(rows, 8).data, expected)


def test_four_bit_scoring_finds_the_exact_tokens(variant, state_dict, save_checkpoint):
    model = unity_ggml.load(with_large_vocabulary(state_dict, save_checkpoint))
    texts = [sample["text"] for sample in TEXT_SAMPLES if sample["reference"]]
    fast, exact = (model.translate(texts, tgt_lang="fra", exact=mode) for mode in (False, True))
    assert [each.tokens for each in fast] == [each.tokens for each in exact]
    errors = np.abs(
        np.concatenate(
            [np.subtract(a.step_scores, b.step_scores) for a, b in zip(fast, exact, strict=True)]
        )
    )
    # Only the normaliser's tail is approximate, and here it holds much of the probability.
    assert errors.max() < 0.1
    assert errors.any() == (variant in FEATURES)


@pytest.mark.parametrize("type", ["q4_k", "q5_k"])
def test_three_bit_scoring_finds_the_exact_tokens(variant, type, wide_vocabulary_file):
    path = unity_ggml.quantize_model(
        wide_vocabulary_file, "q8_0", "x.gguf", tensor_types=[f"embed|final_proj={type}"]
    ).path
    model = unity_ggml.load(path)
    options = {"tgt_lang": "fra_Latn", "beam_size": 1, "min_length": 20, "max_length": 20}
    fast, exact = (model.translate("Red cats.", exact=mode, **options) for mode in (False, True))
    assert fast.tokens == exact.tokens
    # The normaliser is a sum over all tokens, so a bias in their rough logits would show here.
    errors = np.abs(np.subtract(fast.step_scores, exact.step_scores))
    assert errors.max() < 0.02
    assert errors.any() == (variant in FEATURES)


@pytest.fixture(scope="module")
def wide_vocabulary_file(tmp_path_factory):
    return with_wide_vocabulary(tmp_path_factory.mktemp("wide"))


def test_an_unknown_variant_is_refused(tiny_file, monkeypatch):
    path = tiny_file()
    monkeypatch.setenv("UNITY_KERNELS", "fastest")
    with pytest.raises(NativeError, match=r"runs only these:.* ggml"):
        unity_ggml.load(path)


@pytest.mark.parametrize(("num_heads", "head_dim"), [(3, 64), (24, 12), (1, 160)])
def test_cached_attention(variant, whisper_file, num_heads, head_dim):
    """The heads leave some lanes empty, and the steps fill more than one block of the cache."""
    dim, name = num_heads * head_dim, "text_decoder.layers.0.self_attn"
    heads = {"encoder_attention_heads": num_heads, "decoder_attention_heads": num_heads}
    path = whisper_file("f32", d_model=dim, **heads)
    path = unity_ggml.quantize_model(path, "q8_0", "x.gguf", tensor_types=["output_proj=f32"]).path
    model, state = unity_ggml.load(path, threads=2), unity_ggml.State()
    x = np.random.default_rng(0).normal(size=(2, 20, dim)).astype(np.float32)
    queries, keys, values = (
        model.forward(f"{name}.{each}_proj", x).reshape(2, 20, num_heads, head_dim)
        for each in "qkv"
    )
    if variant in FEATURES:
        keys, values = keys.astype(np.float16), values.astype(np.float16)
    scores = np.einsum("bqhd,bkhd->bhqk", queries, keys, dtype=np.float64) / head_dim**0.5
    weights = np.tril(np.exp(scores))
    mixed = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), values)
    expected = model.forward(f"{name}.output_proj", mixed.reshape(x.shape).astype(np.float32))

    steps = [x[:, :3], *np.split(x[:, 3:], 17, axis=1)]
    found = np.concatenate([model.forward(name, step, state=state) for step in steps], axis=1)
    assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("size", [1e7, 1e-9])
def test_the_cache_holds_values_beyond_the_range_of_f16(variant, whisper_file, size):
    model, name = read_file(whisper_file()).model, "text_decoder.layers.0.self_attn"
    values = size * np.random.default_rng(0).normal(size=64).astype(np.float32)
    tensors = {**model.tensors, f"{name}.v_proj.bias": Tensor.from_array(values)}
    path = write_model(replace(model, tensors=tensors), Path("x.gguf"), RECIPES["q8_0"]).path
    x = np.zeros((1, 1, 64), np.float32)
    found = unity_ggml.load(path).forward(name, x, state=unity_ggml.State(), output="values")
    np.testing.assert_allclose(found.ravel(), values, rtol=2**-11)


def test_a_state_stays_with_its_kernels(tiny_file, monkeypatch):
    model, state = unity_ggml.load(tiny_file()), unity_ggml.State()
    x = np.ones((1, 1, 128), np.float32)
    if model.kernels == "ggml":
        pytest.skip("this CPU has no other kernels")
    model.forward("text_decoder", x, x, state=state)
    monkeypatch.setenv("UNITY_KERNELS", "ggml")
    with pytest.raises(NativeError):  # An error makes the model take a new context.
        model.forward("no layer", x)
    with pytest.raises(NativeError, match="other kernels"):
        model.forward("text_decoder", x, x, state=state)


def test_an_overflow_in_one_head_is_not_lost(variant, wide_vocabulary_file):
    """The head fills half a block of the next product's inputs with NaN."""
    if variant not in FEATURES:
        pytest.skip("it has ggml's products")
    model, name = read_file(wide_vocabulary_file).model, "text_decoder.layers.0.self_attn"
    large = Tensor.from_array(np.eye(1, 256, dtype=np.float32)[0] * 1e30)
    tensors = {**model.tensors, f"{name}.q_proj.bias": large, f"{name}.k_proj.bias": large}
    path = write_model(replace(model, tensors=tensors), Path("x.gguf"), RECIPES["q8_0"]).path
    with pytest.raises(NativeError, match="not finite"):
        unity_ggml.load(path).translate("Red cats.", tgt_lang="fra_Latn", max_length=4)


@pytest.mark.parametrize("num_keys", [1, 37, 100])
def test_attention_with_rounded_keys(variant, whisper_file, num_keys):
    """Against the same weights in f32 attention, whose keys and values `output` gives."""
    model, name = (
        unity_ggml.load(whisper_file("q8_0")),
        "text_decoder.layers.0.encoder_decoder_attn",
    )
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 29, 64)).astype(np.float32)
    # A shared offset is common in real encoders, and must not cost precision.
    memory = (random.normal(size=(2, num_keys, 64)) + 2).astype(np.float32)
    given = {"encoder_output": memory, "encoder_seq_lens": [num_keys, (num_keys + 1) // 2]}
    weights, values = (
        model.forward(name, x, **given, output=o) for o in ("attn_weights", "values")
    )
    heads = (weights @ values).transpose(0, 2, 1, 3).reshape(x.shape)
    expected = model.forward(f"{name}.output_proj", heads)
    # Queries, keys, weights and values are each rounded to 8 bits, and so is the output's input.
    assert_close(model.forward(name, x, **given), expected, 0.015)

    state = unity_ggml.State()
    first = model.forward(name, x[:, :5], **given, state=state)
    state.reorder([1, 1, 0])
    later = model.forward(name, x[[1, 1, 0], 5:6], memory, state=state)
    assert_close(first, expected[:, :5], 0.015)
    assert_close(later, expected[[1, 1, 0], 5:6], 0.015)


def test_rounded_attention_does_not_depend_on_the_other_queries(variant, whisper_file):
    """One head makes two threads divide the queries between them."""
    path = whisper_file("q8_0", encoder_attention_heads=1, decoder_attention_heads=1)
    name, random = "text_decoder.layers.0.encoder_decoder_attn", np.random.default_rng(0)
    x, memory = (random.normal(size=(length, 64)).astype(np.float32) for length in (601, 70))
    whole = unity_ggml.load(path, threads=2).forward(name, x, memory)
    alone = unity_ggml.load(path, threads=1)
    np.testing.assert_array_equal(whole, alone.forward(name, x, memory))
    np.testing.assert_array_equal(whole[590:], alone.forward(name, x[590:], memory))
