"""The types that llama.cpp writes. ggml made the rows of those that we only read."""

from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.other_types import SAMPLE, encode_with_ggml, write_in_types
from tests.helpers.t5_models import TEXTS, logits_of, save_t5
from tests.support import CODEBOOK_TYPES, GOLDENS, READ_ONLY_TYPES, cli
from unity_ggml.formats import TensorType, read_file
from unity_ggml.native_loader import NativeError, decode_rows, encode_rows


@pytest.fixture(scope="module")
def wide_t5(tmp_path_factory):
    """Returns its folder, and its file in f16."""
    folder = tmp_path_factory.mktemp("wide_t5")
    save_t5(folder, d_model=256, d_kv=64, d_ff=256, num_layers=2)
    return folder, unity_ggml.convert_model(folder, folder / "f16.gguf", type="f16").path


def test_python_and_ggml_decode_alike():
    tensors = read_file(SAMPLE).model.tensors.values()
    assert {str(each.type) for each in tensors} >= set(READ_ONLY_TYPES)
    for each in tensors:
        expected = decode_rows(each.read(0, each.num_rows), each.type.value, each.row_size)
        np.testing.assert_allclose(each.floats(), expected, rtol=1e-6, err_msg=str(each.type))


def test_a_file_keeps_them_when_it_is_repacked():
    cli("convert", SAMPLE, "-o", "x.gguf", "--verify")
    assert unity_ggml.inspect_model("x.gguf")["types"] == unity_ggml.inspect_model(SAMPLE)["types"]


def test_they_are_not_written():
    for type in READ_ONLY_TYPES:
        with pytest.raises(NativeError, match=f"{type} can be read, but not written"):
            encode_rows(np.ones((1, 256), np.float32), TensorType[type.upper()].value)


@pytest.mark.parametrize("type", ["q8_1", "q8_k", "i16"])
def test_types_that_weights_never_have_are_refused(type):
    path = unity_ggml.convert_model(torch.nn.Linear(256, 3, bias=False), "x.gguf").path
    (stored,) = (each for each in gguf.GGUFReader(path, "r+").tensors if each.name == "weight")
    stored.field.parts[-2][0] = gguf.GGMLQuantizationType[type.upper()]
    for open_file in unity_ggml.load, read_file:
        with pytest.raises(unity_ggml.UnityError, match=r"unsupported|damaged"):
            open_file(path)


def test_a_rewritten_file_of_the_same_size_is_not_a_truncated_one():
    """llama-quantize drops our checksums, and moves the file's type to the end of the keys."""
    path = unity_ggml.convert_model(GOLDENS / "llama_cpp_t5" / "t5.gguf", "ours.gguf").path
    keys = gguf.GGUFReader(path).fields
    data = path.read_bytes()[: keys["unity.tensors_end"].contents()]
    Path("cut.gguf").write_bytes(data)
    assert_both_readers_refuse("cut.gguf", "truncated")

    moved, last = (
        b"".join(map(bytes, keys[name].parts))
        for name in ("general.file_type", "unity.tensors_end")
    )
    Path("x.gguf").write_bytes(data.replace(moved, b"").replace(last, last + moved))
    cli("verify", "x.gguf", "--source", path)


def test_bf16_is_pytorchs_and_verify_remembers_it():
    torch.manual_seed(0)
    module = torch.nn.Linear(64, 50)
    path = unity_ggml.convert_model(module, "f32.gguf").path
    cli("quantize", "bf16", path, "-o", "bf16.gguf")
    found = read_file(Path("bf16.gguf")).model.tensor("weight").numpy()
    np.testing.assert_array_equal(found, module.weight.data.bfloat16().float())
    for type in "f16", "q8_0":
        cli("quantize", type, "bf16.gguf", "-o", f"{type}.gguf")
        cli("verify", f"{type}.gguf", "--source", path)


@pytest.mark.llama_cpp
@pytest.mark.parametrize("type", ["bf16", "iq4_xs", "iq3_s", "iq3_m", "tq1_0", "q2_0", "q1_0"])
def test_we_run_what_llama_quantize_wrote(type, wide_t5):
    from benchmarks.llama_cpp_t5 import quantize

    folder, f16 = wide_t5
    quantize(f16, Path("x.gguf"), type)
    assert type.replace("_m", "_s") in unity_ggml.inspect_model("x.gguf")["types"]
    cli("verify", "x.gguf", "--source", folder)
    assert unity_ggml.load("x.gguf").translate("A house.", tgt_lang="deu").language == "de"


@pytest.mark.llama_cpp
@pytest.mark.parametrize("type", [*READ_ONLY_TYPES, *CODEBOOK_TYPES])
def test_ggmls_rows_pass_and_anothers_fail(type, wide_t5):
    """llama-quantize asks for an importance matrix for several of these, so this calls ggml."""
    (folder, f16), target = wide_t5, TensorType[type.upper()]

    def type_of(name):
        return target if "layers.1.ffn" in name else None

    cli("verify", write_in_types(f16, "x.gguf", type_of, encode_with_ggml), "--source", folder)
    write_in_types(f16, "wrong.gguf", type_of, lambda rows, _: encode_with_ggml(rows[::-1], target))
    assert not unity_ggml.verify_model("wrong.gguf", folder).ok


@pytest.mark.llama_cpp
@pytest.mark.parametrize("type", ["bf16", "iq4_xs", *CODEBOOK_TYPES])
def test_llama_cpp_runs_what_we_wrote(type, wide_t5):
    from benchmarks.llama_cpp_t5 import LlamaT5

    path = unity_ggml.quantize_model(wide_t5[1], type, "x.gguf").path
    ours, theirs = unity_ggml.load(path), LlamaT5(path, 1)
    source = ours.tokenize(TEXTS[0])
    target = theirs.greedy(source, 3, ignore_eos=True)[:-1]
    expected = logits_of(ours, np.array([source]), np.array([target]))[0, -1]
    # llama.cpp leaves out the scale of a tied output, and rounds inputs in its own way.
    assert np.corrcoef(theirs.last_logits(), expected)[0, 1] > 0.98
