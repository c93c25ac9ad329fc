"""What the tests of our files in other programs' tools share."""

from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.model_files import overwrite
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import read_file
from unity_ggml.formats.gguf_layout import split_layouts
from unity_ggml.formats.storage import write_layout

LAYOUTS = ["ours", "llama.cpp's"]


def small_file(layout):
    if layout == "ours":
        return unity_ggml.convert_model(write_unity("small"), "x.gguf").path
    save_mpt("mpt", d_model=32, n_heads=2)
    return unity_ggml.convert_model("mpt", "x.gguf").path


def split_by_us(path):
    """Returns the parts."""
    layouts = split_layouts(read_file(path).model, path, path.stat().st_size * 3 // 4)
    for part, layout in layouts.items():
        write_layout(layout, part)
    return list(layouts)


def first_part(stem):
    (path,) = Path().glob(f"{stem}-00001-of-*.gguf")
    return path


def flip(path, offset):
    overwrite(path, offset, bytes([Path(path).read_bytes()[offset] ^ 1]))


def assert_flips_are_refused(path, names):
    """Both readers name a tensor that has a flipped bit."""
    for part in read_file(Path(path)).parts:
        for name in part.offsets.keys() & set(names):
            flip(part.file.path, part.offsets[name])
            listed = rf"checksum \(1\):\n +{name}\b"
            with pytest.raises(UnityError, match=listed):
                read_file(Path(path)).check_checksums()
            with pytest.raises(NativeError, match=listed):
                unity_ggml.load(path, 1)
            flip(part.file.path, part.offsets[name])


def assert_is_a_sound_copy(path, original):
    """It has the original's model, in both readers, and every tensor has a checksum."""
    found, expected = (read_file(Path(each)).model for each in (path, original))
    for field in "root", "hparams", "ties", "protocol", "recipe", "probes":
        assert getattr(found, field) == getattr(expected, field)
    for ours, copied in zip(expected.vocabularies, found.vocabularies, strict=True):
        assert (copied.pieces, copied.blobs) == (ours.pieces, ours.blobs)
    assert found.tensors.keys() == expected.tensors.keys()
    for name, tensor in expected.tensors.items():
        np.testing.assert_array_equal(found.tensors[name].numpy(), tensor.numpy())
    native = unity_ggml.load(path, 1)
    assert native.check() and native.layer_config == unity_ggml.load(original, 1).layer_config
    assert unity_ggml.check_model(path).ok
    names = list(expected.tensors)
    assert_flips_are_refused(path, [names[0], names[len(names) // 2], names[-1]])
