"""What a converted linear layer should compute, from gguf-py's reading of its weights."""

import gguf
import numpy as np
import torch

from tests.support import ALL_QUANTIZED


def awkward_linear(type):
    """Its sizes fill no whole tile, and its rows are off centre. One row is constant."""
    torch.manual_seed(0)
    module = torch.nn.Linear(512 if type in ALL_QUANTIZED else 203, 75)
    module.weight.data += torch.randn(75, 1) / 20
    module.weight.data[1] = -1
    return module


def stored_weights(path, type):
    (stored,) = (t for t in gguf.GGUFReader(path).tensors if t.name == "weight")
    assert stored.tensor_type.name == type.upper()
    return gguf.quants.dequantize(stored.data, stored.tensor_type).astype(np.float64)
