"""How much memory tuning takes, and so where it can run."""

from __future__ import annotations

import torch

from unity_ggml.base.errors import UnityError
from unity_ggml.base.memory import memory_bytes
from unity_ggml.formats import Model
from unity_ggml.quantize.plan import OUTPUT, calibratable
from unity_ggml.toolkit.tuning.products import fast_type

_FIXED_BYTES = 10**9
# The values that a step keeps for its gradients, for each input and output of a matrix.
_BYTES_PER_CHANNEL = 7000
_SCORED_POSITIONS = 1200


def needed_bytes(model: Model, device: torch.device) -> int:
    """Returns an estimate of the peak, which either of the two stages may have."""
    width = fast_type(device).itemsize
    matrices = [model.tensor(name) for name in calibratable(model) if name != OUTPUT]
    moments = 4 * sum(each.num_rows**2 + each.row_size**2 for each in matrices)
    steps = _BYTES_PER_CHANNEL * sum(each.num_rows + each.row_size for each in matrices)
    if OUTPUT in model.specs:
        steps += width * _SCORED_POSITIONS * model.tensor(OUTPUT).num_rows
    # The source, the native copy in 8 bits, and the start and two states in up to 5 bits.
    held = (width + 3) * model.num_parameters
    student = (width + 2.5) * model.num_parameters
    return int(_FIXED_BYTES + held + steps + max(moments, student))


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
