"""How much memory tuning takes, and so where it can run."""

from __future__ import annotations

import torch

from unity_ggml.base.errors import UnityError
from unity_ggml.base.memory import memory_bytes
from unity_ggml.formats import Model, Tensor
from unity_ggml.quantize.plan import OUTPUT, calibratable
from unity_ggml.toolkit.tuning.products import fast_type

_FIXED_BYTES = 2 * 10**9
# What a pass keeps for its gradients, for each position and each input or output of a matrix.
_BYTES_PER_CHANNEL = 3
_BYTES_PER_PASS = 10**9


def _matrices(model: Model) -> list[Tensor]:
    return [model.tensor(name) for name in calibratable(model) if name != OUTPUT]


def positions_per_pass(model: Model) -> int:
    """Returns how many positions to run at once. A large model takes a batch in several passes."""
    channels = sum(each.num_rows + each.row_size for each in _matrices(model))
    num_tokens = model.tensor(OUTPUT).num_rows if OUTPUT in model.specs else 0
    return max(1, _BYTES_PER_PASS // (_BYTES_PER_CHANNEL * (channels + num_tokens)))


def needed_bytes(model: Model, device: torch.device) -> int:
    """Returns an estimate of the peak, which either of the two stages may have."""
    width = fast_type(device).itemsize
    moments = 4 * sum(each.num_rows**2 + each.row_size**2 for each in _matrices(model))
    # The source, the native copy in 8 bits, and the start and two states in up to 5 bits.
    held = (width + 3) * model.num_parameters
    student = (width + 2.5) * model.num_parameters
    return int(_FIXED_BYTES + _BYTES_PER_PASS + held + max(moments, student))


def choose_device(model: Model) -> torch.device:
    """Returns PyTorch's GPU if it has one with room, or else the CPU. Raises if that has none."""
    if torch.cuda.is_available():
        gpu = torch.device("cuda", torch.cuda.current_device())
        if needed_bytes(model, gpu) <= torch.cuda.mem_get_info(gpu)[0]:
            return gpu
    cpu = torch.device("cpu")
    if (needed := needed_bytes(model, cpu)) > memory_bytes():
        raise UnityError(
            f"tuning this model takes about {needed / 1e9:.0f} GB of memory, and this machine has"
            f" {memory_bytes() / 1e9:.0f} GB; trim its vocabulary, or use --calibration alone"
        )
    return cpu
