import functools
import os
import shutil

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.stand_in_hub import StandInHub
from tests.support import GOLDENS, TINY, TINY_CHECKPOINT

# The tests run side by side, and PyTorch's threads would spin on each other's cores.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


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
def goldens():
    return dict(np.load(GOLDENS / "layers.npz"))


@pytest.fixture
def state_dict():
    state = torch.load(TINY_CHECKPOINT)["model"]
    return {key: t.float() if t.is_floating_point() else t for key, t in state.items()}


@pytest.fixture
def save_checkpoint(tmp_path):
    """Saves a checkpoint beside the tiny model's card and tokenizer."""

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
