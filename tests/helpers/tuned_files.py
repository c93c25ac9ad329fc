"""Files whose weights have moved as tuning would move them, without the wait."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from unity_ggml.formats import Role, Tensor, container_for, read_file
from unity_ggml.quantize import encode, plan_types, recipe_named
from unity_ggml.quantize.tuned_bounds import marked_as_tuned


def moved(tensor, rng, share):
    values = tensor.numpy()
    return Tensor.from_array((values * rng.normal(1, share, values.shape)).astype(np.float32))


def as_if_tuned(source, path, fault=lambda model: model):
    """Writes the model in q8_0 with its weights moved further than rounding would, and reads it."""
    container, rng = container_for(Path(path), source), np.random.default_rng(0)
    shares = {Role.MATRIX: 0.08, Role.EMBEDDING: 0.08, Role.VECTOR: 0.01}
    new = {
        name: moved(tensor, rng, shares[source.specs[name].role])
        for name, tensor in source.tensors.items()
        if source.specs[name].role in shares and name not in source.ties
    }
    model = fault(replace(source, tensors={**source.tensors, **new}))
    model = encode(container.arrange(model), plan_types(model, recipe_named("q8_0"), container))
    marked = {
        name: marked_as_tuned(tensor, source.tensor(name))
        for name, tensor in model.tensors.items()
        if source.ties.get(name, name) in new
    }
    container.write(replace(model, tensors={**model.tensors, **marked}), Path(path), 1)
    return read_file(Path(path)).model
