"""Checkpoints that are damaged, or made to exhaust the reader."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers.small_models import write_unity
from tests.support import cli, refusal
from unity_ggml.converter.readers.checkpoint import read_checkpoint
from unity_ggml.formats.binary import MappedFile


@pytest.fixture
def source():
    return write_unity("small")


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        (b"\x80\x02})" + b"\x85" * 100_000 + b"K\x01s.", "nested too deeply"),
        (b"\x80\x02})" + b"2\x86" * 60 + b"K\x01s.", "nested too deeply"),
        (b"\x80\x02}r" + struct.pack("<I", 2**32 - 1) + b".", "no tensors"),
        (b"\x80\x05\x96" + struct.pack("<Q", 2**40), "damaged"),
    ],
    ids=["deep key", "shared key", "far memo", "long array"],
)
def test_a_small_pickle_that_stands_for_something_enormous(pickled, message, source):
    with zipfile.ZipFile(source / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickled)
    assert message in refusal("convert", source)


def test_a_compressed_pickle(source):
    with zipfile.ZipFile(source / "model.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(1 << 20))
    assert "is compressed" in refusal("convert", source)


def test_a_flipped_weight_is_never_converted(source):
    path = source / "model.pt"
    cli("convert", source, "-o", "sound.gguf")
    with zipfile.ZipFile(path) as archive:
        weights = archive.read("model/data/3")
    data = bytearray(path.read_bytes())
    data[data.index(weights)] ^= 1
    path.write_bytes(data)
    for command in (
        ("convert", source),
        ("convert", source, "--verify"),
        ("verify", "sound.gguf", "--source", source),
        ("release", source, "-o", "out"),
    ):
        assert "data/3 has a wrong checksum" in refusal(*command)


def test_a_large_view_is_read_without_its_gaps(monkeypatch):
    whole = torch.randn(600, 4000, generator=torch.Generator().manual_seed(0))
    views = {"transposed": whole.T, "column": whole[:, 7], "stepped": whole[5::3, ::50]}
    views["permuted"] = whole.view(600, 40, 100).permute(2, 0, 1)
    torch.save(views, "views.pt")
    tensors = read_checkpoint(Path("views.pt"))
    for name, view in views.items():
        np.testing.assert_array_equal(tensors[name].numpy(), view)

    sizes, window = [], MappedFile.window
    monkeypatch.setattr(MappedFile, "window", lambda *at: sizes.append(at[2]) or window(*at))
    rows = tensors["transposed"].read(100, 110)
    np.testing.assert_array_equal(rows.view("f4"), whole.T[100:110])
    assert max(sizes) <= 1 << 16


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([4, 12], "a and b overlap"), ([-8, 0], "cannot be read"), ([8.0, 16.0], "cannot be read")],
)
def test_safetensors_offsets(offsets, message, source):
    entries = {"a": [0, 8], "b": offsets}
    header = json.dumps(
        {name: {"dtype": "F32", "shape": [2], "data_offsets": at} for name, at in entries.items()}
    ).encode()
    Path("x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(16))
    assert message in refusal("convert", "x.safetensors", "--card", source / "card.json")
