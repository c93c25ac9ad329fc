"""Checksums that are taken in pieces, on several threads, are those of zlib over the whole."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from unity_ggml.formats import Tensor, binary, read_file, storage, tensor


@pytest.mark.parametrize("threads", [1, 3])
def test_a_layout_is_written_in_order_with_zlibs_checksums(threads, monkeypatch):
    monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", 100)
    random = np.random.default_rng(0)
    first, second = (random.random(shape, np.float32) for shape in [(301, 7), (5,)])
    layout = [b"head", Tensor.from_array(first), b"", b"odd", Tensor.from_array(second), b"end"]
    storage.write_layout(layout, Path("x"), threads)

    contents = b"".join([b"head", first.tobytes(), b"odd", second.tobytes(), b"end"])
    table = struct.pack("<3I", *map(zlib.crc32, [b"headoddend", first, second]))
    assert Path("x").read_bytes() == contents + table.ljust(32, b"\0")


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_damage_is_found_in_any_piece_of_a_tensor(suffix, tiny_file, monkeypatch):
    monkeypatch.setattr(binary, "_CRC_TASK_BYTES", 50_001)
    monkeypatch.setattr(binary, "_CRC_WINDOW_BYTES", 20_003)
    whole = read_file(tiny_file("f32", suffix))
    assert whole.damaged() == []

    name = "text_encoder.layers.0.ffn.inner_proj.weight"
    for place in 0, 20_003, 50_000, 50_001, whole.model.tensors[name].nbytes - 1:
        data = bytearray(tiny_file("f32", suffix).read_bytes())
        data[whole.parts[0].offsets[name] + place] ^= 1
        Path(f"x.{suffix}").write_bytes(data)
        assert read_file(Path(f"x.{suffix}")).damaged() == [name]
