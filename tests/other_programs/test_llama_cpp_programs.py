"""Our files through llama.cpp's own programs."""

import json
import os
import shlex
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.copies import (
    LAYOUTS,
    assert_flips_are_refused,
    assert_is_a_sound_copy,
    first_part,
    small_file,
    split_by_us,
)
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.t5_models import as_transformers, save_madlad, save_t5
from tests.support import ROOT, cli, run, shared
from unity_ggml.formats import read_file

pytestmark = pytest.mark.llama_cpp

PROGRAMS = Path(os.environ.get("LLAMA_CPP_BIN", ROOT / "build" / "llama-cpp" / "bin"))
RELEASED = ROOT / "tests" / "released"


def llama(program, *arguments):
    return run(PROGRAMS / program, *arguments, input="", errors="replace").stdout


def split(path, stem, *options):
    llama("llama-gguf-split", *options, path, stem)
    return first_part(stem)


def merge(first, path):
    llama("llama-gguf-split", "--merge", first, path)
    return Path(path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_splits_and_merges(layout):
    path = small_file(layout)
    for stem, *options in (
        ("few", "--split-max-tensors", 2),
        ("bare", "--no-tensor-first-split"),
        ("one", "--split-max-size", "1G"),
    ):
        assert_is_a_sound_copy(first := split(path, stem, *options), path)
        assert_is_a_sound_copy(merge(first, f"{stem}.gguf"), path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_merges_our_parts_and_splits_them_again(layout):
    path = small_file(layout)
    assert_is_a_sound_copy(merged := merge(split_by_us(path)[0], "merged.gguf"), path)
    assert_is_a_sound_copy(split(merged, "again", "--split-max-tensors", 5), path)


@pytest.mark.parametrize(
    "sample",
    [
        *("v1.families/speaking", "v1.families/t5.trimmed", "v2.pieces", "v2.protocols/bart"),
        *("v3.protocols/marian", "v3.whisper/whisper", "v3.tuned/tuned"),
    ],
)
def test_it_splits_every_family(sample):
    """ggml's writer leaves out axes of size one, which convolutions have."""
    path = unity_ggml.convert_model(RELEASED / f"{sample}.gguf", "x.gguf").path
    assert_is_a_sound_copy(first := split(path, "y", "--split-max-tensors", 20), path)
    unity_ggml.load(first, 1).preload()


def test_a_part_of_another_model_is_refused():
    path = small_file("ours")
    other = unity_ggml.quantize_model(path, "f16", "half.gguf").path
    unity_ggml.quantize_model(other, "f32", "other.gguf", force=True)
    first = split(path, "a", "--split-max-tensors", 20)
    split("other.gguf", "b", "--split-max-tensors", 20)
    second = first.name.replace("00001", "00002")
    assert_both_readers_refuse(second, "parts; open the first")
    Path(second.replace("a-", "b-")).replace(second)
    assert read_file(first).damaged()
    with pytest.raises(unity_ggml.NativeError, match="wrong checksum"):
        unity_ggml.load(first)


@pytest.mark.parametrize("types", ["BF16", "IQ4_XS", "IQ3_S", "Q4_K_M", "Q8_0 F16"])
def test_it_quantizes(types):
    """The last leads back to our types, with other values."""
    save_t5("t5", d_model=256, d_kv=64, d_ff=256, num_layers=1, num_decoder_layers=1)
    path = unity_ggml.convert_model("t5", "x.gguf", type="f16").path
    for type in types.split():
        llama("llama-quantize", "--allow-requantize", path, path := f"{type}.gguf", type, 1)
    if " " not in types:
        cli("verify", path, "--source", "t5")
    assert unity_ggml.load(path, 1).translate("A house.", tgt_lang="deu").language == "de"
    assert "no checksums for its matrices" in cli("check", path).stdout
    assert_flips_are_refused(path, ["text_decoder.layer_norm.weight"])


def test_it_quantizes_our_parts():
    first, *_ = split_by_us(path := small_file("llama.cpp's"))
    llama("llama-quantize", first, "whole.gguf", "Q8_0", 1)
    llama("llama-quantize", "--keep-split", first, "parts.gguf", "Q8_0", 1)
    for quantized in "whole.gguf", first_part("parts"):
        cli("verify", quantized, "--source", path)
        assert_flips_are_refused(quantized, ["text_decoder.layer_norm.weight"])


def test_added_letters_do_not_cost_others():
    _, tokenizer = save_t5("t5")
    tokenizer.add_tokens(["ñ", "í", "wombat"])
    tokenizer.save_pretrained("t5")
    path = unity_ggml.convert_model("t5", verify=True).path
    ours = unity_ggml.load(path, 1)

    def tokenize(text):
        ids = llama("llama-tokenize", "-m", path, "--ids", "--log-disable", "-p", text)
        return [*json.loads(ids), tokenizer.eos_token_id]  # This program leaves that out.

    for text in "Mr Müller läuft zur Straße.", "Die wombats hören":
        assert tokenize(text) == ours.tokenize(text) == tokenizer(text).input_ids
    # transformers starts a new word after an added token, and llama.cpp now does not.
    assert ours.detokenize(tokenize("Muñoz und Martín")) == "Muñoz und Martín"
    assert ours.tokenize("Muñoz und Martín") == tokenizer("Muñoz und Martín").input_ids


def cards_command(folder):
    (line,) = (x for x in Path(folder, "README.md").read_text().splitlines() if "llama-comp" in x)
    return shlex.split(line)


def completion(program, *arguments):
    """On a busy machine, the program often exits before its thread for printing is done."""
    for _ in range(100):
        result = run(PROGRAMS / program, *arguments, input="", errors="replace")
        if "total time" in result.stderr:  # That thread prints this after the text.
            return result.stdout
    pytest.fail(f"{program} never printed all of its output")


@pytest.mark.parametrize("save", [save_t5, save_madlad])
def test_the_cards_command_translates(save, monkeypatch):
    save("model")
    unity_ggml.release_model("model", "out", types="f32", split_size="1MB")
    command = cards_command("out")
    monkeypatch.chdir("out")
    ours = unity_ggml.load(command[2], 1)
    expected = ours.translate(command[-1], **as_transformers(1, 8))
    # A random model never ends.
    assert completion(*command, "--predict", 8, "--threads", 1).split() == expected.split()


def test_the_cards_command_generates(monkeypatch):
    unity_ggml.release_model(shared("reference/mpt_tiny/hf"), "out", types="f32")
    command = cards_command("out")
    monkeypatch.chdir("out")
    prompt = command[command.index("-p") + 1]
    expected = unity_ggml.load(command[2], 1).generate(prompt, temperature=0, max_tokens=6)
    found = completion(*command, "--temp", 0, "--predict", 6, "--threads", 1)
    assert found.removesuffix(" [end of text]\n\n\n").strip() == (prompt + expected).strip()
