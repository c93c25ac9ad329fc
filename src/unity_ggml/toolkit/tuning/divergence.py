"""The loss that tuning lowers, taken from a model's last states a few positions at a time.

For a model that writes tokens, it is the KL divergence from the unquantized model. For an encoder,
it is half the squared relative error of each position.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from unity_ggml.toolkit.tuning.products import multiply, narrowed
from unity_ggml.toolkit.verify.reference import Array

_CHUNK_POSITIONS, _CHUNK_TOKENS = 128, 1024


class States(NamedTuple):
    """A model's last states as `(positions, width)`, and what turns them into logits."""

    values: Array
    table: Array | None
    bias: Array | None

    def chunks(self) -> list[slice]:
        starts = range(0, len(self.values), _CHUNK_POSITIONS)
        return [slice(start, start + _CHUNK_POSITIONS) for start in starts]

    def logits(self, chunk: slice) -> Array:
        assert self.table is not None
        logits = self.values[chunk].detach().to(self.table.dtype) @ self.table.T
        return logits.float() if self.bias is None else logits + self.bias.detach()

    def exact_logits(self, chunk: slice) -> Array:
        """In bf16 a large logit is off by a tenth, which would blur the figures."""
        assert self.table is not None
        parts = [
            self.values[chunk] @ rows.float().T for rows in torch.split(self.table, _CHUNK_TOKENS)
        ]
        return torch.cat(parts, -1) + (0 if self.bias is None else self.bias)


def losses(expected: States, found: States) -> Array:
    """Returns the loss at each position."""
    if expected.table is None:
        return (found.values - expected.values).square().sum(-1) / _squares(expected)[:, 0] / 2
    parts = []
    for chunk in found.chunks():
        wanted, given = (each.exact_logits(chunk).log_softmax(-1) for each in (expected, found))
        parts.append((wanted.exp() * (wanted - given)).sum(-1))
    return torch.cat(parts)


def gradients(expected: States, found: States) -> tuple[Array, Array | None]:
    """Returns the gradients of the summed loss: by the states, and by the logits if any."""
    if found.table is None:
        return (found.values.detach() - expected.values) / _squares(expected), None
    by_logits = found.table.new_empty(len(found.values), len(found.table))
    for chunk in found.chunks():
        by_logits[chunk] = found.logits(chunk).softmax(-1).sub_(expected.logits(chunk).softmax(-1))
    return multiply(by_logits, found.table), by_logits


def probes(states: States) -> Array:
    """Returns random gradients of the states, whose covariance is the loss's curvature there."""
    if states.table is None:
        return _signs(*states.values.shape) / _squares(states).sqrt()
    parts = []
    for chunk in states.chunks():
        # Drawing one token would give the same covariance, with far more chance in it.
        roots = states.logits(chunk).softmax(-1).sqrt_()
        noise = roots * _signs(len(states.table))
        noise.addcmul_(roots.square_(), noise.sum(-1, keepdim=True), value=-1)
        parts.append(multiply(narrowed(noise), states.table))
    return torch.cat(parts) * _signs(len(states.values), 1)


def _signs(*shape: int) -> Array:
    return torch.randint(2, shape) * 2.0 - 1


def _squares(states: States) -> Array:
    return states.values.detach().square().sum(-1, keepdim=True).clamp(min=1e-30)
