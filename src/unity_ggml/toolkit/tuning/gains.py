"""What descent may change: the f16 scales of a matrix's blocks, and norms and biases.

Levels stay as they were rounded. Moving one costs so much that, with the gradients that an hour
can gather, even the few that looked surest made the loss worse.
"""

from __future__ import annotations

import numpy as np
import torch

from unity_ggml.formats import Tensor
from unity_ggml.formats.tensor import Bytes
from unity_ggml.native_loader import block_format, decode_rows
from unity_ggml.toolkit.tuning.products import narrowed
from unity_ggml.toolkit.verify.reference import Array

# No type has a minimum for fewer weights than this.
_MINIMUM_GROUP = 16
# This keeps every tensor well within what `verify` allows.
_LARGEST_GAIN = 0.25
_MOMENTUM, _MEMORY = 0.9, 0.98
_LARGEST_SURPRISE = 1.5
# A gradient far below its tensor's usual one, as of a token that never came, moves little.
_FLOOR = 0.05


class Gains:
    """Relative changes, which follow their gradients by Adam."""

    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self.values, self.gradients = torch.zeros(shape), torch.zeros(shape)
        self._means, self._squares = torch.zeros(shape), torch.zeros(shape)
        self._rate, self._num_steps = rate, 0

    def step(self, pace: float) -> None:
        size = float(self.gradients.square().mean())
        if 0 < size < np.inf:
            if self._num_steps:  # One unstable input must not steer the next ten steps.
                usual = float(self._squares.mean()) / (1 - _MEMORY**self._num_steps)
                self.gradients *= min(1, _LARGEST_SURPRISE * (usual / size) ** 0.5)
            self._num_steps += 1
            self._means.lerp_(self.gradients, 1 - _MOMENTUM)
            self._squares.lerp_(self.gradients.square(), 1 - _MEMORY)
            squares = self._squares / (1 - _MEMORY**self._num_steps)
            sizes = squares.sqrt() + _FLOOR * squares.mean().sqrt()
            rate = pace * self._rate / (1 - _MOMENTUM**self._num_steps)
            self.values.addcdiv_(self._means, sizes, value=-rate)
            self.values.clamp_(-_LARGEST_GAIN, _LARGEST_GAIN)
        self.gradients.zero_()


class ScaledMatrix:
    """A quantized matrix, with a gain on each block's scale and on its minimum."""

    def __init__(self, tensor: Tensor, rate: float) -> None:
        self._tensor = tensor
        found = block_format(tensor.type.value)
        # A codebook type has no such format, and starts each block with its scale.
        offsets = (found.scale_offset, found.minimum_offset) if found else (0,)
        self._offsets = [each for each in offsets if each is not None]
        shape = tensor.num_rows, tensor.row_size // tensor.type.block_size
        self.gains = Gains((len(self._offsets), *shape), rate)
        self.weight = narrowed(torch.empty(0)).new_empty(tensor.num_rows, tensor.row_size)
        # The weights are the sum of these two parts, each times its gain.
        self._scaled = torch.empty(*shape, tensor.type.block_size, dtype=torch.float16)
        self._minimums = None
        if len(self._offsets) == 2:
            self._minimums = torch.empty(*shape, tensor.type.block_size // _MINIMUM_GROUP)
        for rows in tensor.chunks():
            self._scaled[slice(*rows)] = self._part(rows, [1, 0])
            if self._minimums is not None:
                self._minimums[slice(*rows)] = self._part(rows, [0, 1])[..., ::_MINIMUM_GROUP]
        self._compose()

    def add_gradients(self, rows: Array, gradients: Array) -> None:
        """Takes the gradients of those rows of the weights. A row may come more than once."""
        blocks = gradients.float().view(len(rows), *self._scaled.shape[1:])
        self.gains.gradients[0].index_add_(0, rows, (blocks * self._scaled[rows]).sum(-1))
        if self._minimums is not None:
            groups = _grouped(blocks, _MINIMUM_GROUP).sum(-1)
            self.gains.gradients[1].index_add_(0, rows, (groups * self._minimums[rows]).sum(-1))

    def add_product(self, inputs: Array, output_gradients: Array) -> None:
        for start, stop in self._tensor.chunks():
            rows = torch.arange(start, stop, device=inputs.device)  # Autograd has no default one.
            self.add_gradients(rows, output_gradients[:, start:stop].T @ inputs)

    def step(self, pace: float) -> None:
        self.gains.step(pace)
        self._compose()

    def encoded(self) -> Bytes:
        return self._rescaled((0, self._tensor.num_rows), 1 + self.gains.values.cpu().numpy())

    def _compose(self) -> None:
        factors = 1 + self.gains.values[..., None]
        for rows in (slice(*each) for each in self._tensor.chunks()):
            blocks = self._scaled[rows].float().mul_(factors[0, rows])
            if self._minimums is not None:
                minimums = self._minimums[rows] * factors[1, rows]
                _grouped(blocks, _MINIMUM_GROUP).add_(minimums[..., None])
            self.weight[rows] = blocks.flatten(1)

    def _part(self, rows: tuple[int, int], factors: list[int]) -> Array:
        data, tensor = self._rescaled(rows, np.array(factors)), self._tensor
        values = decode_rows(data, tensor.type.value, tensor.row_size)
        return _grouped(torch.tensor(values), tensor.type.block_size)

    def _rescaled(self, rows: tuple[int, int], factors: np.ndarray) -> Bytes:
        data = self._tensor.read(*rows).copy()
        blocks = data.reshape(len(data), -1, self._tensor.type.block_bytes)
        for offset, factor in zip(self._offsets, factors, strict=False):
            halves = blocks[..., offset : offset + 2].view(np.float16)[..., 0]
            halves[:] = np.clip(halves.astype(np.float32) * factor, -65504, 65504)
        return data


class Vector:
    """A norm's weight changes by a share of itself, and a bias by a share of its vector's size."""

    def __init__(self, tensor: Tensor, is_bias: bool, rate: float) -> None:
        self._start = torch.tensor(tensor.numpy())
        self._unit = self._start.square().mean().sqrt() if is_bias else self._start
        self.gains = Gains(tensor.shape, rate)
        self.weight = self._start.clone().requires_grad_()

    def step(self, pace: float) -> None:
        if self.weight.grad is not None:
            self.gains.gradients += self.weight.grad * self._unit
            self.weight.grad = None
        self.gains.step(pace)
        self.weight.data = self._start + self.gains.values * self._unit

    def encoded(self) -> Bytes:
        return self.weight.detach().cpu().numpy().copy()[None].view(np.uint8)


def _grouped(x: Array, size: int) -> Array:
    return torch.unflatten(x, -1, (-1, size))
