"""Model files that are damaged before they load, or overwritten afterwards."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from zlib_ng import zlib_ng

import unity_ggml
from tests.helpers.model_files import overwrite
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import with_large_vocabulary, write_unity
from tests.support import GOLDENS, installed, parse_ggml, refusal, run
from unity_ggml import FileChangedError, NativeError, UnityError
from unity_ggml.formats import read_file
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.gguf_layout import split_layouts
from unity_ggml.formats.storage import write_layout

SOURCE, FRENCH = "Three blue birds sing.", "Trois oiseaux bleus chantent."
RECORDING = GOLDENS / "audio" / "s00_eng.wav"
MATRIX = "text_decoder.layers.1.ffn.inner_proj.weight"
DIALECTS = ["ggml", "gguf", "split", "llama.cpp"]


def own_copy(path):
    return Path(shutil.copy(path, f"live{path.suffix}"))


def flip(path, offset, bit=0):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1 << bit]))


def small_files(dialect):
    """Returns the parts of a small model."""
    if dialect == "llama.cpp":
        save_mpt("mpt", d_model=32, n_heads=2)
        return [unity_ggml.convert_model("mpt", "x.gguf").path]
    suffix = "ggml" if dialect == "ggml" else "gguf"
    path = unity_ggml.convert_model(write_unity("small"), f"x.{suffix}").path
    if dialect != "split":
        return [path]
    layouts = split_layouts(read_file(path).model, path, 120_000)
    for part, layout in layouts.items():
        write_layout(layout, part)
    assert len(layouts) > 1
    return list(layouts)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_flipped_bit_in_any_tensor_is_refused_by_its_name(dialect):
    paths, rng = small_files(dialect), random.Random(0)
    opened = read_file(paths[0])
    for path, part in zip(paths, opened.parts, strict=True):
        for name, offset in part.offsets.items():
            place = offset + rng.randrange(opened.model.tensors[name].nbytes), rng.randrange(8)
            flip(path, *place)
            with pytest.raises(NativeError, match=rf"(?s){path}.*checksum \(1\):\n +{name}\b"):
                unity_ggml.load(paths[0], 1)
            flip(path, *place)
    assert unity_ggml.load(paths[0], 1).check()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_flipped_bit_anywhere_else_is_refused(dialect):
    paths, rng = small_files(dialect), random.Random(0)
    opened = read_file(paths[0])
    for path, part in zip(paths, opened.parts, strict=True):
        is_metadata = np.ones(part.file.size, bool)
        for name, offset in part.offsets.items():
            is_metadata[offset : offset + opened.model.tensors[name].nbytes] = False
        offsets = np.flatnonzero(is_metadata).tolist()
        for offset in *rng.sample(offsets, 150 // len(paths)), offsets[-1]:
            flip(path, offset, bit := rng.randrange(8))
            with pytest.raises(NativeError):
                unity_ggml.load(paths[0], 1)
            flip(path, offset, bit)


def test_a_flipped_bit_that_repeats_a_key_does_not_make_the_file_a_copy():
    source = write_unity("small", layers=2)
    coarse = unity_ggml.convert_model(source, "coarse.gguf", type="bf16").path
    path = unity_ggml.quantize_model(coarse, "f32", "x.gguf", force=True).path
    start = b"unity.rounded_to.text_decoder.layers."
    flip(path, path.read_bytes().index(start + b"0") + len(start))
    assert read_file(path).damaged() == ["metadata"]
    with pytest.raises(NativeError, match="damaged"):
        unity_ggml.load(path, 1)


def test_a_zeroed_mebibyte_stops_every_command(tiny_file):
    path = own_copy(tiny_file("f32", "gguf"))
    overwrite(path, read_file(path).parts[0].offsets[MATRIX], bytes(1 << 20))
    Path("in.txt").write_text(f"{SOURCE}\n")
    for command, *rest in (
        ("translate", SOURCE, "--to=fra"),
        ("translate", "--input=in.txt", "--to=fra", "-oout"),
        ("embed", "--input=in.txt", "-oout.npy"),
        ("serve", "--port=0"),
        ("check",),
        ("convert", "-oout.ggml"),
        ("convert", "--languages=eng,fra", "-oout.gguf"),
        ("calibrate", "--input=in.txt"),
        ("compare", tiny_file("f32", "gguf"), "--input=in.txt"),
        ("release", "-oout"),
    ):
        assert MATRIX in refusal(command, path, *rest), command
    assert MATRIX in refusal("quantize", "q8_0", path)
    console = run(installed("unity"), "-m", path, "--text", input=f"{SOURCE} fra", status=1)
    assert MATRIX in console.stderr and not console.stdout
    assert {each.name for each in Path().rglob("*") if each.is_file()} == {path.name, "in.txt"}


def outputs(model):
    text = model.translate(SOURCE, tgt_lang="fra", beam_size=1)
    speech = model.translate_audio(RECORDING, tgt_lang="deu", beam_size=1, max_length=3)
    return text, text.step_scores, speech.step_scores


@pytest.fixture(params=["", "portable", "ggml", "device"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("UNITY_KERNELS", request.param)


@pytest.mark.parametrize(("type", "suffix"), [("q8_0", "gguf"), ("f16", "gguf"), ("f32", "ggml")])
def test_a_model_whose_file_is_overwritten(type, suffix, kernels, tiny_file):
    path = own_copy(tiny_file(type, suffix))
    used, preloaded, half_used, unused = (unity_ggml.load(path, 1) for _ in range(4))
    expected = outputs(used)
    half_used.translate(SOURCE, tgt_lang="fra", beam_size=1)
    preloaded.preload()

    overwrite(path, 0, bytes(path.stat().st_size))
    assert outputs(preloaded) == expected
    with pytest.raises(FileChangedError, match=r"live\.gg.*no longer has its speech_encoder"):
        outputs(half_used)

    os.truncate(path, 0)
    assert outputs(used) == expected
    assert unused.tokenize(SOURCE) == used.tokenize(SOURCE)
    with pytest.raises(FileChangedError, match="no longer has its"):
        outputs(unused)


def test_a_preloaded_output_projection_serves_in_all_its_forms(state_dict, save_checkpoint):
    path = with_large_vocabulary(state_dict, save_checkpoint).path
    model, preloaded = unity_ggml.load(path, 2), unity_ggml.load(path, 2)

    def scores(each):
        found = (each.translate(SOURCE, tgt_lang="fra", exact=exact) for exact in (False, True))
        return [translation.step_scores for translation in found]

    expected = scores(model)
    preloaded.preload()
    os.truncate(path, 0)
    assert scores(preloaded) == expected


def test_a_file_without_checksums_is_watched_too(tiny_file):
    whole = tiny_file("f32", "ggml")
    path = Path("meta.ggml")
    path.write_bytes(whole.read_bytes()[: parse_ggml(whole)["end"]])
    model = unity_ggml.load(path, 1)
    assert not model.check()
    flip(path, read_file(path).parts[0].offsets[MATRIX] + 5000)
    with pytest.raises(FileChangedError, match=MATRIX):
        model.translate(SOURCE, tgt_lang="fra")


def test_each_row_of_a_table_is_checked_when_it_is_first_read(tiny_file, monkeypatch):
    monkeypatch.delenv("UNITY_KERNELS", raising=False)  # Stock ggml reads the whole table at once.
    path = own_copy(tiny_file("f32", "gguf"))
    opened, model = read_file(path), unity_ggml.load(path, 1)
    name = opened.model.ties.get("final_proj.weight", "final_proj.weight")
    table = opened.model.tensors[name].numpy()
    np.testing.assert_array_equal(model.forward("text_decoder_frontend.embed", [[0]])[0], table[:1])
    flip(path, opened.parts[0].offsets[name])
    flip(path, opened.parts[0].offsets[name] + table.nbytes - 1)
    np.testing.assert_array_equal(model.forward("text_decoder_frontend.embed", [[0]])[0], table[:1])
    with pytest.raises(FileChangedError):
        model.forward("text_decoder_frontend.embed", [[len(table) - 1]])


def test_a_change_that_keeps_the_bytes_disturbs_nothing(tiny_file):
    path = own_copy(tiny_file("q8_0", "gguf"))
    copied_over, replaced = unity_ggml.load(path, 1), unity_ggml.load(path, 1)
    shutil.copy(tiny_file("q8_0", "gguf"), path)
    assert copied_over.translate(SOURCE, tgt_lang="fra") == FRENCH
    Path("other").write_bytes(b"other")
    Path("other").replace(path)
    assert replaced.translate(SOURCE, tgt_lang="fra") == FRENCH


def test_what_python_has_read_outlasts_the_file():
    """The read is large, as a mapping would suit it best."""
    data = random.Random(0).randbytes(1 << 16) * 300
    Path("large").write_bytes(data)
    file = MappedFile(Path("large"))
    window = file.window(0, len(data))
    os.truncate("large", 0)
    assert zlib_ng.crc32(window.data) == zlib_ng.crc32(data)
    with pytest.raises(UnityError, match="changed while it was being read"):
        file.window(0, len(data))
