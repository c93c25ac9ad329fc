"""Our files after gguf-py's scripts and its writer."""

import importlib
import json
import sys
from pathlib import Path

import gguf
import pytest
from gguf.scripts.gguf_new_metadata import copy_with_new_metadata

import unity_ggml
from tests.helpers.copies import (
    LAYOUTS,
    assert_flips_are_refused,
    assert_is_a_sound_copy,
    first_part,
    flip,
    small_file,
    split_by_us,
)
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.t5_models import save_madlad
from tests.support import cli, refusal
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import read_file


@pytest.fixture(params=LAYOUTS)
def original(request):
    return small_file(request.param)


@pytest.fixture
def script(monkeypatch):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        importlib.import_module(f"gguf.scripts.{name.replace('-', '_')}").main()

    return script


def writer_like(reader, path, **options):
    return gguf.GGUFWriter(path, reader.fields["general.architecture"].contents(), **options)


def test_a_new_name(original, script):
    """A name of the same length is the hard case, as it leaves every tensor where it was."""
    for name in "X" * len(read_file(original).model.name), "a longer name " * 9:
        script("gguf-new-metadata", "--force", "--general-name", name, original, "new.gguf")
        assert unity_ggml.inspect_model("new.gguf")["name"] == name
        assert_is_a_sound_copy("new.gguf", original)
    assert "checksums of all" in cli("check", "new.gguf").stdout


def test_an_edited_file_translates_verifies_and_is_repacked(tiny_file, script):
    edits = "--general-description=Mine", "--remove-metadata=unity.recipe", "--force"
    script("gguf-new-metadata", *edits, tiny_file("q8_0", "gguf"), "new.gguf")
    cli("verify", "new.gguf", "--source", tiny_file("q8_0", "gguf"))
    cli("convert", "new.gguf", "-o", "repacked.gguf")
    for path in "new.gguf", "repacked.gguf":
        found = unity_ggml.load(path, 1).translate("Three blue birds sing.", tgt_lang="fra")
        assert found == "Trois oiseaux bleus chantent."


def test_the_first_of_our_parts_is_edited(original, script):
    first, *_ = split_by_us(original)
    script("gguf-new-metadata", "--general-name=X", first, "new.gguf")
    Path("new.gguf").replace(first)
    assert_is_a_sound_copy(first, original)


def test_a_later_part_that_alone_is_edited_is_refused(original, script):
    """The first part then says that every part has a table of checksums."""
    first, second, *_ = split_by_us(original)
    script("gguf-new-metadata", "--general-name=X", second, "new.gguf")
    Path("new.gguf").replace(second)
    with pytest.raises(UnityError, match="if you edited it"):
        read_file(first).check_checksums()
    with pytest.raises(NativeError, match="if you edited it"):
        unity_ggml.load(first)


@pytest.mark.parametrize("options", [{"split_max_tensors": 3}, {"small_first_shard": True}])
def test_its_writer_splits(options, original):
    reader = gguf.GGUFReader(original)
    writer = writer_like(reader, "y.gguf", **{"split_max_tensors": 99} | options)
    copy_with_new_metadata(reader, writer, {}, [])
    assert_is_a_sound_copy(first_part("y"), original)
    assert_both_readers_refuse(max(Path().glob("y-*")), "parts; open the first")


def test_a_copy_whose_last_part_is_not_counted_is_refused():
    """That part has the output projection. Without it, a T5 would run as if that were tied."""
    save_madlad("t5")
    reader = gguf.GGUFReader(unity_ggml.convert_model("t5", "x.gguf").path)
    assert reader.tensors[-1].name == "output.weight"
    writer = writer_like(reader, "y.gguf", split_max_tensors=len(reader.tensors) - 1)
    copy_with_new_metadata(reader, writer, {}, [])
    first = first_part("y")
    flip(first, first.read_bytes().index(b"split.count"))
    assert_both_readers_refuse(first, "damaged: it lacks 1 of its tensors")


def test_a_quantizer_that_copies_our_keys(original):
    reader = gguf.GGUFReader(original)
    place = next(
        i for i, each in enumerate(reader.tensors) if "ffn" in each.name and each.data.ndim == 2
    )
    matrix = reader.tensors[place]
    half = {"data": matrix.data.astype("f2"), "tensor_type": gguf.GGMLQuantizationType.F16}
    reader.tensors[place] = matrix._replace(**half)
    copy_with_new_metadata(reader, writer_like(reader, "y.gguf"), {}, [])
    assert "no checksums for its matrices" in cli("check", "y.gguf").stdout
    assert not unity_ggml.load("y.gguf", 1).check()
    cli("verify", "y.gguf", "--source", original)
    assert_flips_are_refused("y.gguf", ["text_decoder.layer_norm.weight"])


def test_an_editor_that_writes_only_the_header(original):
    """It leaves the bytes after the header as they are, and so our table of checksums too."""
    field, data = gguf.GGUFReader(original).fields["general.name"], original.read_bytes()
    name = field.contents().encode() + b"x" * 32
    end = field.offset + sum(each.nbytes for each in field.parts)
    start = end - len(field.contents()) - 8
    Path("y.gguf").write_bytes(data[:start] + len(name).to_bytes(8, "little") + name + data[end:])
    assert_is_a_sound_copy("y.gguf", original)


def test_damage_to_a_copys_config_or_vocabulary_is_refused(original, script):
    script("gguf-new-metadata", "--general-name=X", original, "new.gguf")
    reader = gguf.GGUFReader("new.gguf")
    starts = (
        "unity.seal",
        "unity.hparams.",
        "unity.protocol.",
        "unity.vocab",
        "tokenizer.ggml.tokens",
    )
    fields = [field for key, field in reader.fields.items() if key.startswith(starts)]
    places = [field.offset + sum(each.nbytes for each in field.parts) - 1 for field in fields]
    places += [each.data_offset for each in reader.tensors if each.name.startswith("unity.vocab")]
    assert len(places) >= 3
    for place in places:
        flip("new.gguf", place)
        assert_both_readers_refuse("new.gguf", "damaged")
        flip("new.gguf", place)
    Path("cut.gguf").write_bytes(Path("new.gguf").read_bytes()[:-1])
    assert_both_readers_refuse("cut.gguf", "truncated")


def test_a_key_that_is_set_in_place_counts_once_the_file_is_copied(script):
    """In place, it cannot be told from a flipped bit."""
    path = small_file("llama.cpp's")
    script("gguf-set-metadata", "--force", path, "mpt.context_length", 50)
    assert "if you edited it" in refusal("check", path)
    with pytest.raises(NativeError, match="if you edited it"):
        unity_ggml.load(path)
    script("gguf-new-metadata", path, "new.gguf")
    assert unity_ggml.load("new.gguf").hparams["max_seq_len"] == 50
    assert read_file(Path("new.gguf")).model.hparams["max_seq_len"] == 50


def test_its_readers(original, script, capsys):
    script("gguf-dump", "--json", original)
    dumped = json.loads(capsys.readouterr().out)
    model = read_file(original).model
    assert dumped["metadata"]["general.architecture"]["value"] == model.architecture
    assert sum(not name.startswith("unity.") for name in dumped["tensors"]) == len(model.tensors)


def test_a_big_endian_file_is_refused_as_that(script, monkeypatch):
    path = small_file("llama.cpp's")
    monkeypatch.setattr("builtins.input", lambda prompt: "YES")
    script("gguf-convert-endian", path, "big")
    assert_both_readers_refuse(path, "is big-endian")
    script("gguf-convert-endian", path, "little")
    assert unity_ggml.load(path).check()
