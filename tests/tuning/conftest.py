import pytest
import torch

from unity_ggml.toolkit.tuning import material, network, products, tuner


@pytest.fixture
def in_f32(monkeypatch):
    monkeypatch.setattr(products, "fast_type", lambda device: torch.float32)


@pytest.fixture
def passes(monkeypatch):
    """Makes each forward pass take a second of the tuner's time, and nothing else any."""
    seen, states = [], network.Network.states

    def counted(self, rows):
        seen.append(rows)
        return states(self, rows)

    monkeypatch.setattr(network.Network, "states", counted)
    monkeypatch.setattr(tuner, "monotonic", lambda: len(seen))
    monkeypatch.setattr(material, "_STEP_POSITIONS", 600)
    monkeypatch.setattr(material, "_LOT_CHARACTERS", 2000)
    return seen
