import functools
from pathlib import Path
from typing import NamedTuple

import pytest

import unity_ggml
from tests.helpers.speaking_models import V1, V2, save_speaking_model


class Speaking(NamedTuple):
    theirs: object
    folder: Path
    path: Path
    ours: unity_ggml.LoadedModel


@pytest.fixture(scope="session")
def speaking(tmp_path_factory):
    """Saves and converts each class of model once."""

    @functools.cache
    def make(class_name):
        folder = tmp_path_factory.mktemp("speaking") / "source"
        theirs = save_speaking_model(class_name, folder)
        path = unity_ggml.convert_model(folder, folder.with_name("speaking.gguf")).path
        return Speaking(theirs, folder, path, unity_ggml.load(path, threads=2))

    return make


@pytest.fixture
def v1(speaking):
    return speaking(V1)


@pytest.fixture
def v2(speaking):
    return speaking(V2)


@pytest.fixture(params=[V1, V2])
def either(request, speaking):
    return speaking(request.param)
