"""What the tests of damaged model files share."""

from pathlib import Path

import pytest

import unity_ggml
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import read_file

SUFFIXES = ["ggml", "gguf"]


def assert_both_readers_refuse(path, message):
    with pytest.raises(UnityError, match=message):
        read_file(Path(path))
    with pytest.raises(NativeError, match=message):
        unity_ggml.load(path)
