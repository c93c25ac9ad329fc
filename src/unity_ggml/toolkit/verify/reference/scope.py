"""What the function of a layer gets: its settings, its weights and the layers inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch

from unity_ggml.formats import Layer, Model, Tensor
from unity_ggml.formats.layer import join
from unity_ggml.toolkit.verify.reference.values import (
    Array,
    headroom_of,
    read_rows,
    round_activations,
)

Observer = Callable[[str, tuple[Array, ...], Array], None]


@dataclass(frozen=True)
class Scope:
    """One layer of `model`. Calling it runs a layer inside."""

    kinds: ClassVar[Mapping[str, Callable[..., Array]]]
    """The function that computes each kind of layer."""

    model: Model
    name: str = ""
    kernels: str | None = None
    """If set, the input of a product is rounded as the native kernels of this name round it."""
    observer: Observer | None = None
    """Sees the name, inputs and output of each layer that is run."""

    def __call__(self, key: str, *inputs: Array) -> Array:
        inner = self.inner(key)
        output = self.kinds[inner.kind](inner, *inputs)
        if self.observer:
            self.observer(inner.name, inputs, output)
        return output

    def inner(self, key: str) -> Scope:
        return replace(self, name=join(self.name, key))

    def has(self, key: str) -> bool:
        return join(self.name, key) in self.model.layers

    def each(self, key: str) -> list[str]:
        """Returns the keys of the layers in the list of layers `key`."""
        return [join(key, n) for n in self.model.layers[join(self.name, key)].children]

    @property
    def kind(self) -> str:
        return self.model.layers.get(self.name, Layer()).kind

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.model.layers[self.name].settings

    def tensor(self, key: str) -> Tensor:
        return self.model.tensor(join(self.name, key))

    def weight(self, key: str = "weight") -> Array:
        return torch.tensor(self.tensor(key).numpy())

    def product(self, x: Array) -> Array:
        """Returns `x` times this layer's weight matrix."""
        weight = self.tensor("weight")
        headroom = headroom_of(self.kernels) if self.settings.get("large_inputs") else 1
        x, sum_errors = round_activations(x / headroom, weight.type, self.kernels)
        columns = []
        for start, stop in weight.chunks():
            columns.append(x @ read_rows(weight, start, stop).T)
            if sum_errors is not None:  # A block's minimum is its second f16.
                blocks = weight.read(start, stop).reshape(stop - start, -1, weight.type.block_bytes)
                minimums = blocks[..., 2:4].copy().view(np.float16)[..., 0]
                columns[-1] += sum_errors @ torch.tensor(minimums).float().T
        return torch.cat(columns, -1) * headroom
