import functools
import gc
import os
import shutil
import sys
from contextlib import nullcontext
from importlib.util import find_spec

import numpy as np
import pytest

import unity_ggml
from tests.helpers import loopback
from tests.helpers.stand_in_hub import StandInHub
from tests.support import GOLDENS, TINY, TINY_CHECKPOINT


class SkipOnImport:
    """Skips a test that needs what `make test-versions` leaves out."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in ("torch", "transformers", "peft", "openai", "libretranslatepy", "playwright"):
            pytest.skip(f"needs {name}", allow_module_level=True)


# The tests run side by side, and PyTorch's threads would spin on each other's cores.
os.environ["OMP_NUM_THREADS"] = "1"
if find_spec("torch"):
    import torch

    torch.set_num_threads(1)
else:
    sys.meta_path.append(SkipOnImport)


def pytest_collection_finish():
    """Spares each later garbage collection a walk through all of PyTorch and transformers."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Confines each offline test to loopback, with the fixtures that it is the first to use."""
    downloads = any(map(item.get_closest_marker, ("real_weights", "whisper_cpp", "install", "web")))
    # Ray's processes reach each other at the machine's own address.
    with nullcontext() if downloads or os.environ.get("UNITY_TEST_RAY") else loopback.confined():
        return (yield)


@pytest.fixture(autouse=True)
def stays_on_loopback():
    """Fails a test that tried to leave, even if the code under test swallowed the refusal."""
    yield
    assert loopback.take_attempts() == []


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_file(tmp_path_factory):
    """Converts the tiny model once for each type and container."""
    folder = tmp_path_factory.mktemp("tiny")

    @functools.cache
    def convert(type="f32", suffix="ggml"):
        return unity_ggml.convert_model(TINY, folder / f"tiny.{type}.{suffix}", type=type).path

    return convert


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    """The tiny model without its parts for speech, in f32."""
    out = tmp_path_factory.mktemp("text") / "text.gguf"
    return unity_ggml.convert_model(TINY, out, parts="text").path


@pytest.fixture(scope="session")
def seeded_whisper(tmp_path_factory):
    """Saves a model once for each set of `save_whisper`'s options. Gives its folder, and it."""
    import transformers  # noqa: F401 (Where it is left out, this skips the test.)

    from tests.helpers.whisper_models import save_whisper

    @functools.cache
    def save(**options):
        folder = tmp_path_factory.mktemp("whisper")
        return folder, save_whisper(folder, **options)

    return save


@pytest.fixture(scope="session")
def whisper_file(seeded_whisper, tmp_path_factory):
    """Converts such a model once for each type."""

    @functools.cache
    def convert(type="f32", **options):
        path = tmp_path_factory.mktemp("converted") / f"whisper.{type}.gguf"
        return unity_ggml.convert_model(seeded_whisper(**options)[0], path, type=type).path

    return convert


@pytest.fixture(scope="session")
def goldens():
    return dict(np.load(GOLDENS / "layers.npz"))


@pytest.fixture
def state_dict():
    import torch

    state = torch.load(TINY_CHECKPOINT)["model"]
    return {key: t.float() if t.is_floating_point() else t for key, t in state.items()}


@pytest.fixture
def save_checkpoint(tmp_path):
    """Saves a checkpoint beside the tiny model's card and tokenizer."""
    import torch

    def save(contents, **options):
        folder = tmp_path / "source"
        folder.mkdir(exist_ok=True)
        for name in "card.json", "tokenizer.model":
            shutil.copy(TINY / name, folder)
        torch.save(contents, folder / "model.pt", **options)
        return folder / "model.pt"

    return save


@pytest.fixture
def process_group(tmp_path):
    """A group of this process alone, which DistributedDataParallel needs."""
    import torch

    store = (tmp_path / "process_group").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.fixture
def hub(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with StandInHub(cache) as server:
        yield server
        server.shutdown()
    shutil.rmtree(cache)


@pytest.fixture(scope="session")
def model(tiny_file):
    return unity_ggml.load(tiny_file("f32", "gguf"), threads=2)
