"""Lowers the loss of a rounded model from end to end, by gradients."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from unity_ggml.formats import Model, Role, TensorType
from unity_ggml.formats.tensor import Bytes
from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.toolkit.tuning.divergence import States, gradients
from unity_ggml.toolkit.tuning.gains import ScaledMatrix, Vector
from unity_ggml.toolkit.tuning.network import Network, Weights
from unity_ggml.toolkit.tuning.products import multiply, narrowed
from unity_ggml.toolkit.tuning.rows import Rows
from unity_ggml.toolkit.verify.reference import Array

# A step is in proportion to the errors that it mends: a matrix's to its grid, and a vector's to
# the root of the loss.
_RATE_PER_GRID_STEP = 0.012
_RATE_PER_ROOT_OF_LOSS = 0.003
# The gradient of fewer positions has more chance in it, and takes a smaller step.
_FULL_POSITIONS = 1000


class _Product(torch.autograd.Function):
    """A product that turns its weight's gradient into the gains' at once, to save memory."""

    @staticmethod
    def forward(ctx: Any, x: Array, matrix: ScaledMatrix) -> Array:
        x, ctx.matrix = narrowed(x), matrix
        ctx.save_for_backward(x)
        return multiply(x, matrix.weight.T)

    @staticmethod
    def backward(ctx: Any, *given: Array) -> tuple[Array, None]:
        (x,), by_output = ctx.saved_tensors, narrowed(given[0])
        ctx.matrix.add_product(x.flatten(0, -2), by_output.flatten(0, -2))
        return multiply(by_output, ctx.matrix.weight), None


@dataclass(frozen=True)
class _Student(Network):
    matrices: Mapping[str, ScaledMatrix] = field(default_factory=dict)

    def product(self, x: Array) -> Array:
        if self.weight_name not in self.matrices:
            return super().product(x)
        x = x if x.requires_grad else x.detach().requires_grad_()
        y: Array = _Product.apply(x, self.matrices[self.weight_name])  # type: ignore[no-untyped-call]
        return y

    def look_up(self, tokens: Array) -> Array:
        rows = super().look_up(tokens)
        if (table := self.matrices.get(self.weight_name)) and torch.is_grad_enabled():
            rows.requires_grad_().register_hook(  # type: ignore[no-untyped-call]
                lambda found: table.add_gradients(tokens.flatten(), found.flatten(0, -2))
            )
        return rows


class Descent:
    def __init__(
        self, model: Model, rounded: Collection[str], used: Collection[str], loss: float
    ) -> None:
        """Changes the matrices `rounded` and the vectors among `used`, from a loss of `loss`."""
        self._matrices = {
            name: ScaledMatrix(tensor, _RATE_PER_GRID_STEP * 2**-tensor.type.bits)
            for name, tensor in model.tensors.items()
            if name in rounded
        }
        vector_rate = _RATE_PER_ROOT_OF_LOSS * min(1, max(0, loss)) ** 0.5
        vectors = {
            name: Vector(tensor, name.endswith("bias"), vector_rate)
            for name, tensor in model.tensors.items()
            if name in used and _is_tunable_vector(model, name)
        }
        self._parts: dict[str, ScaledMatrix | Vector] = {**self._matrices, **vectors}
        weights = Weights(model, rounded)
        weights.update({name: part.weight for name, part in self._parts.items()})
        self.network = _Student(model, weights=weights, matrices=self._matrices)
        self._num_positions = 0

    def add_gradients(self, rows: Rows, expected: States) -> None:
        with torch.enable_grad():
            found = self.network.states(rows)
        by_states, by_logits = gradients(expected, found)
        if by_logits is not None and OUTPUT in self._matrices:
            self._matrices[OUTPUT].add_product(narrowed(found.values.detach()), by_logits)
        del by_logits
        if found.values.requires_grad:
            found.values.backward(by_states)  # type: ignore[no-untyped-call]
        self._num_positions += len(found.values)

    def step(self, pace: float) -> None:
        """Follows the gradients that were added since the last step."""
        pace *= min(1, self._num_positions / _FULL_POSITIONS)
        self._num_positions = 0
        for part in self._parts.values():
            part.step(pace)

    def encoded(self) -> dict[str, Bytes]:
        return {
            name: part.encoded() for name, part in self._parts.items() if part.gains.values.any()
        }


def _is_tunable_vector(model: Model, name: str) -> bool:
    tensor = model.tensors[name]
    is_vector = model.specs[name].role is Role.VECTOR and len(tensor.shape) == 1
    return is_vector and tensor.type is TensorType.F32 and ".running_" not in name
