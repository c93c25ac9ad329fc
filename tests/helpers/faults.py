"""Puts faults into a model's weights and config, for verification to find."""

from dataclasses import replace

import numpy as np

from unity_ggml.formats import Layer, Tensor


def changed(model, name, change):
    old = model.tensor(name)
    new = Tensor.from_array(np.ascontiguousarray(change(old.numpy().copy())))
    return replace(model, tensors={**model.tensors, name: replace(new, scale=old.scale)})


def configured(model, **changes):
    config, options = model.root.flat_config(), model.root.flat_options()
    for key, value in changes.items():
        (config if key in config else options)[key] = value
    return replace(model, root=Layer.from_flat(config, options))


def zero_a_block(weights):
    weights[77, 64:96] = 0
    return weights


FFN = "text_encoder.layers.1.ffn.output_proj"
