"""Measures how the loss grows with the errors of each matrix.

For errors E it is taken to grow as the trace of `E' outputs E inputs`. The first factor says which
errors of the output matter, and the second which inputs occur where it matters.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import torch

from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.toolkit.tuning.divergence import probes
from unity_ggml.toolkit.tuning.network import Network
from unity_ggml.toolkit.tuning.products import add_moments, narrowed
from unity_ggml.toolkit.tuning.rows import Rows
from unity_ggml.toolkit.verify.reference import Array


@dataclass
class Curvature:
    inputs: Array | None = None
    outputs: Array | None = None
    """The output projection has none, as it would have the square of the vocabulary's size."""
    count: int = 0
    """How many positions were measured."""

    def add(self, inputs: Array, gradients: Array) -> None:
        inputs, gradients = inputs.flatten(0, -2), gradients.flatten(0, -2)
        # A position counts by its gradient's size, and each batch equally. By the square, as theory
        # has it, the few places where the model is about to change its mind would decide all.
        sizes = gradients.norm(dim=-1, keepdim=True)
        usual = sizes.mean().clamp(min=1e-15)
        self.inputs = add_moments(self.inputs, inputs * (sizes / usual).sqrt().to(inputs.dtype))
        self.outputs = add_moments(
            self.outputs, gradients / (sizes * usual).clamp(min=1e-35).sqrt()
        )
        self.count += int(sizes.count_nonzero())


@dataclass(frozen=True)
class _Probed(Network):
    watched: Collection[str] = ()
    found: dict[str, Curvature] = field(default_factory=dict)

    def product(self, x: Array) -> Array:
        y = super().product(x)
        if self.weight_name in self.watched:
            curvature = self.found.setdefault(self.weight_name, Curvature())
            kept = [narrowed(x.detach())]  # The hook outlives its call, and must not hold this.
            y.requires_grad_().register_hook(  # type: ignore[no-untyped-call]
                lambda gradients: curvature.add(kept.pop(), gradients)
            )
        return y


def add_curvature(
    found: dict[str, Curvature], teacher: Network, rows: Rows, names: Collection[str]
) -> None:
    """Adds what `rows` show of the matrices `names`."""
    network = _Probed(teacher.model, weights=teacher.weights, watched=names, found=found)
    with torch.enable_grad():
        states = network.states(rows)
    if states.values.requires_grad:
        states.values.backward(probes(states))  # type: ignore[no-untyped-call]
    if OUTPUT in names and states.table is not None:
        table = found.setdefault(OUTPUT, Curvature())
        table.inputs = add_moments(table.inputs, states.values.detach())
        table.count += len(states.values)
