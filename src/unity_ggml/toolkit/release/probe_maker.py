"""Computes the probes with the PyTorch reference, in f64 so that every CPU gets the same."""

from __future__ import annotations

import json

import torch

from unity_ggml.formats import Model
from unity_ggml.native_loader import NativeModel
from unity_ggml.toolkit.release.probes import PROBES_VERSION, digest, make_inputs, pack_digest
from unity_ggml.toolkit.verify.inputs import STACKS, input_shapes
from unity_ggml.toolkit.verify.limits import Rounding, rounding_in
from unity_ggml.toolkit.verify.reference import Array, Reference, read_rows

_LENGTH = 5
# The runtime rounds the inputs of a quantized matrix to 8 bits, and a probe does not.
_EXACT_LIMIT, _PRODUCT_LIMIT, _BLOCK_LIMIT = 0.003, 0.04, 0.1


class _Exact(Reference):
    def weight(self, key: str = "weight") -> Array:
        return super().weight(key).double()

    def product(self, x: Array) -> Array:
        weight = self.tensor("weight")
        return torch.cat(
            [x.double() @ read_rows(weight, *rows).double().T for rows in weight.chunks()], -1
        )


def make_probes(model: Model, native: NativeModel) -> bytes:
    """Returns a probe for each layer, as JSON. A stack only repeats its blocks, so it has none."""
    layers = {}
    for name, kind in native.layer_kinds.items():
        if name not in model.layers or kind in STACKS:
            continue
        shapes = input_shapes(model.layers[name], _LENGTH)
        inputs = (torch.tensor(x) for x in make_inputs(name, shapes))
        output = _Exact(model)(name, *(x.double() if x.is_floating_point() else x for x in inputs))
        layers[name] = shapes, _limit(model, name), pack_digest(digest(output.numpy()))
    return json.dumps({"version": PROBES_VERSION, "layers": layers}, separators=(",", ":")).encode()


def _limit(model: Model, name: str) -> float:
    """Returns the largest relative error that a layer's probe may show."""
    if rounding_in(model, name) is not Rounding.TO_8_BITS:
        return _EXACT_LIMIT
    return _BLOCK_LIMIT if model.layers[name].children else _PRODUCT_LIMIT
