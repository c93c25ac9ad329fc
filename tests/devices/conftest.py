"""These tests run on UNITY_TEST_DEVICE. Without it, the CPU runs the code that is for GPUs."""

import os

import pytest

import unity_ggml


@pytest.fixture
def device(monkeypatch):
    if name := os.environ.get("UNITY_TEST_DEVICE"):
        return name
    monkeypatch.setenv("UNITY_KERNELS", "device")
    return "cpu"


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs a GPU; see `make test-vulkan`")
    return device


@pytest.fixture
def load(device):
    def load_on_device(path):
        model = unity_ggml.load(path, device=device)
        assert model.kernels == ("device" if device == "cpu" else device.partition(":")[0])
        return model

    return load_on_device
